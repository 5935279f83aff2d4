"""`dcamodel recommend`."""

from pathlib import Path

from dcamodel.advise import recommendation
from dcamodel.cli.options import PlotFlag, Quantity, ScenarioFlags
from dcamodel.cli.output import EXIT_NO_FIT, JsonFlag, print_result


def recommend(
    file: Path | None = None,
    /,
    *,
    budget: Quantity = None,
    write_budget: Quantity = None,
    max_share: Quantity = None,
    stall: Quantity = None,
    stall_every: Quantity = None,
    max_drop: Quantity = None,
    workload: str | None = None,
    flags: ScenarioFlags | None = None,
    plot: PlotFlag = None,
    json: JsonFlag = False,
) -> int:
    """Find the fewest DDIO ways that meet a memory-traffic budget. Exits 3 if nothing fits.

    Example: dcamodel recommend --cpu xeon-gold-6140 --cores 4 --rx-ring 1024 --packet 1500 --rate 100Gbps --budget 1GB/s

    Parameters
    ----------
    file
        A scenario file, in place of the scenario flags.
    budget
        For memory reads plus writes, such as 1GB/s.
    write_budget
        For memory writes alone.
    max_share
        The most of the LLC that DDIO may have, such as 40%.
    stall
        A pause of the cores that the ring must ride out, such as 1ms.
    stall_every
        How often that pause comes, which turns its losses into a drop rate.
    max_drop
        The largest share of packets that may be lost, such as 0.1%.
    workload
        Whose ring sizes to try. By default, the busiest workload's.
    """  # noqa: E501
    result = recommendation.recommend(
        (flags or ScenarioFlags()).scenario(file),
        budget,
        write_budget=write_budget,
        max_share=max_share,
        stall=stall,
        stall_every=stall_every,
        max_drop=max_drop,
        workload=workload,
    )
    print_result(result, json)
    if plot:
        from dcamodel.plots import maps, style  # loads matplotlib

        style.save(maps.ring_map(result), plot)
    return 0 if result.feasible else EXIT_NO_FIT
