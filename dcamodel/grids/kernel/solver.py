"""The twin of `model.solver`, for an LLC that is not inclusive."""

from dcamodel.grids.kernel import xeon
from dcamodel.grids.kernel.numerics import damped, ratio, solve
from dcamodel.grids.kernel.records import Chains, Scratch, Solutions, Table, Ways
from dcamodel.model.chain.paths import FIRST_PROBE, ZERO
from dcamodel.model.fixed_point import FEW_STUCK, RESTART, TOLERANCE
from dcamodel.sim.kernel.jit import entry_point, inlined


@inlined
def _lap(chains: Chains, edges: Table, flow: Table) -> None:
    """From `chains.fetched` and the flows into a lap's first nodes."""
    for n in range(len(chains.entering)):
        term = chains.entering[n]
        flow[term.into] += term.sign * edges[term.of] * flow[term.source]


@inlined
def _fill(values: Table, source: Table) -> None:
    for n in range(len(values)):
        values[n] = source[n]


@inlined
def _long_run(chains: Chains, scratch: Scratch, lane: int, iteration: int) -> None:
    """The start of a lap, and the lines that are stuck, for classes with several starts."""
    flow, going_on, stuck = scratch.by_node[0], scratch.by_node[1], scratch.by_node[2]
    entries, lap, system, end = chains.entries, scratch.lap, scratch.system, len(flow) // 2
    size, classes = entries.shape
    for first in range(size + 1):
        _fill(flow, chains.fetched)
        for c in range(classes if first < size else 0):
            flow[entries[first, c]] = 1.0
        _lap(chains, scratch.edges, flow)
        for c in range(classes):
            for then in range(size):
                lap[c, first, then] = min(max(flow[end + entries[then, c]], 0.0), 1.0)
    for c in range(classes):
        flow[entries[0, c]] = 1.0
    for n in range(len(chains.first_wait)):
        flow[chains.first_wait[n].into] -= scratch.edges[chains.first_wait[n].of]
    for c in range(classes):
        for row in range(size):
            system[row, size] = row == 0
            for column in range(size):
                system[row, column] = (row == column) + (RESTART - 1) * lap[c, column, row]
        solve(system, size)
        cold, warm, cooling = max(0.0, system[0, size]), 0.0, 0.0
        for row in range(1, size):
            warm += max(0.0, system[row, size])
            cooling += max(0.0, system[row, size]) * lap[c, row, 0]
        node, total = entries[0, c], cold + warm
        lost = flow[node]
        if iteration == 1:
            scratch.lost_at_first[c] = lost
        losers = lost + (scratch.lost_at_first[c] - lost) * chains.waiting[c, lane] ** 2
        least = losers * max(0.0, lap[c, size, 0] - ratio(cooling, warm))
        share = ratio(max(0.0, least - cold / total * lost), 1 - cold / total * lost)
        stuck[node] = chains.repeating[c, lane] * share * min(max(share / FEW_STUCK - 1, 0.0), 1.0)
        for row in range(size):
            going_on[entries[row, c]] = max(0.0, system[row, size]) / total * (1 - stuck[node])


@inlined
def _shares(chains: Chains, scratch: Scratch, lane: int, iteration: int) -> None:
    """From the survivals to the edges, the flows, and the new shares."""
    weight, unevicted, alive = scratch.by_path[0], scratch.by_path[1], scratch.survivals
    edges, going_on, stuck = scratch.edges, scratch.by_node[1], scratch.by_node[2]
    for n in range(len(edges)):
        edges[n] = 0.0
    for n in range(len(chains.paths)):
        path = chains.paths[n]
        unevicted[n] = weight[n] * (alive[path.a] - alive[path.b])
        edges[path.edge] += unevicted[n] * alive[path.alive]
    for n in range(len(stuck)):
        going_on[n], stuck[n] = chains.cold[n], 0.0
    if iteration and len(chains.entries) > 1:
        _long_run(chains, scratch, lane, iteration)
    _lap(chains, edges, going_on)
    new = scratch.by_share[1]
    for n in range(len(new)):
        new[n] = 0.0
    for n in range(len(chains.shares)):
        term = chains.shares[n]
        new[term.into] += (going_on[term.source] + stuck[term.source]) * unevicted[term.of]


@inlined
def _start(chains: Chains, scratch: Scratch, lane: int) -> None:
    for n in range(len(chains.paths)):
        scratch.by_path[0, n] = chains.weight[n, lane]
    for n in range(len(scratch.survivals)):
        scratch.survivals[n] = n != ZERO
    for n in range(scratch.by_share.shape[1]):
        scratch.by_share[0, n], scratch.by_share[2, n], scratch.by_share[3, n] = 0.0, 0.0, 1.0


@entry_point
def solve_lanes(chains: Chains, ways: Ways, scratch: Scratch, out: Solutions, most: int) -> None:
    shares, new = scratch.by_share[0], scratch.by_share[1]
    last, step, alive = scratch.by_share[2], scratch.by_share[3], scratch.survivals[FIRST_PROBE:]
    for lane in range(len(out.residual)):
        _start(chains, scratch, lane)
        xeon.start(ways, scratch, lane)
        residual = 1.0
        for iteration in range(most + 1):
            _shares(chains, scratch, lane, iteration)
            for n in range(len(shares) if residual < TOLERANCE or iteration == most else 0):
                residual = max(residual, abs(new[n] - shares[n]))
            if residual < TOLERANCE or iteration == most:
                break
            for n in range(len(shares)):
                change = new[n] - shares[n]
                step[n] = damped(step[n], change, last[n])
                shares[n], last[n] = shares[n] + step[n] * change, change * (iteration > 0)
            xeon.rates(ways, scratch, shares)
            residual = xeon.core_ways(ways, scratch, lane, alive)
            xeon.ddio_ways(ways, scratch, lane)
            for n in range(len(alive)):
                residual = max(residual, abs(scratch.by_probe[xeon.NEW, n] - alive[n]))
                alive[n] = scratch.by_probe[xeon.NEW, n]
        out.residual[lane], out.iterations[lane] = residual, iteration
        _fill(out.edges[lane], scratch.edges)
        _fill(out.going_on[lane], scratch.by_node[1])
        _fill(out.stuck[lane], scratch.by_node[2])
        _fill(out.stays[lane], shares)
        _fill(out.alive[lane], alive)
