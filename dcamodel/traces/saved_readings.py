"""The loads that a folder of `init --save` shows, and the measurement that they amount to."""

from dataclasses import replace
from pathlib import Path

from dcamodel.base.errors import InputError
from dcamodel.spec import readings
from dcamodel.spec.observed import Measured, parse_measurement
from dcamodel.spec.readings import Readings, load_readings
from dcamodel.traces.nic.load import Load, joined, load_of
from dcamodel.traces.nic.ports import NicOutputs
from dcamodel.traces.sockets import Sockets, read_sockets
from dcamodel.traces.text.streams import Warn, about, ignore, open_lines


def read_ports(
    folder: Path, driver: str | None = None, warn: Warn = ignore
) -> list[tuple[Load, Readings]]:
    """Each watched port's load, with what the host said of that port."""
    ports = []
    count = 1 + load_readings(folder).more_ports
    for own in (readings.port_folder(folder, number) for number in range(count)):
        host, outputs = load_readings(own), NicOutputs()
        for path in (own / name for name in (readings.SETTINGS, readings.BEFORE, readings.AFTER)):
            if path.exists():
                with open_lines(path, about(path, warn)) as lines:
                    outputs.read(lines, may_be_empty=True)
        port_warn = about(host.interface, warn) if count > 1 else warn
        for warning in host.warnings:
            port_warn(warning)
        report = outputs.report(None, driver or host.driver, host.mtu_bytes)
        load = load_of(report, host.seconds, port_warn, may_be_idle=True)
        name, polling = host.interface or load.name, host.polling_cpus or load.polling_cpus
        load = replace(load, name=name, queue_cpus=host.queue_cpus, polling_cpus=polling)
        shares = {} if report.traffic.xdp_fate == "socket" else host.softirq_shares
        if own_shares := [shares[cpu] for cpu in load.cpus or shares if cpu in shares]:
            load = replace(
                load, busy=max(own_shares), busy_source="time in interrupts and softirqs"
            )
        ports.append((load, host))
    return ports


def with_socket_drops(
    load: Load, sockets: Sockets, seconds: float | None, share: float = 1.0
) -> Load:
    """Add the datagrams that the NIC delivered and full UDP sockets then lost: its `share`."""
    lost = sockets.udp_drops if sockets.listings > 1 else 0
    if load.sends or not (lost and seconds and load.packets_per_s):
        return load
    by_nic = load.drop_rate or 0.0
    by_sockets = min(share * lost / seconds / load.packets_per_s, 1 - by_nic)
    # A reader that falls behind does so outside the softirq, whose time then says nothing.
    busy = None if by_sockets > by_nic else load.busy
    return replace(load, drop_rate=by_nic + by_sockets, busy=busy)


def read_measurement(folder: Path, warn: Warn = ignore) -> Measured:
    """The offered rate, the loss and how busy the cores were, over all the folder's ports."""
    ports = read_ports(folder, warn=warn)
    moving = [load for load, _ in ports if load.packets_per_s]
    if not moving:
        raise InputError(f"{folder}: no packet was counted while it was watched")
    load = joined([each for each in moving if not each.sends] or moving)
    if (path := folder / readings.SOCKETS).exists():
        with open_lines(path, about(path, warn)) as lines:
            load = with_socket_drops(load, read_sockets(lines), ports[0][1].socket_seconds)
    figures = {"rate": f"{load.packets_per_s} pps", "drop_rate": load.drop_rate, "busy": load.busy}
    return parse_measurement(figures)
