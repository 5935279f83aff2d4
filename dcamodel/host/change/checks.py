"""Checking a whole plan against a host, before anything is written."""

from collections.abc import Sequence

from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.masks import format_cpu_list, format_mask, is_contiguous, low_ways, top_ways
from dcamodel.host import bandwidth, ddio, parts, resctrl
from dcamodel.host.change import settings
from dcamodel.host.change.placement import groups_for, placed, reach_of, sockets_of
from dcamodel.host.change.settings import DdioWays, Group, NoGroup, PortDdio, Rings, Setting
from dcamodel.host.inspect import devices
from dcamodel.host.inspect.topology import Cache
from dcamodel.host.kernel import Host
from dcamodel.spec import keys
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS
from dcamodel.spec.plan import Plan, RingPlan, WorkloadPlan, splits_ddio_pair


class Permissions:
    def __init__(
        self, allow_unverified: bool = False, nics: Sequence[str] = (), sockets: Sequence[int] = ()
    ) -> None:
        self.allow_unverified = allow_unverified  # to write registers whose effect is unknown
        self.sockets = tuple(sockets)  # whose DDIO ways to set; by default, the plan's own
        with located("--unprotect"):  # these may lose DDIO along with a port's other devices
            names = [nics] if isinstance(nics, str) else nics
            self.unprotected = tuple(keys.NETWORK["device"].parse(name) for name in names)


class CheckedPlan:
    """A `plan` on this host's CPUs, the `settings` that it means, and `warnings`. Or InputError.

    A plan with workloads also undoes those of our earlier changes, the `originals`, that it
    no longer needs.
    """

    def __init__(
        self, host: Host, plan: Plan, permissions: Permissions, originals: Sequence[Setting] = ()
    ) -> None:
        self._host, self._permissions, self._originals = host, permissions, originals
        self.plan = plan
        self.warnings: list[str] = []
        resized = ring_settings(host, plan.rings)
        default_ways = not plan.workloads and plan.ddio_mask.bit_count() == MIN_DDIO_WAYS
        only_rings = resized and default_ways and not parts.is_xeon(host.topology)  # needs no Xeon
        cache = [] if only_rings else self._cache_settings()
        self.settings = [*cache, *resized]  # rings last, as undoing them costs packets
        self.warnings += interruptions(host, resized)

    def _cache_settings(self) -> list[Setting]:
        llc = parts.require_xeon(self._host.topology)
        _check_geometry(self.plan, llc, self._host.topology.nodes_per_llc)
        for workload in self.plan.workloads:
            with located(f"workload {shown(workload.name)}"):
                _check_mask(workload, llc)
        self.plan, self.warnings = placed(self._host, self.plan)
        if not self.plan.workloads:
            return [*self._ddio_ways()]
        wanted: list[Setting] = [*self._ddio_ways(), *self._ports(), *self._groups(llc)]
        kept = {setting.subject for setting in wanted}
        unmentioned = (old for old in self._originals if old.subject not in kept)
        undone = [old for old in unmentioned if not settings.outlasts_plans(old)]
        return [*undone, *wanted]  # removals first, as they free classes

    def _sockets(self) -> list[int]:
        host, asked, workloads = self._host, set(self._permissions.sockets), self.plan.workloads
        known = host.topology.sockets
        if absent := asked - set(known):
            raise InputError(f"no socket {min(absent)}; this host has {format_cpu_list(known)}")
        near = sockets_of(host, (cpu for each in workloads for cpu in reach_of(host, each)))
        far = (each.device_socket for each in workloads if each.device_socket is not None)
        return sorted(asked or {*near, *far} or known)

    def _ddio_ways(self) -> list[DdioWays]:
        host, plan = self._host, self.plan
        wanted = [DdioWays(socket, plan.ddio_mask) for socket in self._sockets()]
        if plan.workloads or plan.rings:
            # A plan that leaves the register as it is needs neither the opt-in nor the msr module.
            try:
                if all(setting.current(host) == setting for setting in wanted):
                    return wanted
            except InputError as error:
                if plan.ddio_mask.bit_count() != MIN_DDIO_WAYS:
                    raise
                self.warnings.append(f"the DDIO ways are taken to be at their default: {error}")
                return []
        if not self._permissions.allow_unverified:
            ddio.require_verified_part(host)
        ddio.require_no_lockdown(host)
        for setting in wanted:
            ddio.require_writable_msr(host, setting.socket)
        self.warnings += parts.unverified_effect("the DDIO way register", host.topology)
        return wanted

    def _ports(self) -> list[PortDdio]:
        host, warn = self._host, self.warnings.append
        off: set[str] = set()
        for workload in self.plan.workloads:
            if not workload.ddio:
                with located(f"workload {workload.name!r}"):
                    off.update(ports_to_turn_off(host, workload, self.plan, self._permissions))
        if off:
            self.warnings += parts.unverified_effect("a port's DDIO switch", host.topology)
        ours = {old.port for old in self._originals if isinstance(old, PortDdio)}
        on: set[str] = set()  # they need no write, but are watched for drift
        for workload in self.plan.workloads:
            for port in _switchable_ports(host, workload) if workload.ddio else ():
                if port in off:
                    warn(f"{workload.name!r} shares root port {port}, and loses DDIO too")
                elif port in ours:
                    continue
                elif ddio.read_ddio(host, port):
                    on.add(port)
                else:  # whoever did that may rely on it, as RDMA to persistent memory does
                    used = f"root port {port}, which {workload.name!r} uses"
                    warn(f"DDIO was already off at {used}; it stays off")
        return [PortDdio(port, enabled=port in on) for port in sorted(off | on)]

    def _groups(self, llc: Cache) -> list[Group]:
        ours = [old.name for old in self._originals if isinstance(old, NoGroup)]
        groups = groups_for(self._host, self.plan.workloads, low_ways(llc.ways), ours)
        self.warnings += [
            f"the plan lists no CPUs for {group.name}, so it confines nothing until you write "
            'thread ids to its `tasks`; or give `cores` as a CPU list, such as "2-5", or a `cgroup`'
            for group in groups
            if not (group.cpus or group.cgroup)
        ]
        self.warnings += [
            f"{own.name}'s bandwidth_limit is set as {bandwidth.value_for(self._host, own)}%, "
            "which is a guess; `dcamodel run --live` settles it by counters"
            for own in self.plan.workloads
            if own.bandwidth_limit
            and not (own.bandwidth_percent or resctrl.kernel_holds_limits(self._host))
        ]
        return groups


