"""Every number that the planner's choices rest on. All are judged, and none is fitted."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Judgements:
    # The least differences between two plans that count.
    miss_resolution: float = 0.005
    drop_resolution: float = 0.001
    traffic_resolution: float = 0.02  # as a part of the traffic
    speed_resolution: float = 0.02
    most_load: float = 0.7  # of DRAM's peak, where hosts stop; the top of a range goes no further
    noticed_miss: float = 0.02  # a rise in high priority's misses that earns a warning

    # What a plan costs, in high priority's LLC miss rate at DRAM's idle latency.
    second_place: float = 0.01  # a point of the objective is worth a hundred of what comes after
    drop_weight: float = 10.0  # a point of drops
    queue_weight: float = 4.0  # a hundredth of the ring that is in use
    throttle_weight: float = 0.25  # a hundredth of the hogs' traffic that a limit takes from them
    ddio_squatter: float = 0.01  # a mask that confines a workload to DDIO's ways
    broken_limit: float = 10.0
    broken_budget: float = 1000.0
    change: float = 2e-4  # each setting that is not the default, so that none changes for nothing
    least_traffic: float = 0.01  # of the peak, where the default has less to judge traffic by

    # The search. Effort counts solves times workloads, not seconds, so that a plan is repeatable.
    estimate_effort: int = 6000
    lru_effort: int = 360
    rounds: int = 6
    finalists: int = 3
    least_gain: float = 2e-5
    busy_load: float = 0.25  # of DRAM's peak; below it latency is within 10%, so nobody is limited
    hog_load: float = 0.05  # the least that makes a neighbour worth a limit
    kept_shares: tuple[float, ...] = (0.8, 0.65, 0.5, 0.4, 0.3, 0.2, 0.12)  # of the hogs' traffic
    queue_margin: float = 1.5  # of a sketch's queue, over that of a core with no misses

    # Learning from counters.
    refit_passes: int = 2
    reluctance: float = 0.01  # the misfit that a doubling must remove, so noise changes nothing
    rate_noise: float = 0.1


JUDGED = Judgements()
