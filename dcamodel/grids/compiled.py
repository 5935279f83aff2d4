"""Hand the estimate's fixed point to the kernel. Importing this loads numba."""

from typing import Any

import numpy as np

from dcamodel.grids.kernel import records
from dcamodel.grids.kernel.records import Chains, Scratch, Solutions, Table, Ways
from dcamodel.grids.kernel.solver import solve_lanes
from dcamodel.grids.kernel.xeon import NEW
from dcamodel.model.arrays import Index, strung
from dcamodel.model.chain.paths import FIRST_PROBE
from dcamodel.model.fixed_point import Law, Problem, Solution, most_iterations
from dcamodel.model.survival.xeon import XeonLaw


def solve(problem: Problem, law: Law) -> Solution | None:
    """None for what is left to NumPy: an ideal LLC, two sockets' DDIO ways, or thinned knots."""
    if not isinstance(law, XeonLaw) or not problem.probes or problem.flows.inclusive:
        return None
    if len(law.ddio) > 1 or any(ddio.knots.thinned for ddio in law.ddio):
        return None
    order = strung(*(ddio.rows for ddio in law.ddio), law.cores.rows)
    rank = order.argsort()
    chains, ways = _chains(problem, rank), _ways(law, order)
    lanes, nodes, edges = len(law.llc.sets), problem.flows.nodes + 1, len(problem.edge_source)
    edge_rows, going_on, stuck, stays, alive = (
        np.empty((lanes, rows)) for rows in (edges, nodes, nodes, len(rank), len(rank))
    )
    out = Solutions(edge_rows, stuck, going_on, stays, alive, np.empty(lanes), np.empty(lanes, int))
    solve_lanes(chains, ways, _scratch(chains, law, edges), out, most_iterations())
    flows = edge_rows.T, (going_on + stuck).T, going_on.T
    ending = out.residual, int(out.iterations.max())
    return problem.solution(*flows, stays.T[rank], alive.T[rank], *ending)


def _table(dtype: np.dtype[Any], rows: int, **fields: Any) -> Table:
    table = np.zeros(rows, dtype)
    for name, values in fields.items():
        table[name] = values
    return table


def _terms(into: Index, of: Index, source: Any = 0, sign: Any = 1.0) -> Table:
    return _table(records.TERM, len(into), into=into, of=of, source=source, sign=sign)


def _floats(values: Any, *shape: int) -> Table:
    """One type of array throughout, so that the kernel is compiled once."""
    return np.ascontiguousarray(values, float).reshape(shape or np.shape(values))


def _chains(problem: Problem, rank: Index) -> Chains:
    flows, (paths, lanes) = problem.flows, problem.weight.shape
    survival = strung(np.arange(FIRST_PROBE), FIRST_PROBE + rank)
    a, b = np.repeat(np.arange(FIRST_PROBE)[:, None], paths, axis=1)
    a[problem.lost], b[problem.lost] = survival[problem.a], survival[problem.b]
    alive, shares, end = survival[problem.alive], problem.shares, flows.nodes + 1
    fetched, cold, entering = np.zeros(2 * end), np.zeros(2 * end), []
    for event, (nodes, edges, sources, enter, from_memory) in enumerate(flows.events):
        ending = nodes + end * (not event)
        fetched[ending] = cold[nodes] = from_memory[:, 0]
        entering.append(_terms(ending[enter.into], edges[enter.of], sources[enter.of], enter.sign))
    resets = flows.first_wait.sign != 0
    return Chains(
        paths=_table(records.PATH, paths, alive=alive, a=a, b=b, edge=problem.edges.into),
        weight=_floats(problem.weight),
        shares=_terms(
            strung(rank, len(rank) + rank)[shares.into], shares.of, problem.source[shares.of]
        ),
        entering=np.concatenate([*entering[1:], entering[0]], dtype=records.TERM),
        first_wait=_terms(flows.first_wait.into[resets], flows.first_wait.of[resets]),
        fetched=fetched,
        cold=cold,
        entries=flows.entries.astype(np.uint32),
        waiting=_floats(flows.waiting, -1, lanes),
        repeating=_floats(
            0 * flows.waiting if flows.repeating is None else flows.repeating, -1, lanes
        ),
    )


def _ways(law: XeonLaw, order: Index) -> Ways:
    llc, cores, ddio = law.llc, law.cores, next(iter(law.ddio), None)
    lanes = _table(records.LANE, len(llc.sets), sets=llc.sets, least=cores.least, refill=law.refill)
    none = np.zeros((0, len(lanes)))
    if ddio:
        for name in ("spare", "fragility", "ripple", "fuller", "ways"):
            lanes[name] = getattr(ddio, name)
        lanes["whole"], lanes["slots"] = ddio.trials[1, 0], ddio.slots[0, 0]

    def padded(values: Table) -> Table:
        return np.concatenate([np.zeros((len(order) - len(values), values.shape[1])), values])

    return Ways(
        per_s=_floats(llc.per_s[order]),
        age_s=_floats(llc.age_s[order]),
        variance=_floats(padded(cores.variance)),
        only_free=_floats(padded(cores.only_free), -1),
        cyclic=_floats(padded(cores.cyclic), -1),
        bits=_floats(cores.bits),
        ddio_bits=_floats(ddio.bits if ddio else law.taken),
        even=_floats(ddio.even if ddio else none),
        calm=_floats(ddio.calm if ddio else none),
        untouched=_floats(ddio.untouched if ddio else none, -1),
        lanes=lanes,
    )


def _scratch(chains: Chains, law: XeonLaw, edges: int) -> Scratch:
    probes, (masks, ways, _) = len(law.llc.age_s), law.cores.bits.shape
    starts, classes = chains.entries.shape
    ends = probes - len(law.cores.rows) + np.bincount(law.cores.region).cumsum()
    return Scratch(
        by_path=np.zeros((2, len(chains.paths))),
        by_probe=np.zeros((NEW + 1, probes)),
        by_share=np.zeros((4, 2 * probes)),
        survivals=np.zeros(FIRST_PROBE + probes),
        edges=np.zeros(edges),
        by_node=np.zeros((3, len(chains.cold))),
        lap=np.zeros((classes, starts + 1, starts)),
        lost_at_first=np.zeros(classes),
        system=np.zeros((max(starts, masks), max(starts, masks) + 1)),
        ways=_table(records.WAY, ways),
        masks=_table(records.MASK, masks, end=ends),
        bits=np.zeros((masks, ways)),
    )
