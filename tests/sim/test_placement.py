"""Slice awareness in the simulator."""

import pytest

from dcamodel import InputError, Scenario
from dcamodel.sim.options import Slicing
from dcamodel.sim.simulator import Simulator
from tests.sim.scenarios import MEMORY, NETWORK, mix, small


def settled(scenario, **options):
    simulator = Simulator(scenario, **options)
    simulator.advance(2e-3)
    return simulator, simulator.advance(5e-4)


@pytest.mark.parametrize("layout", ["random", "strided", "aligned"])
def test_placed_headers_are_read_at_the_nearest_slices_latency(layout):
    scenario = Scenario.build("xeon-e5-2667v3", **NETWORK | {"packet_bytes": 128, "cores": "2-5"})
    _, span = settled(scenario, layout=layout, slicing=Slicing(place_headers=True))
    saving_s = (38.875 - 32) / 3.2e9
    mean_s = span["net"].access_time_s / span["net"].l2_references
    assert mean_s == pytest.approx(scenario.machine.llc_latency_s - saving_s, rel=0.01)


def test_placed_headers_shorten_timed_service():
    service = {"cost": "50 ns", "arrivals": "uniform", "miss_overlap": 1}
    scenario = Scenario.build("xeon-gold-6134", **NETWORK | {"packet_bytes": 64}, service=service)
    _, span = settled(scenario, slicing=Slicing(place_headers=True))
    assert span["net"].mean_latency_s == pytest.approx(50e-9 - (1083 / 18 - 42) / 3.2e9, rel=0.01)


@pytest.mark.parametrize("layout", ["random", "strided"])
def test_isolated_slices_hold_one_workload_alone(layout):
    noisy = MEMORY | {"name": "noisy", "working_set": "8 MiB"}
    scenario = small(MEMORY).with_workload(**noisy)
    simulator, _ = settled(scenario, layout=layout, slicing=Slicing(isolate={"app": [0, 5]}))
    slice_lines = 2304 // 18 * 11
    held = simulator.llc_lines()
    assert held["app"] == pytest.approx(2 * slice_lines, rel=0.1)
    assert held["noisy"] == pytest.approx(16 * slice_lines, rel=0.1)
    assert held["app"] <= 2 * slice_lines and held["noisy"] <= 16 * slice_lines


@pytest.mark.parametrize(
    ("isolate", "message"),
    [
        ({"ap": [0]}, "did you mean 'app'"),
        ({"app": [18]}, "between 0 and 17"),
        ({"disk": [0]}, "only I/O buffers"),
        ({"app": range(18)}, "leaves no slice for 'net'"),
    ],
)
def test_bad_isolation_is_refused(isolate, message):
    with pytest.raises(InputError, match=message):
        Simulator(mix().replace({"net.app_working_set": 4096}), slicing=Slicing(isolate=isolate))


def test_slicing_needs_whole_slices():
    with pytest.raises(InputError, match="1000 sets do not divide into 18 slices"):
        Simulator(small(MEMORY, llc_sets=1000), slicing=Slicing())
