import pytest

from dcamodel import InputError, Scenario, predict, recommend
from tests.scenarios import router

CORE_PACKETS_PER_S = 100e9 / (8 * 1524) / 4


def cautious(scenario):
    prediction = predict(scenario)
    return prediction.memory_write_bytes_per_s.high + prediction.memory_read_bytes_per_s.high


def option(result, rx_ring, ddio_ways):
    return next(o for o in result.options if (o.rx_ring, o.ddio_ways) == (rx_ring, ddio_ways))


@pytest.mark.parametrize("budget", [5e8, 2e9, 5e9])
def test_the_ways_are_the_fewest_whose_cautious_figure_fits(budget):
    result = recommend(router(), budget)
    ways = result.ddio_ways
    assert result.feasible
    assert cautious(router(ddio_ways=ways)) <= budget < cautious(router(ddio_ways=ways - 1))
    assert int(result.ddio_mask, 16) == 0x7FF ^ (0x7FF >> ways)
    assert result.llc_share == ways / 11


def test_there_are_never_fewer_than_two_ways():
    assert recommend(router(ddio_ways=0), "1 TB/s").ddio_ways == 2


def test_the_options_are_the_powers_of_two_and_the_own_ring():
    result = recommend(router(rx_ring=1000), "2 GB/s")
    rings = [64, 128, 256, 512, 1000, 1024, 2048, 4096, 8192]
    assert [(o.rx_ring, o.ddio_ways) for o in result.options] == [
        (ring, ways) for ring in rings for ways in range(2, 12)
    ]
    chosen = option(result, 512, 3)
    assert chosen.high_memory_bytes_per_s == pytest.approx(
        cautious(router(rx_ring=512, ddio_ways=3))
    )
    assert chosen.absorbed_stall_s == pytest.approx(512 / CORE_PACKETS_PER_S)


def test_a_write_budget_ignores_reads():
    backlog = router({"queues.rx": 1024})
    assert (
        recommend(backlog, write_budget="4 GB/s").ddio_ways < recommend(backlog, "4 GB/s").ddio_ways
    )


def test_a_cap_on_the_share_gives_the_best_within_it_and_a_ring_that_fits():
    result = recommend(router(), "1 GB/s", max_share="30%")
    assert (result.feasible, result.ddio_ways) == (False, 3)
    assert (result.alternative.rx_ring, result.alternative.ddio_ways) == (256, 2)
    assert "--rxd=256" in result.settings["testpmd"]


def test_a_stall_rules_out_the_rings_that_overflow():
    result = recommend(router(), "1 TB/s", stall="1 ms")
    assert not result.feasible
    assert {o.rx_ring for o in result.options if o.feasible} == {4096, 8192}
    assert option(result, 1024, 2).dropped_per_stall == pytest.approx(
        CORE_PACKETS_PER_S / 1e3 - 1024
    )


def test_a_rare_stall_may_be_excused_by_the_drop_limit():
    def fits(every):
        return recommend(
            router(), "1 TB/s", stall="1ms", stall_every=every, max_drop="0.1%"
        ).feasible

    assert fits("1 s")
    assert not fits("100 ms")


def test_drops_are_judged_in_the_worse_state():
    scenario = router(cores=2, rx_ring=4096, touch="all", rate="4 Mpps", service={"cost": "300 ns"})
    result = recommend(scenario, "1 TB/s", max_drop="0.1%")
    assert option(result, 4096, 2).drop_rate > 0.05
    assert (result.feasible, result.alternative.rx_ring) == (False, 1024)
    assert "Drops were not checked" in recommend(router(), "2 GB/s", max_drop=0.01).warnings[0]


def test_a_setting_that_only_adds_ways_is_beaten():
    result = recommend(router(), "2 GB/s")
    assert option(result, 1024, 4).unbeaten
    assert not option(result, 1024, 11).unbeaten
    assert not option(result, 64, 4).unbeaten


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "the buffers outgrow the DDIO ways"),
        ({"queues.rx": 1024}, "before it is even used"),
        ({"rx_ring": 64, "ddio_ways": 4}, "next to nothing leaks"),
        ({"touch": "all", "rx_ring": 4096}, "outgrow the Shared ways"),
        ({"ddio": False}, "bypasses DDIO"),
    ],
)
def test_the_reason(changes, words):
    assert words in recommend(router(changes), "1 GB/s").reason


def test_the_settings_name_the_interface():
    settings = recommend(router(device="eth2"), "2 GB/s").settings
    assert "ethtool -G eth2 rx 1024" in settings["ethtool"]


def test_a_workload_without_a_ring_gets_ways_alone():
    disk = Scenario.build(
        "6140", kind="storage", cores=4, block_bytes="2M", queue_depth=4, rate=1e10
    )
    result = recommend(disk, "100 GB/s")
    assert {o.rx_ring for o in result.options} == {None}
    assert result.settings == {}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"budget": "-1GB/s"}, "budget: must not be negative"),
        ({"budget": 1e9, "max_share": "5%"}, "at least 2 of 11 ways"),
        ({"budget": 1e9, "stall_every": "1s"}, "needs a stall"),
        ({"budget": 1e9, "workload": "rooter"}, "did you mean 'router'"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        recommend(router(), **arguments)
