"""The CPU, its caches and where its threads lie. Reading them needs no privileges."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dcamodel.base.errors import InputError
from dcamodel.base.files import os_errors_named
from dcamodel.base.masks import parse_cpu_list
from dcamodel.host.inspect.programs import output_of
from dcamodel.spec.readings import Place

CPU_FOLDER = "sys/devices/system/cpu"


@dataclass(frozen=True)
class Cache:
    sets: int  # of an LLC, all slices together
    ways: int


@dataclass(frozen=True, kw_only=True)
class Topology:
    """A host's online CPUs. What the kernel does not report is None."""

    model_name: str
    vendor: str
    family: int | None
    model: int | None
    stepping: int | None
    is_virtual: bool
    sockets: Mapping[int, tuple[int, ...]]  # socket number to CPUs
    llc_domains: Mapping[int, tuple[int, ...]]  # cache id, as resctrl counts, to CPUs
    cores_per_socket: int | None
    l2: Cache | None
    llc: Cache | None
    llc_slices: int | None
    nodes_per_llc: int  # above 1 under sub-NUMA clustering

    @property
    def cpus(self) -> frozenset[int]:
        return frozenset(cpu for cpus in self.sockets.values() for cpu in cpus)


def read_topology(root: Path) -> Topology:
    """Describe the host whose `/` is `root`. Raises InputError if it has no usable cpuinfo."""
    processors = _read_cpuinfo(root / "proc/cpuinfo")
    sockets, domains = defaultdict(list), defaultdict(list)
    for cpu, fields in processors.items():
        folder = root / CPU_FOLDER / f"cpu{cpu}"
        socket = read_number(folder / "topology/physical_package_id")
        if socket is None:
            socket = _number(fields.get("physical id")) or 0
        sockets[socket].append(cpu)
        if llc_folder := _cache_folder(folder, level=3):
            cache_id = read_number(llc_folder / "id")
            domains[socket if cache_id is None else cache_id].append(cpu)
    first_cpu, first = next(iter(processors.items()))
    first_folder = root / CPU_FOLDER / f"cpu{first_cpu}"
    devices = root / "sys/devices"
    slices = [*devices.glob("uncore_cha_*")] or [*devices.glob("uncore_cbox_*")]
    nodes = [path for path in devices.glob("system/node/node*/cpulist") if read_attribute(path)]
    return Topology(
        model_name=first.get("model name", "unknown CPU"),
        vendor=first.get("vendor_id", "unknown"),
        family=_number(first.get("cpu family")),
        model=_number(first.get("model")),
        stepping=_number(first.get("stepping")),
        is_virtual="hypervisor" in first.get("flags", "").split(),
        sockets={socket: tuple(cpus) for socket, cpus in sorted(sockets.items())},
        llc_domains={domain: tuple(cpus) for domain, cpus in sorted(domains.items())},
        cores_per_socket=_number(first.get("cpu cores")),
        l2=_read_cache(first_folder, level=2),
        llc=_read_cache(first_folder, level=3),
        llc_slices=len(slices) or None,
        nodes_per_llc=max(1, len(nodes) // len(domains or sockets)),
    )


def read_attribute(path: Path) -> str | None:
    """A one-value kernel file, or None where this kernel or this user cannot read it."""
    try:
        return path.read_text("utf-8", errors="replace").strip()
    except OSError:
        return None


def read_number(path: Path, base: int = 10) -> int | None:
    return _number(read_attribute(path), base)


def _number(text: str | None, base: int = 10) -> int | None:
    try:
        return int(text or "", base)
    except ValueError:
        return None


def _read_cpuinfo(path: Path) -> dict[int, dict[str, str]]:
    with os_errors_named(path):
        text = path.read_text("utf-8", errors="replace")
    processors: dict[int, dict[str, str]] = {}
    fields: dict[str, str] = {}
    for line in text.splitlines():
        key, _, value = (part.strip() for part in line.partition(":"))
        if key == "processor" and (cpu := _number(value)) is not None:
            fields = processors[cpu] = {}
        fields[key] = value
    if not processors:
        raise InputError(f"{path}: lists no processor")
    return dict(sorted(processors.items()))


def _cache_folder(cpu_folder: Path, level: int) -> Path | None:
    folders = sorted(cpu_folder.glob("cache/index*"))
    return next((folder for folder in folders if read_number(folder / "level") == level), None)


def _read_cache(cpu_folder: Path, level: int) -> Cache | None:
    folder = _cache_folder(cpu_folder, level)
    if folder is None:
        return None
    sets = read_number(folder / "number_of_sets")
    ways = read_number(folder / "ways_of_associativity")
    return Cache(sets, ways) if sets and ways else None


def listed_cpus(path: Path) -> tuple[int, ...]:
    """The CPUs in a kernel file such as `cpulist`, or none if it cannot be read."""
    try:
        return parse_cpu_list(read_attribute(path) or "")
    except InputError:
        return ()


def read_places(root: Path, topology: Topology) -> dict[int, Place]:
    nodes = {
        cpu: int(path.parent.name.removeprefix("node"))
        for path in root.glob("sys/devices/system/node/node[0-9]*/cpulist")
        for cpu in listed_cpus(path)
    }
    places = {}
    for socket, cpus in topology.sockets.items():
        for cpu in cpus:
            threads = listed_cpus(root / CPU_FOLDER / f"cpu{cpu}/topology/thread_siblings_list")
            places[cpu] = Place(socket, nodes.get(cpu, socket), min(threads, default=cpu))
    return dict(sorted(places.items()))


def describe_cpu(root: Path | None) -> tuple[str, str]:
    """The text and its source: `lscpu` itself, unless it is missing or a root stands in for /."""
    if root is None:
        with suppress(InputError):
            text = output_of("lscpu")
            with suppress(InputError):  # before util-linux 2.34
                text += output_of("lscpu", "-C")
            return text, "lscpu"
    return _from_sysfs(root or Path("/")), "sysfs"


def _from_sysfs(root: Path) -> str:
    host = read_topology(root)
    places = read_places(root, host).values()
    fields = {
        "Vendor ID": host.vendor,
        "Model name": host.model_name,
        "CPU family": host.family,
        "Model": host.model,
        "Stepping": host.stepping,
        "Thread(s) per core": round(len(places) / len({place.core for place in places})),
        "Core(s) per socket": host.cores_per_socket,
        "Socket(s)": len(host.sockets),
        "NUMA node(s)": len({place.node for place in places}),
        "Hypervisor vendor": "unknown" if host.is_virtual else None,
    }
    lines = [f"{name}: {value}" for name, value in fields.items() if value is not None]
    caches = {"L2": host.l2, "L3": host.llc}
    rows = [f"{name} {cache.ways} {cache.sets}" for name, cache in caches.items() if cache]
    return "\n".join([*lines, "NAME WAYS SETS", *rows, ""])
