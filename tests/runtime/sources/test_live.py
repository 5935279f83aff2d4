import shutil
import signal
import subprocess
from contextlib import closing, contextmanager, nullcontext
from itertools import islice
from types import SimpleNamespace
from unittest.mock import patch

import pytest

import dcamodel
from dcamodel.base.errors import InputError
from dcamodel.control.inputs import Geometry, Sample
from dcamodel.control.registry import make_planner
from dcamodel.host import counters
from dcamodel.runtime.loop import Gap, control
from dcamodel.runtime.sources import live
from dcamodel.runtime.sources.counters import Arrival
from dcamodel.runtime.sources.live import Live, LiveSource
from dcamodel.traces.counters.samples import Sample as LogSample
from tests.host import fake_xeon as fake
from tests.host.fake_xeon import FakeHost, port_byte, snapshot
from tests.runtime.fake_tools import install_tools
from tests.runtime.hosts import INTERVAL_S, LAUNCHED, PATIENCE, SCENARIO, command, first


@contextmanager
def running(root, file, commands=None, warn=lambda message: None):
    host, scenario = FakeHost(root), dcamodel.load(file)
    planner = make_planner("a4", Geometry.of(scenario.machine))
    given = SimpleNamespace(commands=lambda interval_s: commands)
    with patch.object(counters, "choose_tools", return_value=given) if commands else nullcontext():
        wanted = Live(yes=True, root=host)
        source = LiveSource(wanted, scenario, planner, INTERVAL_S, lambda: False, warn)
    with closing(source), patch.object(live, "COMPARED_SAMPLES", 0):  # no wait for a baseline
        yield source, control(planner, source, scenario)


def test_a4_sets_a_host_from_a_pipe_and_the_host_is_restored(root, file, tools):
    start = snapshot(root)
    with running(root, file) as (_, decisions):
        first(decisions, lambda decision: decision.at_rest)
        assert port_byte(root) == 0x11
        assert FakeHost(root).masks("dcamodel-backup")["L3", 0] == 0x004
    assert snapshot(root) == start


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_restores_the_host(root, file, tools, stop):
    start = snapshot(root)
    with command(root, file) as (process, decisions):
        first(decisions, lambda decision: not decision["plan"]["workloads"][1]["ddio"])
        assert port_byte(root) == 0x11
        process.send_signal(stop)
        process.communicate(timeout=60)
    assert process.returncode == 0 and snapshot(root) == start


def test_restore_cleans_up_after_a_killed_run(root, file, tools, cli):
    start = snapshot(root)
    with command(root, file) as (_, decisions):
        first(decisions, lambda decision: decision["at_rest"])
    assert snapshot(root) != start
    assert cli("restore", "--root", root, "--yes").status == 0
    assert snapshot(root) == start


def test_sighup_reloads_the_workloads_and_survives_a_bad_file(root, file, tools):
    with command(root, file) as (process, decisions):
        next(decisions)
        for text in ("nonsense", SCENARIO + LAUNCHED.replace("2-3", "3-4")):
            file.write_text(text)
            process.send_signal(signal.SIGHUP)
            first(process.stderr, lambda line: "the reload was refused" in line)
        file.write_text(SCENARIO + LAUNCHED)
        process.send_signal(signal.SIGHUP)
        reloaded = first(decisions, lambda decision: len(decision["plan"]["workloads"]) == 3)
        assert reloaded["state"] == "init"
        assert FakeHost(root).cpus("dcamodel-cache") == {2, 3}


def test_a_stalled_tool_holds_the_plan_and_a_dead_one_ends_the_run(root, file, tools):
    start = snapshot(root)
    with pytest.raises(InputError, match=r"perf stopped.*No permission"):  # noqa: SIM117
        with running(root, file) as (_, decisions):
            first(decisions, lambda decision: decision.sample)
            (tools / "stall").touch()
            held = first(decisions, lambda decision: "no sample from perf" in decision.reason)
            assert not held.changed and held.sample is None
            (tools / "stall").unlink()
            first(decisions, lambda decision: decision.sample)
            (tools / "die").touch()
            list(islice(decisions, PATIENCE))
    assert snapshot(root) == start


@pytest.mark.parametrize(
    ("age_intervals", "changes", "usable"), [(0, False, True), (3, False, False), (0, True, False)]
)
def test_a_sample_that_is_stale_or_spans_a_change_is_not_used(
    root, file, monkeypatch, age_intervals, changes, usable
):
    clock = SimpleNamespace(now_s=100.0)
    feed = SimpleNamespace(name="perf", latest=None, warnings=(), close=lambda: None)
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    monkeypatch.setattr(live, "Feed", lambda *arguments: feed)
    with running(root, file, [["perf"]]) as (source, decisions):
        next(decisions)
        clock.now_s += 10.5 * INTERVAL_S
        if changes:
            source.apply(source.scenario, Geometry.of(source.scenario.machine).plan((), 3))
        clock.now_s += 0.5 * INTERVAL_S
        feed.latest = Arrival(LogSample(INTERVAL_S), clock.now_s)
        clock.now_s += age_intervals * INTERVAL_S
        assert isinstance(source.read(), Sample if usable else Gap)


