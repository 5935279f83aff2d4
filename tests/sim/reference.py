"""A naive cache hierarchy: lists searched way by way, and one `if` for each rule.

It shares no code with the simulator, and is written from the papers' tables, not from ours.
"""

from dataclasses import dataclass


class SplitMix:
    def __init__(self, state):
        self.state = int(state)

    def uniform(self):
        self.state = bits = (self.state + 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return ((bits ^ bits >> 31) >> 11) / 2**53


class Level:
    def __init__(self, sets, ways, policy, random_state):
        self.policy, self.random = policy, SplitMix(random_state)
        self.ways = [[None] * ways for _ in range(sets)]
        self.oldest_first = [[] for _ in range(sets)]
        self.age = {}  # RRIP's and QLRU's: 3 is the next to go
        self.lru_misses_ahead = 0

    def way_of(self, index, line):
        return self.ways[index].index(line) if line in self.ways[index] else None

    def remove(self, index, line):
        if line in self.ways[index]:
            self.ways[index][self.way_of(index, line)] = None
            self.oldest_first[index].remove(line)

    def touch(self, index, line):
        self.oldest_first[index].remove(line)
        self.oldest_first[index].append(line)
        self.age[line] = 1 if self.policy == "qlru" and self.age[line] >= 2 else 0

    def insert(self, index, line, allowed):
        way = self._victim_way(index, allowed)
        victim = self.ways[index][way]
        if victim is not None:
            self.remove(index, victim)
        self.ways[index][way] = line
        as_oldest = self._bimodal(index) and self.random.uniform() >= 1 / 32
        self.oldest_first[index].insert(0 if as_oldest else len(self.ways[index]), line)
        self.age[line] = 1 if self.policy == "qlru" else 2
        return victim

    def missed(self, index):
        self.lru_misses_ahead += {0: 1, 1: -1}.get(index, 0)  # in a small cache, these two lead

    def _bimodal(self, index):
        if self.policy == "duel":
            return {0: False, 1: True}.get(index, self.lru_misses_ahead > 0)
        return self.policy == "bip"

    def _victim_way(self, index, allowed):
        held = self.ways[index]
        for way in allowed:
            if held[way] is None:
                return way
        if self.policy == "random":
            return allowed[int(self.random.uniform() * len(allowed))]
        if self.policy not in ("rrip", "qlru"):
            return min(allowed, key=lambda way: self.oldest_first[index].index(held[way]))
        while all(self.age[held[way]] < 3 for way in allowed):
            for way in allowed:
                self.age[held[way]] += 1
        return next(way for way in allowed if self.age[held[way]] == 3)


@dataclass(eq=False)
class Line:
    workload: int
    is_io: bool
    l2_set: int
    llc_set: int
    dirty: bool = False
    awaited: bool = False
    in_shared: bool = False


def ways_in(mask):
    return [way for way in range(mask.bit_length()) if mask >> way & 1]


class Hierarchy:
    """Each access returns whether it hit. `scenario` may be replaced at any time."""

    def __init__(self, scenario, l2, llc):
        self.scenario, self.l2, self.llc = scenario, l2, llc
        self.reads = self.writes = self.premature = 0

    def places(self, line):
        return self.l2.way_of(line.l2_set, line), self.llc.way_of(line.llc_set, line)

    def device_write(self, line, partial):
        machine, (l2_way, llc_way) = self.scenario.machine, self.places(line)
        ddio = machine.ddio_ways and self.scenario.workloads[line.workload].ddio
        hit = bool(ddio) and (l2_way, llc_way) != (None, None)
        if not hit:
            self.llc.missed(line.llc_set)
            self.reads += partial
        self.l2.remove(line.l2_set, line)
        if not ddio:
            self.llc.remove(line.llc_set, line)
            self.writes += 1
        elif llc_way is None:
            self._allocate(line, machine.ddio_mask)
        else:
            self.llc.touch(line.llc_set, line)
        line.dirty, line.awaited = bool(ddio), True
        return hit

    def device_read(self, line):
        l2_way, llc_way = self.places(line)
        line.awaited = False
        if (l2_way, llc_way) == (None, None):
            self._miss(line)
            return False
        if self.scenario.machine.inclusive:
            self.l2.remove(line.l2_set, line)
        elif llc_way is None and line.dirty:
            self.l2.remove(line.l2_set, line)
            self._allocate(line, self._shared_mask(line), shared=True)
        return True

    def cpu(self, line, write):
        machine, (l2_way, llc_way) = self.scenario.machine, self.places(line)
        line.dirty |= write
        if l2_way is not None:
            self.l2.touch(line.l2_set, line)
            if write and not machine.inclusive:
                self.llc.remove(line.llc_set, line)
            elif llc_way is not None and not machine.inclusive:
                self.llc.touch(line.llc_set, line)
            return True
        if llc_way is None:
            self._miss(line)
            if machine.inclusive:
                self._allocate(line, self._cat_mask(line))
        elif machine.inclusive:
            self.llc.touch(line.llc_set, line)
        elif write or not (line.is_io and line.dirty) or machine.cpu_read_moves_to == "l2":
            self.llc.remove(line.llc_set, line)
        elif line.in_shared or llc_way in ways_in(self._shared_mask(line)):
            line.in_shared = True
            self.llc.touch(line.llc_set, line)
        else:
            self.llc.remove(line.llc_set, line)
            self._allocate(line, self._shared_mask(line), shared=True)
        victim = self.l2.insert(line.l2_set, line, list(range(machine.l2_ways)))
        if victim is not None and self.llc.way_of(victim.llc_set, victim) is None:
            self._allocate(victim, self._cat_mask(victim))
        return llc_way is not None

    def release(self, line, sweep):
        line.awaited = False
        if sweep:
            self.l2.remove(line.l2_set, line)
            self.llc.remove(line.llc_set, line)
            line.dirty = False

    def _miss(self, line):
        self.reads += 1
        self.llc.missed(line.llc_set)

    def _allocate(self, line, mask, shared=False):
        line.in_shared = shared
        victim = self.llc.insert(line.llc_set, line, ways_in(mask))
        if victim is None:
            return
        if self.scenario.machine.inclusive:
            self.l2.remove(victim.l2_set, victim)
        self.writes += victim.dirty
        self.premature += victim.dirty and victim.awaited
        victim.dirty = False

    def _cat_mask(self, line):
        return self.scenario.cat_mask(self.scenario.workloads[line.workload])

    def _shared_mask(self, line):
        return self.scenario.machine.shared_mask or self._cat_mask(line)
