"""What `dcamodel init` takes from counter logs: the rate, and a check of the draft."""

from collections.abc import Sequence
from pathlib import Path

from dcamodel.base.errors import InputError
from dcamodel.base.units import WIRE_OVERHEAD_BYTES, format_bytes_per_s
from dcamodel.compare.observation import busy_socket, observe
from dcamodel.compare.series import Log, read_log
from dcamodel.compare.validation.api import DEFAULT_TOLERANCE, Comparison, compare
from dcamodel.drafting.entries import Draft, read, scenario_of
from dcamodel.model.results.prediction import predict
from dcamodel.traces.text.streams import Warn


def add_rate(
    drafts: Sequence[Draft], paths: Sequence[Path], interval_s: float | None, warn: Warn
) -> None:
    """The rate at which the drafted workload's device would write what the logs counted."""
    draft = drafts[0]
    if len(drafts) > 1:
        warn("--trace gives no rate, as a log cannot tell several ports apart")
        return
    if draft.workload["rate"].origin != "assumed":
        warn(f"--trace gives no rate, as it came from {draft.workload['rate'].note}")
        return
    flow, snc = draft.network(), scenario_of(drafts).machine.snc
    logs = [read_log(path, interval_s, snc) for path in paths]
    if (socket := _device_socket(draft)) is None:
        socket = busy_socket(logs, warn)
    written, log = max(((_written(log, socket), log) for log in logs), key=lambda pair: pair[0])
    if not written:
        raise InputError(
            f"{', '.join(log.name for log in logs)}: no device writes per second, so no rate; "
            "record pcm-pcie, pcm-iio, or perf's DDIO events with -I"
        )
    for warning in log.notes.warnings:
        warn(f"{log.name}: {warning}")
    if log.notes.interval_assumed:
        warn(f"{log.name}: samples are taken to be 1 s apart; pass --interval if they were not")
    as_drafted = predict(scenario_of([draft._replace(observed={})])).workloads[0]
    scale = written / as_drafted.pcie_write_bytes_per_s
    # In bits, which depend far less than packets do on a size that may be assumed.
    bits_per_s = scale * flow.packets_per_s * 8 * (flow.mean_packet_bytes + WIRE_OVERHEAD_BYTES)
    source = f"{Path(log.name).name}, all devices of socket {socket}"
    source += f" wrote {format_bytes_per_s(written)}"
    draft.workload["rate"] = read(f"{bits_per_s / 1e9:.4g} Gbps", source)


def check(drafts: Sequence[Draft], paths: Sequence[Path], warn: Warn) -> Comparison | None:
    """The draft against the counters recorded with it, if they are of any use."""
    draft, scenario, logs = drafts[0], scenario_of(drafts), list[Log]()
    for path in paths:
        try:
            logs.append(read_log(path, snc=scenario.machine.snc)._replace(name=path.name))
        except InputError as error:
            warn(f"a recorded log is of no use: {str(error).replace(str(path), path.name)}")
    if not logs:
        return None
    try:
        comparison = compare(
            scenario, observe(scenario, logs, _device_socket(draft)), DEFAULT_TOLERANCE
        )
    except InputError as error:
        warn(f"the scenario was not checked: {error}")
        return None
    for warning in comparison.warnings:
        warn(warning)
    return comparison


def _device_socket(draft: Draft) -> int | None:
    return draft.network().device_home if "device_socket" in draft.workload else None


def _written(log: Log, socket: int) -> float:
    only = next(iter(log.sockets.values())) if len(log.sockets) == 1 else None
    series = log.sockets.get(socket, only)
    return (series and series.steady().mean("pcie_write_bytes_per_s")) or 0.0
