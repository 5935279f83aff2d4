import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcamodel import InputError, Scenario
from dcamodel.spec.edits import edited
from dcamodel.spec.observed import parse_measurement
from tests.scenarios import router

EVERY_FIGURE = {
    "drop_rate": "12%",
    "throughput": "7.2 Mpps",
    "loss_free": "80 Gbps",
    "latency": "170 us",
    "p99": "600 us",
    "busy": 0.97,
    "peak_rx": 180,
}


def test_the_figures_stay_with_the_settings_that_they_were_seen_under():
    seen = router(observed=EVERY_FIGURE)
    assert seen.figures_seen(0).drop_rate == 0.12
    assert "under" not in seen.to_dict()["workload"][0]["observed"]
    # With a ring of 128 the peak of 180 would be refused, if it carried over.
    for changed in (seen.replace(rx_ring=128), edited(seen, {(0, "rx_ring"): 128})):
        assert changed.figures_seen(0) is None
        assert changed.workloads[0].observed.under == router()
        assert Scenario.from_dict(changed.to_dict()) == changed
        assert changed.replace(rx_ring=1024) == seen


def test_a_new_figure_joins_only_those_of_the_same_settings():
    seen = router({"observed.drop_rate": 0.01})
    assert seen.replace({"observed.busy": 0.5}).figures_seen(0).drop_rate == 0.01
    later = seen.replace(rx_ring=4096).replace({"observed.busy": 0.5})
    assert later.figures_seen(0).to_dict() == {"busy": 0.5}
    assert seen.replace({"observed.drop_rate": None}) == seen.replace(observed=None) == router()


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        ({"throughput": "9 Mpps"}, "throughput of 9 Mpps is above the rate"),
        ({"throughput": "5 Mpps", "loss_free": "6 Mpps"}, "loss_free .* above the throughput"),
        ({"drop_rate": 0.01, "loss_free": "9 Mpps"}, "drop_rate .* contradicts a loss_free"),
        ({"drop_rate": 0, "loss_free": "5 Mpps"}, "drop_rate .* contradicts a loss_free"),
        ({"drop_rate": 0, "throughput": "5 Mpps"}, "drop_rate .* more than the throughput"),
        ({"latency": "600 us", "p99": "170 us"}, "p99 of 170 us is below the mean latency"),
        ({"peak_rx": 2000}, "peak_rx of 2000 is more than the rx_ring of 1024"),
        ({"drop_rate": 1}, "drop_rate: must be below 1"),
        ({"drop_rate": 1.2}, "drop_rate: expected a fraction"),
        ({"latency": 170}, "latency: expected a time with a unit"),
        ({"drop_rat": 0}, "did you mean 'drop_rate'"),
        ({"busy": 1, "under": 5}, "under: expected the tables of a scenario"),
    ],
)
def test_refusals_name_the_figures(figures, message):
    with pytest.raises(InputError, match=f"workload 'router': observed: .*{message}"):
        router(observed=figures)


@pytest.mark.parametrize("figures", [{"drop_rate": 0}, {"throughput": "8 Mpps"}])
def test_no_more_gets_through_than_the_link_carries(figures):
    with pytest.raises(InputError, match=r"but a pcie of 3\.0 x8 carries at most 4\.53 Mpps"):
        router(observed=figures, pcie="3.0 x8")
    assert router(observed={"drop_rate": 0.5}, pcie="3.0 x8").workloads[0].observed


def test_a_tcp_sender_may_slow_down_and_lose_nothing():
    figures = {"drop_rate": 0, "throughput": "2 Mpps"}
    assert router(stack="kernel", observed=figures).figures_seen(0)
    with pytest.raises(InputError, match="more than the throughput"):
        router(stack="kernel", transport="udp", observed=figures)


def test_the_round_trip_sets_what_tcp_keeps_in_flight():
    sender = router(stack="kernel", mode="transmit", rate="1 Mpps", rtt="20 ms", flows=10)
    assert sender.workloads[0].queues_of(0).recycle == pytest.approx(1e6 / 4 * 0.02)
    assert sender.workloads[0].least_window_bytes == pytest.approx(1e6 * 1500 * 0.02 / 10)
    assert sender.replace(transport="udp").workloads[0].queues_of(0).recycle == 16


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.dictionaries(
        st.sampled_from([*EVERY_FIGURE, "rate", "memory_bytes_per_s"]),
        st.sampled_from([*EVERY_FIGURE.values(), None, [], True]) | st.floats() | st.text(),
        max_size=2,
    )
)
def test_a_measurement_is_refused_or_reads_back(table):
    try:
        measured = parse_measurement(table)
    except InputError as error:
        assert str(error).partition(":")[0] in table
    else:
        assert parse_measurement(measured.to_dict()) == measured


def test_null_in_a_measurement_is_a_figure_that_was_not_measured():
    assert parse_measurement({"busy": 0.5, "p99": None}) == parse_measurement({"busy": 0.5})
