"""What a host shows about one network workload: its loss, throughput, latency and load."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from dcamodel.base.record import Record
from dcamodel.base.units import NetworkRate, format_packets_per_s, format_seconds

if TYPE_CHECKING:
    from dcamodel.spec.scenario import Scenario
    from dcamodel.spec.workload.kinds import Network

NO_LOSS = 1e-5  # a host that loses a smaller share of its packets is healthy
_SLACK = 1.05  # rates are rounded, and are rarely read in the same second


class Measured(Record, kw_only=True):
    """One look at a host. None is a figure that was not read."""

    drop_rate: float | None = None  # of the offered rate
    throughput: NetworkRate | None = None  # carried flat out
    loss_free: NetworkRate | None = None  # as an RFC 2544 search finds it
    latency_s: float | None = None  # the mean, end to end
    p99_s: float | None = None
    busy: float | None = None  # the busiest core's share of time spent on packets
    peak_rx: float | None = None  # in one ring
    rate: NetworkRate | None = None  # offered
    memory_bytes_per_s: float | None = None

    def to_dict(self) -> dict[str, Any]:
        from dcamodel.spec import keys

        return keys.dump_table(self, keys.MEASURED)


class Observed(Measured, kw_only=True):
    """`[workload.observed]`. It keeps the settings that it was seen under, whatever changes later.

    So what the figures imply carries over to other settings, and the figures themselves do not.
    """

    under: "Scenario | None" = None  # the first scenario that holds it fills this in


def parse_measurement(table: object) -> Measured:
    """From the keys of `[workload.observed]`, and perhaps `rate` and `memory_bytes_per_s`."""
    from dcamodel.spec import keys

    if isinstance(table, Mapping):  # a script writes null for what it did not measure
        table = {key: value for key, value in table.items() if value is not None}
    return Measured(**keys.parse_table(table, keys.MEASURED))


def contradictions(flow: "Network", seen: Measured) -> Iterator[str]:
    """The figures that cannot all be true of this workload."""
    offered, drops = flow.packets_per_s, seen.drop_rate
    most, loss_free = (
        rate and rate.packets_per_s(flow.mean_packet_bytes)
        for rate in (seen.throughput, seen.loss_free)
    )
    rate = f"the rate of {flow.rate}"
    if most and most > _SLACK * offered:
        yield f"throughput of {seen.throughput} is above {rate}; set rate to what was offered"
    if most and loss_free and loss_free > _SLACK * most:
        yield f"loss_free of {seen.loss_free} is above the throughput of {seen.throughput}"
    if drops is not None and loss_free:
        if drops >= NO_LOSS and loss_free > offered:
            yield f"drop_rate of {drops:g} at {rate} contradicts a loss_free of {seen.loss_free}"
        if not drops and _SLACK * loss_free < offered:
            yield f"drop_rate of 0 at {rate} contradicts a loss_free of {seen.loss_free}"
    # A TCP sender slows down, so it is offered less than `rate` and need lose nothing.
    passed = None if drops is None or (most and flow.is_tcp) else offered * (1 - drops)
    if passed and most and passed > _SLACK * most:
        yield (
            f"drop_rate of {drops:g} at {rate} leaves {format_packets_per_s(passed)}"
            f", which is more than the throughput of {seen.throughput}"
        )
    # Only a few very long waits lift a mean above the 99th percentile, and those overflow a ring.
    if seen.latency_s and seen.p99_s and not drops and _SLACK * seen.p99_s < seen.latency_s:
        p99, mean = map(format_seconds, (seen.p99_s, seen.latency_s))
        yield f"p99 of {p99} is below the mean latency of {mean}"
    if flow.pcie and flow.rx_ring:  # by its writes alone, as `mode` is often a guess
        link_per_s = flow.pcie.buffers_per_s(flow.packet_sizes, writes=True, reads=False)
        for name, carried in ("drop_rate", passed), ("throughput", most), ("loss_free", loss_free):
            if carried and carried > _SLACK * link_per_s:
                yield (
                    f"{name} says that {format_packets_per_s(carried)} got through, but a pcie of "
                    f"{flow.pcie} carries at most {format_packets_per_s(link_per_s)} on this CPU"
                )
    if flow.rx_ring and (seen.peak_rx or 0) > flow.rx_ring:
        yield f"peak_rx of {seen.peak_rx:g} is more than the rx_ring of {flow.rx_ring} holds"
