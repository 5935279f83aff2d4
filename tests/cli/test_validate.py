from statistics import fmean

import pytest
from pytest import approx

import dcamodel
from dcamodel.compare.calibration.fitting import find_span, fitted
from dcamodel.compare.runs import MeasuredRun
from dcamodel.spec.measurements import BUNDLED_TABLE
from dcamodel.traces.tables.measurements import read_measurements
from tests.compare.hosts import ROUTER, level_of, memory_log, pcie_log, save, scenario_file
from tests.traces.counters.layouts import PCIE_TEXT, PQOS_TEXT
from validation.constructed_logs import memory_csv, pcie_csv

LEAKY = ROUTER.replace(rx_ring=2048)


@pytest.fixture
def validate(cli, tmp_path):
    def call(scenario, *arguments):
        return cli("validate", scenario_file(tmp_path / "s.toml", scenario), "--trace", *arguments)

    return call


def test_a_host_that_follows_the_model_passes(validate, tmp_path):
    logs = pcie_log(tmp_path / "p", LEAKY, socket=1), memory_log(tmp_path / "m", LEAKY, socket=1)
    outcome = validate(LEAKY, *logs, "--json")
    assert (outcome.status, outcome.json["passed"], outcome.json["socket"]) == (0, True, 1)
    assert outcome.json["pcie_write_hit"]["error"] == approx(0, abs=1e-6)
    traffic = outcome.json["memory_write_bytes_per_s"]
    assert traffic["error"] == traffic["estimate"] - traffic["measured"] == approx(-5e7, abs=5e7)
    assert "cpu_first_touch_hit" not in outcome.json
    assert "Passed" in validate(LEAKY, *logs).out


def test_full_and_partial_writes_are_compared_like_for_like(validate, tmp_path):
    log = save(tmp_path / "p", pcie_csv([(1e8, 0.5, 0.9)] * 3, partial_hit=0.98))
    result = validate(ROUTER, log, "--json").json
    assert result["pcie_write_hit"]["measured"] == approx(0.5)
    assert result["pcie_any_write_hit"]["measured"] == approx(0.52)
    tiny = validate(ROUTER.replace(packet_bytes=60), log, "--json").json
    assert tiny["pcie_write_hit"]["measured"] == approx(0.98)


def test_the_steady_part_and_its_override(validate, tmp_path):
    levels = [(1e3, 1, 1)] * 20 + [(9e7, 1, 1)] + [level_of(LEAKY)] * 8 + [(1e3, 1, 1)]
    log = save(tmp_path / "p", pcie_csv(levels))
    result = validate(LEAKY, log, "--json").json
    assert (result["passed"], result["traces"][0]["first"], result["traces"][0]["last"]) == (
        1,
        22,
        29,
    )
    idle = validate(LEAKY, log, "--samples", "1..20", "--json").json
    assert (idle["passed"], idle["pcie_write_hit"]["measured"]) == (False, 1)
    assert idle["causes"][0]["kind"] == "rate"


def test_devices_choose_the_socket_and_not_a_noisy_neighbour(validate, tmp_path):
    noisy = save(tmp_path / "m", memory_csv([(50_000, 50_000)] * 3, socket=1))
    logs = pcie_log(tmp_path / "p", ROUTER), noisy
    assert validate(ROUTER, *logs, "--json").json["socket"] == 0
    overridden = validate(ROUTER, *logs, "--socket", "1", "--json").json
    assert overridden["memory_read_bytes_per_s"]["measured"] == approx(5e10, rel=0.01)


@pytest.mark.parametrize(
    ("believed", "true", "kind"),
    [
        ({}, {"queues.tx": 2000}, "backlog"),
        ({}, {"pool_buffers": 8192}, "pool"),
        ({"rx_ring": 2048, "ddio_ways": 8}, {"rx_ring": 2048}, "register"),
        ({}, {"ddio_ways": 0}, "ddio-off"),
    ],
)
def test_the_true_cause_is_named(validate, tmp_path, believed, true, kind):
    levels = [level_of(ROUTER.replace(true))] * 3
    outcome = validate(ROUTER.replace(believed), save(tmp_path / "p", pcie_csv(levels)), "--json")
    assert (outcome.status, outcome.json["passed"]) == (1, False)
    (cause,) = (cause for cause in outcome.json["causes"] if cause["kind"] == kind)
    assert cause["error_after"] < 0.03


def test_memory_traffic_with_good_hit_rates_is_someone_elses(validate, tmp_path):
    logs = pcie_log(tmp_path / "p", ROUTER), memory_log(tmp_path / "m", ROUTER, 9000)
    outcome = validate(ROUTER, *logs)
    assert outcome.status == 1
    assert "Other memory traffic" in outcome.out
    assert validate(ROUTER, *logs, "--tolerance", "90%").status == 0


