"""The folder of raw readings that `init --iface` takes from a host, and `--save` keeps."""

from pathlib import Path

import msgspec

from dcamodel.base.errors import InputError, check_format_version, located
from dcamodel.base.files import read_text

FORMAT_VERSION = 1
_LIMIT_BYTES = 1 << 22

INDEX = "readings.json"
CPU = "lscpu.txt"
SETTINGS, BEFORE, AFTER = "nic-settings.txt", "nic-before.txt", "nic-after.txt"
SOCKETS = "ss.txt"
COUNTER_LOGS = {"perf": "perf.csv", "pcm-pcie": "pcie.csv"}
FILES = (CPU, SETTINGS, BEFORE, AFTER, SOCKETS, *COUNTER_LOGS.values(), INDEX)


class Place(msgspec.Struct, frozen=True):
    """Where one CPU is."""

    socket: int
    node: int  # the kernel's NUMA node
    core: int  # the same for the threads of one core, and for no others


class Readings(msgspec.Struct, frozen=True, kw_only=True):
    """What was read from /proc and /sys. The tools' own output lies beside it."""

    format_version: int = FORMAT_VERSION
    interface: str = ""
    seconds: float | None = None  # between the two readings of the NIC's counters
    cpu_source: str = "lscpu"
    stack: str | None = None
    driver: str | None = None  # a module's name, or a PCI vendor:device
    mtu_bytes: int | None = None
    device: str | None = None
    device_node: int | None = None
    queue_cpus: dict[int, int] = {}  # the CPU that each RX queue interrupts
    polling_cpus: tuple[int, ...] = ()
    places: dict[int, Place] = {}
    warnings: tuple[str, ...] = ()

    def text(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode() + "\n"


def load_readings(folder: Path) -> Readings:
    if not (path := folder / INDEX).is_file():
        raise InputError(f"{folder}: has no {INDEX}; give a folder that `init --save` wrote")
    text = read_text(path, _LIMIT_BYTES)
    with located(path):
        try:
            table = msgspec.json.decode(text, type=dict[str, object])
            check_format_version(table.get("format_version"), FORMAT_VERSION)
            readings = msgspec.convert(table, Readings, str_keys=True)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"is damaged: {error}") from None
        if readings.seconds is not None and readings.seconds < 1e-6:
            raise InputError("seconds: must be above 0")
    return readings
