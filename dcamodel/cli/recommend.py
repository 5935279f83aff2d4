"""`dcamodel recommend`."""

import shlex
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from dcamodel.advice import api
from dcamodel.advice.purchase import Purchase, compare_cpus
from dcamodel.advice.result import Recommendation
from dcamodel.base.errors import InputError
from dcamodel.cli.options import PlotFlag, Quantity, ReportFlag, ScenarioFlags
from dcamodel.cli.output import EXIT_NO_FIT, JsonFlag, print_answer, print_result, warn
from dcamodel.cli.progress import progress_on_stderr
from dcamodel.spec.scenario import Scenario


@Parameter(name="*", group="Scenario")
@dataclass(frozen=True, kw_only=True)
class _Flags(ScenarioFlags):
    __doc__ = ScenarioFlags.__doc__

    cpu: tuple[str, ...] = ()  # type: ignore[assignment]

    def on(self, cpu: str | None, file: Path | None) -> Scenario:
        fields: dict[str, Any] = vars(self) | {"cpu": cpu}
        return ScenarioFlags(**fields).scenario(file)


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
    max_p99: Quantity = None,
    workload: str | None = None,
    only: tuple[str, ...] = (),
    keep: tuple[str, ...] = (),
    flags: _Flags | None = None,
    verbose: bool = False,
    export: str | None = None,
    plot: PlotFlag = None,
    report: ReportFlag = None,
    json: JsonFlag = False,
) -> int:
    """Say how the host is doing, what to change, how to check that, and how to undo it.

    With a budget, find the fewest DDIO ways that meet it. Exits 3 if nothing meets a requirement.
    Repeat --cpu to compare several CPUs.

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
    max_p99
        The longest 99th percentile of latency, such as 200us.
    workload
        Whose ring map to show. By default, the busiest workload's.
    only
        The knobs that may change, such as rx_ring,tx_ring. By default, all but block_bytes.
    keep
        Knobs to leave alone, such as ddio_ways or router.rx_ring.
    verbose
        Also show the other changes, the assumptions and the ring map.
    export
        Print the advised rings in place of the answer, as link, nmcli or tuned.
    """  # noqa: E501
    flags = flags or _Flags()
    cpus = list(dict.fromkeys(name.strip() for each in flags.cpu for name in each.split(",")))
    if export and (json or len(cpus) > 1):
        raise InputError(
            "--export prints one host's file, so it excludes --json and a second --cpu"
        )
    advise = partial(
        _advise,
        budget=budget,
        write_budget=write_budget,
        max_share=max_share,
        stall=stall,
        stall_every=stall_every,
        max_drop=max_drop,
        max_p99=max_p99,
        workload=workload,
        only=only,
        keep=keep,
    )
    if len(cpus) > 1:
        scenario = flags.on(None if file else cpus[0], file)  # whose costs carry over
        result: Recommendation | Purchase = compare_cpus(scenario, cpus, advise)
    else:
        result = advise(scenario := flags.on(next(iter(cpus), None), file))
    if export and isinstance(result, Recommendation):
        _export(export, scenario, result, workload)
    elif json:
        print_result(result, as_json=True)
    else:
        verdict, *rest = result.document(verbose)
        print_answer(verdict, result.warnings, rest)
    if report:
        from dcamodel.advice.telling.page import advice_page
        from dcamodel.base.page import save_page

        save_page(advice_page(scenario, result, shlex.join(["dcamodel", *sys.argv[1:]])), report)
    if plot:
        from dcamodel.plots import maps, style  # loads matplotlib
        from dcamodel.plots.cpus import cpus_compared

        ax = cpus_compared(result) if isinstance(result, Purchase) else maps.ring_map(result)
        style.save(ax, plot)
    return 0 if result.feasible else EXIT_NO_FIT


def _advise(scenario: Scenario, **arguments: Any) -> Recommendation:
    with progress_on_stderr() as progress:
        return api.recommend(scenario, progress=progress, **arguments)


def _export(form: str, scenario: Scenario, result: Recommendation, workload: str | None) -> None:
    from dcamodel.host.exports import ring_export

    change = result.advised
    text = ring_export(
        form, scenario, scenario.replace(change.keys) if change else scenario, workload
    )
    warn(result.warnings)
    if change and change.needs_trial:
        warn([f"This may cost packets, so try it before you deploy it: {change.trial}"])
    print(text, end="")
