"""Recording DDIO and memory counters for a while, with the tools of the live loop."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dcamodel.base.errors import InputError
from dcamodel.host import parts
from dcamodel.host.change.kernel import Host
from dcamodel.host.counters.tools import RunningTool, choose_tools
from dcamodel.host.inspect.topology import read_number
from dcamodel.spec.readings import COUNTER_LOGS

_INTERVAL_S = 1.0
LEAST_SECONDS = 2 * _INTERVAL_S


def counter_commands(root: Path) -> list[list[str]]:
    """Raises InputError, with the cause, if this host or this user cannot record."""
    host = Host(root)
    if host.topology.is_virtual:
        raise InputError("a virtual machine has no DDIO or memory counters")
    if parts.generation(host.topology) is None:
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
