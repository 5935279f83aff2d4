"""Which programs give live counters on a host, running them, and recording what they print."""

import os
import shutil
import subprocess
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from dcamodel.base.errors import InputError
from dcamodel.base.files import os_errors_named
from dcamodel.host import parts
from dcamodel.host.inspect.programs import output_of
from dcamodel.host.inspect.topology import read_attribute, read_number
from dcamodel.host.kernel import Host
from dcamodel.spec.machine.generations import generation_of_cpuid
from dcamodel.spec.readings import COUNTER_LOGS

PATIENCE_S = 10.0
_MODELS_WITHOUT_EVENTS = (0x2D, 0x3E)  # Sandy Bridge and Ivy Bridge
_KEPT_LINES = 12

# Asked for by number, because an old perf has no names for a new CPU. The LLC's events count
# stores and prefetches too; L2's count loads alone. Four fit the counters without multiplexing.
_CORE_CODES = {
    "longest_lat_cache.reference": (0x2E, 0x4F),
    "longest_lat_cache.miss": (0x2E, 0x41),
    "mem_load_retired.l2_hit": (0xD1, 0x02),
    "mem_load_retired.l2_miss": (0xD1, 0x10),
}
_OTHER_CORE_CODES = {parts.SIERRA_FOREST: {"mem_load_retired.l2_miss": (0xD1, 0x80)}}
_TOR_EVENTS = tuple(
    f"unc_cha_tor_inserts.io_{outcome}_{opcode}"
    for opcode in ("itom", "itomcachenear")
    for outcome in ("hit", "miss")
)
# perf's own names for these lack tid_en, without which the kernel drops the filter for devices.
_CBOX_EVENTS = tuple(
    f"uncore_cbox/event=0x35,umask={umask:#x},filter_opc=0x1c8,filter_tid=0x3e,tid_en=1,name={name}/"
    for name, umask in (("itom_total", 0x1), ("itom_miss", 0x3))
)
_CBOX_MODELS = (parts.HASWELL, parts.BROADWELL, parts.BROADWELL_D)
_MEMORY_EVENTS = (
    ("unc_m_cas_count.rd", "unc_m_cas_count.wr"),
    tuple(f"unc_m_cas_count_sch{channel}.{way}" for channel in (0, 1) for way in ("rd", "wr")),
    ("llc_misses.mem_read", "llc_misses.mem_write"),
)
_INTERVAL_S = 1.0
LEAST_SECONDS = 2 * _INTERVAL_S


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
        with suppress(InputError):  # an old perf lacks the flag
            output_of("perf", "stat", "--no-affinity", "-e", "task-clock", "true")
            perf.append("--no-affinity")  # or each reading moves it onto every CPU, preempting it
        perf += [word for event in self.perf_events for word in ("-e", event)]
        if not self.uses_pcm:
            return [perf]
        if interval_s != round(interval_s):
            raise InputError("interval: must be whole seconds, as pcm-pcie may drop a fraction")
        # Its text is flushed but cut to two digits. Its CSV is exact, but needs stdbuf.
        return [perf, ["stdbuf", "-oL", "pcm-pcie", str(round(interval_s)), "-e", "-csv"]]


def core_events(model: int | None) -> list[str]:
    codes = _CORE_CODES | _OTHER_CORE_CODES.get(model or 0, {})
    raw = (
        f"cpu/event={e:#x},umask={umask:#04x},name={name}/" for name, (e, umask) in codes.items()
    )
    return ["instructions", "cycles", *raw]


def choose_tools(host: Host, *, needs_ddio: bool = True) -> Tools:
    """Raises InputError, with the fix, if the counters cannot be had."""
    known = _perf_events()
    events = (*core_events(host.topology.model), *_memory_events(known))
    if not needs_ddio:
        return Tools(events)
    if host.topology.model in _CBOX_MODELS and host.topology.llc_slices:
        return Tools((*events, *_CBOX_EVENTS))
    if known.issuperset(_TOR_EVENTS):
        return Tools((*events, *_TOR_EVENTS))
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


def memory_command(host: Host, interval_s: float) -> list[str]:
    """perf, counting memory traffic alone."""
    if host.topology.is_virtual or not (events := _memory_events(_perf_events())):
        raise InputError("perf has no events for this host's memory controllers")
    return Tools(events).commands(interval_s)[0]


def _perf_events() -> set[str]:
    if shutil.which("perf") is None:
        raise InputError(
            "perf is not installed; install linux-perf or linux-tools (`pcm` is no substitute, "
            "as it programs the same units as pcm-pcie)"
        )
    return set(output_of("perf", "list", "--raw-dump").lower().split())


def _memory_events(known: set[str]) -> tuple[str, ...]:
    return next((events for events in _MEMORY_EVENTS if known.issuperset(events)), ())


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
                # Or PCM would take a monitoring id for each CPU, beside resctrl.
                env=os.environ | {"LC_ALL": "C", "PCM_NO_RDT": "1"},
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


def counter_commands(root: Path) -> list[list[str]]:
    """Raises InputError, with the cause, if this host or this user cannot record."""
    host = Host(root)
    if host.topology.is_virtual:
        raise InputError("a virtual machine has no DDIO or memory counters")
    cpu = host.topology  # reading needs no place on the allow-list
    known = parts.is_intel(cpu) and generation_of_cpuid(cpu.model, cpu.stepping)
    if not known or cpu.model in _MODELS_WITHOUT_EVENTS:
        raise InputError(f"dcamodel knows no DDIO events of {host.topology.model_name}")
    tools, is_root = choose_tools(host), os.geteuid() == 0
    paranoid = read_number(root / "proc/sys/kernel/perf_event_paranoid")
    if not is_root and tools.uses_pcm:
        raise InputError("pcm-pcie needs root")
    if not is_root and paranoid is not None and paranoid > 0:
        raise InputError("they need root, or kernel.perf_event_paranoid at 0 or below")
    return tools.commands(_INTERVAL_S)


@contextmanager
def recording(
    commands: list[list[str]], folder: Path, warn: Callable[[str], None]
) -> Iterator[None]:
    """Each tool writes its log into the folder until the block ends."""
    with ThreadPoolExecutor() as copiers, ExitStack() as running:
        copies = {}
        for command in commands:
            tool = RunningTool(command)
            running.callback(tool.stop)
            copies[tool] = copiers.submit(_copy, tool, folder / COUNTER_LOGS[tool.name])
        yield
        stopped = [tool for tool, copy in copies.items() if copy.done()]
    for copy in copies.values():
        copy.result()
    for tool in stopped:
        warn(f"{tool.name} stopped early, saying: {tool.last_words()}")


def _copy(tool: RunningTool, path: Path) -> None:
    with path.open("w", encoding="utf-8") as log:
        log.writelines(tool.lines())
