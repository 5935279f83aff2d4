"""A device's PCIe link, and what it can carry once the headers are paid for.

The overheads are those of a well-tuned device, so a real one carries no more.
"""

import re
from typing import NamedTuple

from dcamodel.base.errors import InputError, shown
from dcamodel.spec.workload.pools import Number, larger

# By generation: a lane's transfers a second, and the share of them that its line code leaves.
_LANES = {
    1: (2.5e9, 8 / 10),
    2: (5e9, 8 / 10),
    3: (8e9, 128 / 130),
    4: (16e9, 128 / 130),
    5: (32e9, 128 / 130),
    6: (64e9, 242 / 256),
}
SLOT_LANES, MOST_LANES = 16, 128  # a link of more than one slot stands for several devices
_WIDTHS = (1, 2, 4, 8, *range(SLOT_LANES, MOST_LANES + 1, SLOT_LANES))
_AFTER_FLOW_CONTROL = 0.95  # assumed: acknowledgements and credits take the rest
_PAYLOAD_BYTES, _READ_BYTES = 256, 512  # the most in one packet, and asked for in one request
_REQUEST_HEADER_BYTES, _REPLY_HEADER_BYTES = 24, 20
_COMPLETION_BYTES, _DESCRIPTOR_BYTES = 8, 16  # both in batches, and completions compressed


class Link(NamedTuple):
    generation: int
    lanes: int
    slot_generation: int = max(_LANES)  # a link runs at the older of the two

    def __str__(self) -> str:
        return f"{self.generation}.0 x{self.lanes}"

    @property
    def bytes_per_s(self) -> float:
        """In each direction, headers included."""
        transfers_per_s, coded = _LANES[min(self.generation, self.slot_generation)]
        return self.lanes * transfers_per_s * coded * _AFTER_FLOW_CONTROL / 8

    def buffers_per_s(
        self, sizes: tuple[tuple[Number, float], ...], writes: bool, reads: bool
    ) -> Number:
        """How many buffers of these sizes the device can write to the host, read, or both."""
        to_host = from_host = 0.0
        for size_bytes, chance in sizes:
            packets, requests = -(-size_bytes // _PAYLOAD_BYTES), -(-size_bytes // _READ_BYTES)
            if writes:
                written = size_bytes + packets * _REQUEST_HEADER_BYTES + _COMPLETION_BYTES
                to_host += chance * written
                from_host += chance * _DESCRIPTOR_BYTES
            if reads:
                to_host += chance * requests * _REQUEST_HEADER_BYTES
                replied = size_bytes + packets * _REPLY_HEADER_BYTES + _DESCRIPTOR_BYTES
                from_host += chance * replied
        return self.bytes_per_s / larger(to_host, from_host)


def parse_link(value: object) -> Link:
    """`4.0 x16`, `Gen4 x16`, or a speed and a width as lspci prints them: `16GT/s, Width x16`."""
    text = re.sub(r"pcie?|gen|speed|width|\(\w+\)|[\s,]", "", str(value).lower())
    if found := re.fullmatch(r"(\d{1,2}(?:\.\d)?)(gt/s)?[x\N{MULTIPLICATION SIGN}](\d{1,3})", text):
        for generation, (transfers_per_s, _) in _LANES.items():
            named = transfers_per_s / 1e9 if found[2] else generation
            if float(found[1]) == named and int(found[3]) in _WIDTHS:
                return Link(generation, int(found[3]))
    raise InputError(
        f"expected a link such as '4.0 x16', or '4.0 x32' for two such devices; got {shown(value)}"
    )