def test_disk_statistics_give_the_throughput(root, file, tools):
    disk = fake.add_disk(root, "nvme0n1", fake.function_folder(root, fake.SSD) / "nvme/nvme0")
    with running(root, file) as (_, decisions):
        idle = first(decisions, lambda decision: decision.at_rest)
        assert idle.sample.workloads["backup"].io_bytes_per_s == 0 and port_byte(root) == 0x91
        for sectors, decision in enumerate(islice(decisions, PATIENCE), 1):
            fake.put(disk / "stat", f"10 0 {sectors * 10**8} 0")
            if "backup leaks" in decision.reason:
                break
        assert port_byte(root) == 0x11


def test_a_port_that_cannot_be_switched_is_known_from_the_start(root, file, tools):
    fake.add_function(root, f"pci0000:3a/{fake.SSD_PORT}/0000:3b:00.1", fake.NIC_CLASS)
    warnings = []
    with running(root, file, warn=warnings.append) as (_, decisions):
        next(decisions)
        assert "DDIO will stay on" in warnings[0]
        first(decisions, lambda decision: "though its DDIO must stay on" in decision.reason)
        assert port_byte(root) == 0x91


def test_pcm_supplies_ddio_where_perf_lacks_the_events(root, file, tmp_path, monkeypatch):
    install_tools(tmp_path / "bin", monkeypatch, listed="", pcm=True)
    chosen = counters.choose_tools(FakeHost(root))
    with pytest.raises(InputError, match="whole seconds"):
        chosen.commands(0.5)
    perf, pcm = chosen.commands(1.0)
    perf[perf.index("-I") + 1] = "30"
    with running(root, file, [perf, pcm]) as (_, decisions):
        sample = first(decisions, lambda d: d.sample and d.sample.ddio_misses_per_s).sample
    assert sample.ddio_misses_per_s == pytest.approx(200 / INTERVAL_S)
    assert sample.workloads["backup"].llc_miss == pytest.approx(0.9, abs=0.01)
    fake.put(root / "proc/71/comm", "pcm-memory")
    with pytest.raises(InputError, match="pcm-memory is running as process 71"):
        counters.choose_tools(FakeHost(root))
    assert not counters.choose_tools(FakeHost(root), needs_ddio=False).uses_pcm


def test_the_real_perf_is_read_as_it_prints(root, file):
    """Software clocks stand in for the load events, under their names."""
    names = [event.partition("name=")[2] for event in counters.core_events(0) if "name=" in event]
    clocks = counters.Tools(tuple(f"software/config=0,name={name}" for name in names))
    (perf,) = clocks.commands(INTERVAL_S)
    if not shutil.which("perf") or subprocess.run([*perf, "true"], capture_output=True).returncode:
        pytest.skip("perf cannot count system-wide here")
    with running(root, file, [perf]) as (_, decisions):
        sample = first(decisions, lambda d: d.sample and "router" in d.sample.workloads).sample
    router = sample.workloads["router"]
    assert (router.l2_miss, router.llc_miss) == pytest.approx((0.5, 1), abs=0.25)
    assert router.llc_references_per_s == pytest.approx(1e9, rel=0.9)  # nanoseconds


def test_without_yes_a_live_run_writes_nothing(root, file, tools, cli):
    start = snapshot(root, with_journal=True)
    outcome = cli("run", file, "--live", "--root", root, "--interval", "30ms", "--steps", 6)
    assert outcome.status == 0 and "dry run" in outcome.err
    assert snapshot(root, with_journal=True) == start


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--set", "router.cores=1"], "give a CPU list"),
        (["--set", "router.cores=3-4"], "on one socket"),
        (["--cpu", "xeon-gold-6132"], "another geometry"),
        (["--set", "backup.device=nvme9n1"], "not a PCI address"),
        (["--interval", "1ms"], "at least 10 ms"),
    ],
)
def test_a_refused_run_writes_nothing(root, file, tools, cli, arguments, reason):
    start = snapshot(root, with_journal=True)
    outcome = cli("run", file, "--live", "--yes", "--root", root, "--steps", 1, *arguments)
    assert outcome.status == 2 and reason in outcome.err
    assert snapshot(root, with_journal=True) == start
