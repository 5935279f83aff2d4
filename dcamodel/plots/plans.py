"""Settings side by side: a plan's masks, several planners, and several CPUs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dcamodel.advice.purchase import Purchase, flat_out
from dcamodel.base.document import HasDict, as_dict
from dcamodel.base.errors import InputError, require_known
from dcamodel.plots import style
from dcamodel.plots.quantities import metric_quantity
from dcamodel.plots.style import GREY, SERIES, SMALL_PT


def plan_map(planned: HasDict | Mapping[str, Any], ax: Axes | None = None) -> Axes:
    """A plan's masks, way by way, and each workload's predicted LLC misses without and with it."""
    plan = as_dict(planned)
    llc_ways = plan["llc_ways"]
    rows = [{"name": "DDIO", "cat_mask": plan["ddio_mask"], "ddio": True}, *plan["workloads"]]
    ax = style.axes_or_new(ax, height_in=1.0 + 0.28 * len(rows))
    title = f"Masks of the {plan['planner']} plan" if "planner" in plan else "Masks of the plan"
    style.name_axes(ax, title, "LLC way (bit of the mask)")
    for at, row in enumerate(rows):
        mask = int(row["cat_mask"], 16)
        held = np.array([bool(mask >> way & 1) for way in range(llc_ways)])
        cells: dict[str, Any] = {"width": 0.9, "height": 0.7, "edgecolor": "white", "lw": 0}
        ways = np.arange(llc_ways) - 0.45
        colour, hatch = SERIES[0] if at else "black", "" if row["ddio"] else "////"
        ax.barh(at, left=ways, color=GREY, alpha=0.15, **cells)
        if mask:
            ax.barh(at, left=ways[held], color=colour, hatch=hatch, **cells)
    ax.set_yticks(range(len(rows)), [f"{style.short(r['name'])}\n{r['cat_mask']}" for r in rows])
    ax.set_xticks(range(0, llc_ways, 1 + llc_ways // 13))
    ax.set(xlim=(llc_ways - 0.4, -0.6), ylim=(len(rows) - 0.4, -0.6))
    if any(gains := [_gain(row) for row in rows]):
        right = ax.secondary_yaxis("right")
        right.set_yticks(range(len(rows)), gains, size=SMALL_PT)
        right.set_ylabel("LLC misses (%), default → plan", size=SMALL_PT)
    if not all(row["ddio"] for row in rows):
        style.legend_below(ax, [style.ddio_off_patch(SERIES[0])])
    return ax


def _gain(row: Mapping[str, Any]) -> str:
    misses = [row.get(side, {}).get("llc_miss") for side in ("default", "predicted")]
    return " → ".join(f"{100 * each['estimate']:.0f}" for each in misses) if all(misses) else ""


def planners_compared(
    plans: HasDict | Iterable[HasDict], ax: Axes | None = None, *, metric: str = "llc_miss"
) -> Axes:
    """One figure of each workload under each plan, from `compare_plans` or results of `plan`."""
    documents = [as_dict(each) for each in ([plans] if isinstance(plans, HasDict) else plans)]
    if not documents:
        raise InputError("there are no plans to draw")
    source = "Simulated" if documents[0].get("source") == "simulator" else "Predicted"
    if "plans" in documents[0]:
        figures = {plan["label"]: plan["workloads"] for plan in documents[0]["plans"]}
    else:
        figures = {plan["planner"]: list(map(_estimates, plan["workloads"])) for plan in documents}
    rows = [row for workloads in figures.values() for row in workloads]
    known = {key for row in rows for key, value in row.items() if isinstance(value, float)}
    require_known("metric", [metric], sorted(known - {"llc_references_per_s", "work_per_s"}))
    shown = metric_quantity(metric)
    bars = {
        label: {w["name"]: shown.scale * w[metric] for w in workloads if w[metric] is not None}
        for label, workloads in figures.items()
    }
    return grouped_bars(bars, f"{source} {shown.words} by plan", str(shown), ax)


def _estimates(workload: Mapping[str, Any]) -> dict[str, Any]:
    figures = {key: each and each["estimate"] for key, each in workload["predicted"].items()}
    return {"name": workload["name"], **figures}


def grouped_bars(
    bars: Mapping[str, Mapping[str, float]],
    title: str,
    axis: str,
    ax: Axes | None = None,
    labels: bool = True,
) -> Axes:
    """`bars[series][group]`, with the groups down the side, where long names have room."""
    groups = list(dict.fromkeys(group for values in bars.values() for group in values))
    ax = style.axes_or_new(ax, height_in=1.2 + 0.1 * len(groups) * (len(bars) + 0.8))
    style.name_axes(ax, title, axis)
    height = 0.82 / len(bars)
    roomy = height * (style.size_in(ax)[1] - 1.1) / max(1, len(groups)) > 0.085
    for at, (name, look) in enumerate(zip(bars, style.bar_styles(), strict=False)):
        rows = [groups.index(group) - 0.41 + (at + 0.5) * height for group in bars[name]]
        drawn = ax.barh(rows, list(bars[name].values()), height, label=style.short(name), **look)
        if roomy and labels:
            ax.bar_label(drawn, fmt=lambda x: f"{x:.{int(x < 99.95)}f}", size=6.5, padding=2)
    ax.set_yticks(range(len(groups)), map(style.short, groups))
    ax.set_ylim(len(groups) - 0.5, -0.5)
    ax.margins(x=0.12)
    style.legend_below(ax, ax.containers)
    return ax


def cpus_compared(purchase: Purchase) -> Axes:
    """Memory traffic with its range and, where a packet's cost is known, the flat-out rate."""
    cpus = purchase.cpus
    outlooks = {"as given": [cpu.present for cpu in cpus], "tuned": [cpu.tuned for cpu in cpus]}
    names = [cpu.name for cpu in cpus]
    has_rates = any(flat_out(cpu.present) for cpu in cpus)
    upper, *lower = style.panels(1 + has_rates, height_in=1.2 + 0.36 * len(cpus))
    traffic = {
        setting: {name: o.memory_bytes_per_s / 1e9 for name, o in zip(names, own, strict=True)}
        for setting, own in outlooks.items()
    }
    grouped_bars(traffic, "Predicted memory traffic, with its range", "GB/s", upper, labels=False)
    for at, (bars, own) in enumerate(zip(upper.containers, outlooks.values(), strict=True)):
        middles = [bar.get_y() + bar.get_height() / 2 for bar in bars]
        lows = [cpu.low_memory_bytes_per_s[at] / 1e9 for cpu in cpus]
        upper.hlines(middles, lows, [o.high_memory_bytes_per_s / 1e9 for o in own], "black", lw=0.9)
    for ax in lower:
        rates = {
            setting: {name: flat_out(o) / 1e6 for name, o in zip(names, own, strict=True)}
            for setting, own in outlooks.items()
        }
        grouped_bars(rates, "Predicted flat-out rate", "Mpps", ax)
    return upper
