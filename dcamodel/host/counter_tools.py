"""Which programs give live counters on a host, and running them."""

import os
import shutil
import subprocess
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from dcamodel.host import parts
from dcamodel.host.kernel import Host
from dcamodel.host.topology import read_attribute
from dcamodel.spec.errors import InputError
from dcamodel.spec.files import os_errors_named

PATIENCE_S = 10.0
_KEPT_LINES = 12

# MEM_LOAD_RETIRED, asked for by number because an old perf has no names for a new CPU.
_LOAD_UMASKS = {"l2_hit": 0x02, "l2_miss": 0x10, "l3_hit": 0x04, "l3_miss": 0x20}
CORE_EVENTS = (
    "instructions",
    "cycles",
    *(
        f"cpu/event=0xd1,umask={umask:#04x},name=mem_load_retired.{name}/"
        for name, umask in _LOAD_UMASKS.items()
    ),
)
_TOR_EVENTS = tuple(
    f"unc_cha_tor_inserts.io_{outcome}_{opcode}"
    for opcode in ("itom", "itomcachenear")
    for outcome in ("hit", "miss")
)
_CBOX_EVENTS = ("llc_references.pcie_write", "llc_misses.pcie_non_snoop_write")
_MEMORY_EVENTS = (
    ("unc_m_cas_count.rd", "unc_m_cas_count.wr"),
    tuple(f"unc_m_cas_count_sch{channel}.{way}" for channel in (0, 1) for way in ("rd", "wr")),
    ("llc_misses.mem_read", "llc_misses.mem_write"),
)


@dataclass(frozen=True)
class Tools:
    """One `perf stat` for all that it can count, and `pcm-pcie` if it cannot count DDIO."""

    perf_events: tuple[str, ...]
    uses_pcm: bool = False

    def __str__(self) -> str:
        return "perf, with pcm-pcie for DDIO" if self.uses_pcm else "perf"

    def commands(self, interval_s: float) -> list[list[str]]:
        # Every CPU is counted, so that reloading the workloads needs no new stream.
        perf = ["perf", "stat", "-a", "-A", "-x", ";", "-I", str(round(interval_s * 1000))]
        perf += [word for event in self.perf_events for word in ("-e", event)]
        if not self.uses_pcm:
            return [perf]
        if interval_s != round(interval_s):
            raise InputError("interval: must be whole seconds, as pcm-pcie may drop a fraction")
        # Its text is flushed but cut to two digits. Its CSV is exact, but needs stdbuf.
        return [perf, ["stdbuf", "-oL", "pcm-pcie", str(round(interval_s)), "-e", "-csv"]]


def choose_tools(host: Host, *, needs_ddio: bool = True) -> Tools:
    """Raises InputError, with the fix, if the counters cannot be had."""
    if shutil.which("perf") is None:
        raise InputError(
            "perf is not installed; install linux-perf or linux-tools (`pcm` is no substitute, "
            "as it programs the same units as pcm-pcie)"
        )
    known = _perf_event_names()
    memory = next((events for events in _MEMORY_EVENTS if known.issuperset(events)), ())
    events = (*CORE_EVENTS, *memory)
    if not needs_ddio:
        return Tools(events)
    # On Skylake the Broadwell names exist too, but count a port's traffic rather than misses.
    old = host.topology.model in (parts.HASWELL, parts.BROADWELL)
    if known.issuperset(ddio := _CBOX_EVENTS if old else _TOR_EVENTS):
        return Tools((*events, *ddio))
    if shutil.which("pcm-pcie") is None or shutil.which("stdbuf") is None:
        raise InputError(
            "this perf has no events for DDIO hits on this CPU; install Intel PCM, for "
            "pcm-pcie, and coreutils, for stdbuf"
        )
    for path in sorted(host.root.glob("proc/[0-9]*/comm")):
        if (name := read_attribute(path) or "") == "pcm" or name.startswith("pcm-"):
            raise InputError(
                f"{name} is running as process {path.parent.name}; stop it, as PCM's tools "
                "reprogram each other's counters, and reset them all on exit"
            )
    return Tools(events, uses_pcm=True)


def _perf_event_names() -> set[str]:
    try:
        listing = subprocess.run(
            ["perf", "list", "--raw-dump"], capture_output=True, timeout=PATIENCE_S, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"`perf list` failed: {error}") from None
    return set(listing.stdout.decode(errors="replace").lower().split())


class RunningTool:
    """A program whose output is read line by line. perf prints its counts on standard error."""

    def __init__(self, command: Sequence[str]) -> None:
        self.name = command[2] if command[0] == "stdbuf" else command[0]
        self._last_lines: deque[str] = deque(maxlen=_KEPT_LINES)
        with os_errors_named(command[0]):
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | {"LC_ALL": "C"},
                text=True,
                errors="replace",
                start_new_session=True,  # Ctrl-C is ours to act on, in order
            )

    def lines(self) -> Iterator[str]:
        assert self._process.stdout is not None
        with self._process.stdout as output:
            for line in output:
                self._last_lines.append(line)
                yield line

    def last_words(self) -> str:
        return " ".join("".join(self._last_lines).split())[-600:] or "nothing"

    def stop(self) -> None:
        self._process.terminate()  # PCM frees its counters on SIGTERM
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(PATIENCE_S)
        self._process.kill()
        self._process.wait()
