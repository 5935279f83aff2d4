"""`dcamodel recommend`."""

from pathlib import Path

from dcamodel.advice import api
from dcamodel.cli.options import PlotFlag, Quantity, ReportFlag, ScenarioFlags
from dcamodel.cli.output import EXIT_NO_FIT, JsonFlag, print_answer, print_result
from dcamodel.cli.progress import progress_on_stderr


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
    only: tuple[str, ...] = (),
    flags: ScenarioFlags | None = None,
    plot: PlotFlag = None,
    report: ReportFlag = None,
    json: JsonFlag = False,
) -> int:
    """Say whether the present setting costs anything, what to change, and how sure that is.

    With a budget, also find the fewest DDIO ways that meet it. Exits 3 if none do.

    Example: dcamodel recommend --cpu xeon-gold-6140 --cores 4 --rx-ring 1024 --packet 1500 --rate 100Gbps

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
        Whose ring map to show. By default, the busiest workload's.
    only
        The knobs that may change, such as rx_ring,tx_ring. By default, all.
    """  # noqa: E501
    scenario = (flags or ScenarioFlags()).scenario(file)
    with progress_on_stderr() as progress:
        result = api.recommend(
            scenario,
            budget,
            write_budget=write_budget,
            max_share=max_share,
            stall=stall,
            stall_every=stall_every,
            max_drop=max_drop,
            workload=workload,
            only=only,
            progress=progress,
        )
    if json:
        print_result(result, as_json=True)
    else:
        answer, *details = result.document()
        print_answer(answer, result.warnings, details)
    if report:
        from dcamodel.advice.telling.page import advice_page
        from dcamodel.base.page import save_page

        save_page(advice_page(scenario, result), report)
    if plot:
        from dcamodel.plots import maps, style  # loads matplotlib

        style.save(maps.ring_map(result), plot)
    return 0 if result.feasible else EXIT_NO_FIT