def interruptions(host: Host, wanted: Sequence[Setting]) -> list[str]:
    return [each.interruption for each in wanted if isinstance(each, Rings) and each.writes(host)]


def ring_settings(host: Host, planned: Sequence[RingPlan]) -> list[Rings]:
    wanted: dict[str, Rings] = {}
    for each in planned:
        with located("rings"):
            interface = devices.interface_of(host.root, each.device)
            now, most = settings.read_rings(host, interface)
            setting = Rings(interface, each.rx_ring or now.rx, each.tx_ring or now.tx)
            if setting.rx > most.rx or setting.tx > most.tx:
                raise InputError(f"{interface} takes at most rx {most.rx} and tx {most.tx}")
            if wanted.setdefault(interface, setting) != setting:
                raise InputError(f"{interface} is given twice, with different sizes")
    return list(wanted.values())


def ports_to_turn_off(
    host: Host, workload: WorkloadPlan, plan: Plan, permissions: Permissions
) -> list[str]:
    """The root ports of a workload's device, if DDIO may be turned off at every one."""
    if workload.device is None:
        raise InputError(
            "turning its DDIO off needs its `device`: a PCI address, interface or disk"
        )
    ddio.require_no_lockdown(host)
    unprotected = [*permissions.unprotected]
    protected: dict[str, str] = {}
    for other in plan.workloads:
        if other.device and other.kind == "network" and not other.ddio:
            unprotected.append(other.device)
        elif other.device and other.kind != "storage" and other.ddio:
            protected |= dict.fromkeys(devices.functions_of(host.root, other.device), other.name)
    exempt = {found for name in unprotected for found in devices.functions_of(host.root, name)}
    endpoints = devices.endpoints_by_port(host.root)
    found_ports = _ports_of(host, workload.device)
    for port in found_ports:
        ddio.require_known_port(host, port, permissions.allow_unverified)
        for function in endpoints.get(port, []):
            shared = f"root port {port} is shared with the protected NIC {function}"
            if function in protected:
                raise InputError(f"{shared}, on which {protected[function]!r} keeps DDIO")
            if devices.kind_of(host.root, function) == "NIC" and function not in exempt:
                raise InputError(
                    f"{shared}, which would lose DDIO too; move one device to another slot, "
                    f"or give --unprotect {function}"
                )
        ddio.require_writable_port(host, port)
    return found_ports


def _ports_of(host: Host, device: str) -> list[str]:
    functions = devices.functions_of(host.root, device)
    return sorted({devices.root_port_of(host.root, function) for function in functions})


def _check_geometry(plan: Plan, llc: Cache, nodes_per_llc: int) -> None:
    for_one_node = plan.llc_sets == llc.sets // nodes_per_llc
    for unit, planned, actual in (
        ("ways", plan.llc_ways, llc.ways),
        ("sets", None if for_one_node else plan.llc_sets, llc.sets),
    ):
        if planned not in (None, actual):
            raise InputError(
                f"the plan is for another geometry: an LLC of {planned:,} {unit}, where this "
                f"host's has {actual:,}; plan again from the scenario of `dcamodel init`"
            )
    ways, mask = plan.ddio_mask.bit_count(), format_mask(plan.ddio_mask)
    if ways < MIN_DDIO_WAYS:
        raise InputError(
            f"ddio_mask {mask} has under {MIN_DDIO_WAYS} ways, the fewest that the register is "
            "known to take; zero is no off switch, so set `ddio = false` on a workload instead"
        )
    if ways > llc.ways or plan.ddio_mask != top_ways(ways, llc.ways):
        raise InputError(
            f"ddio_mask {mask} is not the highest ways of this host's {llc.ways}; "
            "the plan is for another geometry"
        )


def _check_mask(workload: WorkloadPlan, llc: Cache) -> None:
    mask = format_mask(workload.cat_mask)
    if not is_contiguous(workload.cat_mask) or workload.cat_mask > low_ways(llc.ways):
        raise InputError(f"cat_mask {mask} is not one run within this host's {llc.ways} ways")
    if splits_ddio_pair(workload.cat_mask, llc.ways):
        raise InputError(
            f"cat_mask {mask} splits the default DDIO pair "
            f"{format_mask(top_ways(MIN_DDIO_WAYS, llc.ways))}; take both ways or neither"
        )


def _switchable_ports(host: Host, workload: WorkloadPlan) -> list[str]:
    """A device's ports, or none if their switch is unknown or cannot be read."""
    try:
        found = _ports_of(host, workload.device) if workload.device else []
        for port in found:
            ddio.require_known_port(host, port, allow_unverified=True)
            ddio.read_control(host, port)
    except InputError:
        return []
    return found