def test_what_a_suffix_cut_off_is_not_counted_as_error(validate, tmp_path):
    (tmp_path / "p").write_text(PCIE_TEXT)
    read = validate(ROUTER, tmp_path / "p", "--json").json["pcie_read_hit"]
    assert (read["measured"], read["measured_high"]) == (0.75, 31 / 40)
    tolerance = read["estimate"] - 0.76
    outcome = validate(ROUTER, tmp_path / "p", "--tolerance", tolerance, "--json")
    assert outcome.json["pcie_read_hit"]["passed"]


@pytest.mark.parametrize(
    ("text", "arguments", "cause"),
    [
        ("Skt,PCIRdCur,ItoM\n0,5,5\n", (), "pcm-pcie -e"),
        (PQOS_TEXT, (), "no hit rate and no memory traffic"),
        (PCIE_TEXT, ("--socket", "3"), "only of socket 0"),
        (PCIE_TEXT, ("--samples", "5.."), "--samples picks no"),
        (PCIE_TEXT, ("--samples", "9..2"), "--samples: expected"),
        (PCIE_TEXT, ("--tolerance", "5"), "--tolerance: expected a fraction"),
        (PCIE_TEXT, ("--interval", "0"), "--interval: must be above 0"),
    ],
    ids=range(7),
)
def test_refusals(validate, tmp_path, text, arguments, cause):
    outcome = validate(ROUTER, save(tmp_path / "log", [text]), *arguments)
    assert outcome.status == 2
    assert cause in outcome.err


def test_a_table_is_summed_up_by_preset_and_metric(cli):
    result = cli("validate", "--table", BUNDLED_TABLE, "--json").json
    assert result["fitted_rows"] == len(result["rows"]) == 58
    writes = [row["pcie_write_hit"] for row in result["rows"] if row["preset"] == "xeon-gold-6140"]
    leaky = [abs(row["estimate"] - row["measured"]) for row in writes if row["measured"] < 0.97]
    group = result["summary"][0]
    assert (group["all_rows"]["rows"], group["below_97"]["rows"]) == (43, 25)
    assert group["below_97"]["mean_error"] == approx(fmean(leaky))
    assert group["below_97"]["max_error"] == approx(max(leaky))
    traffic = result["rows"][43]["memory_write_bytes_per_s"]
    assert traffic["relative_error"] == approx(traffic["error"] / (8.202e6 * 1500))


def test_only_the_bundled_rows_are_called_fitted(cli, tmp_path):
    header, first, *_ = BUNDLED_TABLE.read_text().splitlines(True)
    own = save(tmp_path / "t.csv", [header, first.replace("0.9788", "0.2").replace("0.9813", "")])
    assert "fitted" not in cli("validate", "--table", own).out
    assert cli("validate", "--table", own, "--tolerance", "5%").status == 1
    assert "fitted to" in cli("validate", "--table", save(own, [header, first])).out


def test_plots_of_a_trace_and_of_a_table(validate, cli, tmp_path):
    picture = tmp_path / "p.svg"
    outcome = validate(ROUTER, pcie_log(tmp_path / "p", LEAKY), "--plot", picture, "--json")
    assert (outcome.status, outcome.json["passed"]) == (1, False)
    assert "PCIe read hit" in picture.read_text()
    assert cli("validate", "--table", BUNDLED_TABLE, "--plot", picture).status == 0
    assert "xeon-gold-6140" in picture.read_text()


def test_pooled_figures_are_scored_and_fitted(cli, tmp_path):
    scenario = dcamodel.Scenario.build("6140", cores=2, rx_ring=1024, packet_bytes=1500, rate="50G")
    true = dcamodel.predict(scenario.replace({"queues.tx": 2000}))
    any_hit = (true.pcie_any_write_hit.estimate + true.pcie_read_hit.estimate) / 2
    traffic = true.memory_read_bytes_per_s.estimate + true.memory_write_bytes_per_s.estimate
    table = tmp_path / "table.csv"
    text = "preset,cores,rx_ring,packet_bytes,rate,queues.tx,"
    text += "pcie_any_hit,memory_bytes_per_s,llc_miss\n"
    text += f"6140,2,1024,1500,50G,TX,{any_hit},{traffic},{true.workloads[0].llc_miss.estimate}\n"
    table.write_text(text.replace("TX", "2000"))
    summary = cli("validate", "--table", table, "--json").json["summary"]
    assert {each["metric"]: each["all_rows"]["mean_error"] for each in summary} == pytest.approx(
        {"pcie_any_hit": 0, "memory_bytes_per_s": 0, "llc_miss": 0}, abs=1e-9
    )
    table.write_text(text.replace("TX", "16"))
    runs = tuple(map(MeasuredRun.of, read_measurements(table)))
    queue = find_span("tx", [scenario])
    assert fitted(runs, [queue]).values()[queue] == pytest.approx(2000, rel=0.1)
