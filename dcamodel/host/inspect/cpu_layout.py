"""A host's CPU in `lscpu`'s words, and where each of its threads lies."""

from contextlib import suppress
from pathlib import Path

from dcamodel.base.errors import InputError
from dcamodel.base.masks import parse_cpu_list
from dcamodel.host.inspect.programs import output_of
from dcamodel.host.inspect.topology import CPU_FOLDER, Topology, read_attribute, read_topology
from dcamodel.spec.readings import Place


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
