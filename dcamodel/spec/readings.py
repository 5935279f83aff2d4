"""The folder of raw readings that `init --iface` takes from a host, and `--save` keeps."""

from pathlib import Path
from typing import Annotated

import msgspec

from dcamodel.base.errors import InputError, check_format_version, located
from dcamodel.base.files import read_text

FORMAT_VERSION = 2  # 1 lacks the fields from `kernel_release` on, and so has one port
MOST_PORTS = 16
_LIMIT_BYTES = 1 << 22

INDEX = "readings.json"
CPU = "lscpu.txt"
SETTINGS, BEFORE, AFTER = "nic-settings.txt", "nic-before.txt", "nic-after.txt"
SOCKETS = "ss.txt"
COUNTER_LOGS = {"perf": "perf.csv", "pcm-pcie": "pcie.csv"}
FILES = (CPU, SETTINGS, BEFORE, AFTER, SOCKETS, *COUNTER_LOGS.values(), INDEX)

Seconds = Annotated[float, msgspec.Meta(ge=1e-6)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Place(msgspec.Struct, frozen=True):
    """Where one CPU is."""

    socket: int
    node: int  # the kernel's NUMA node
    core: int  # the same for the threads of one core, and for no others


class Readings(msgspec.Struct, frozen=True, kw_only=True):
    """What was read from /proc and /sys. The tools' own output lies beside it."""

    format_version: int = FORMAT_VERSION
    interface: str = ""
    seconds: Seconds | None = None  # between the two readings of the NIC's counters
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
    kernel_release: str | None = None
    link: str | None = None  # the device's, such as "16.0GT/s x16"
    softirq_shares: dict[int, Share] = {}  # of each CPU's time, with that in interrupts
    socket_seconds: Seconds | None = None  # between the first listing of `ss` and the last
    more_ports: Annotated[int, msgspec.Meta(ge=0, lt=MOST_PORTS)] = 0  # each in its `port_folder`

    def text(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode() + "\n"


def port_folder(folder: Path, number: int) -> Path:
    """The first port's readings lie beside the host's own, and each other's in a folder."""
    return folder / f"port-{number + 1}" if number else folder


def load_readings(folder: Path) -> Readings:
    if not (path := folder / INDEX).is_file():
        raise InputError(f"{folder}: has no {INDEX}; give a folder that `init --save` wrote")
    text = read_text(path, _LIMIT_BYTES)
    with located(path):
        try:
            table = msgspec.json.decode(text, type=dict[str, object])
            if table.get("format_version") != 1:
                check_format_version(table.get("format_version"), FORMAT_VERSION)
            return msgspec.convert(table, Readings, str_keys=True)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"is damaged: {error}") from None
