"""Which socket each of perf's uncore readings belongs to."""

import re
from collections.abc import Iterable

from dcamodel.traces.counters.notes import LogNotes

_SOCKET = re.compile(r"S(\d{1,4})(?:-|$)")
_READER = re.compile(r"(N|CPU)(\d{1,5})")
_REMEDY = "give --snc, the clusters in a socket, or record with --per-socket"
_THREE_CLUSTERS = 3  # no Xeon server has three or six sockets, so such a count means SNC3


def named_socket(scope: str) -> int | None:
    match = _SOCKET.match(scope)
    return int(match[1]) if match else None


class SocketFinder:
    """One CPU of each socket reads its uncore, or under sub-NUMA clustering one of each node."""

    def __init__(self, notes: LogNotes) -> None:
        self._notes = notes
        self._sockets: dict[str, int] = {}

    def sockets_of(self, scopes: Iterable[str]) -> dict[str, int]:
        if new := set(scopes) - self._sockets.keys():
            every = [*self._sockets, *new]
            readers = {s: int(match[2]) for s in every if (match := _READER.fullmatch(s))}
            self._sockets = {scope: self._plain(scope) for scope in every if scope not in readers}
            self._sockets |= self._of_readers(readers)
        return self._sockets

    def _plain(self, scope: str) -> int:
        if (socket := named_socket(scope)) is None:
            self._notes.sum_of_sockets(" (perf parts them with --per-socket)")
        return socket or 0

    def _of_readers(self, readers: dict[str, int]) -> dict[str, int]:
        """`readers` has the number of each node or CPU."""
        by_cpu, known = any(s.startswith("CPU") for s in readers), self._notes.sockets_by_cpu
        if not readers or (by_cpu and known.keys() >= {*readers.values()}):
            return {scope: known[cpu] for scope, cpu in readers.items()}
        numbers = sorted(readers.values())
        clusters = self._clusters(numbers, by_cpu)
        if not by_cpu:
            return {scope: node // clusters for scope, node in readers.items()}
        rank = {cpu: position for position, cpu in enumerate(numbers)}
        if numbers[-1] == len(numbers) - 1:  # this firmware deals CPUs to the sockets in turn
            sockets = max(1, len(numbers) // clusters)
            return {scope: cpu % sockets for scope, cpu in readers.items()}
        return {scope: rank[cpu] // clusters for scope, cpu in readers.items()}

    def _clusters(self, numbers: list[int], by_cpu: bool) -> int:
        count, given = len(numbers), self._notes.given_snc
        counted = f"the log counts by {'CPU' if by_cpu else 'NUMA node'}, not by socket"
        if given:
            if count % given:
                self._notes.warn(
                    f"{counted}, and its {count} nodes are not whole sockets of {given} "
                    "SNC clusters, so some traffic is missing; record with --per-socket"
                )
            return given
        if count % _THREE_CLUSTERS == 0:
            self._notes.warn(
                f"{counted}; its {count} nodes are taken as sub-NUMA clusters (SNC3) and added "
                f"in threes. If that is wrong, {_REMEDY}"
            )
            return _THREE_CLUSTERS
        if numbers != [0]:
            self._notes.warn(
                f"{counted}; each node is shown as a socket, which is wrong under sub-NUMA "
                f"clustering (SNC). If that is on, {_REMEDY}"
            )
        return 1
