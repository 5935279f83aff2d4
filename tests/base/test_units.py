import contextlib
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcamodel import InputError
from dcamodel.base import units
from dcamodel.base.masks import format_cpu_list, is_contiguous, parse_cpu_list, parse_mask
from dcamodel.base.units import NetworkRate


def parse_size(value):
    return units.parse_bytes(value, 0, 2**44)


PARSERS = [
    parse_size,
    units.parse_bytes_per_s,
    units.parse_fraction,
    units.parse_network_rate,
    units.parse_number,
    units.parse_seconds,
    parse_mask,
]


@pytest.mark.parametrize(
    "text",
    [
        *("100G", "100 Gbps", "100gbps", "100 GBPS", "100Gb/s", "100 Gbit/s", "100GbE"),
        *("12.5 GB/s", "1e11 bps", "100,000.0 Mbps", " 100\N{NO-BREAK SPACE}Gbps "),
    ],
)
def test_a_hundred_gigabits(text):
    assert units.parse_network_rate(text) == NetworkRate(100e9, "bps")


@pytest.mark.parametrize("text", ["8.2Mpps", "8,2 Mpps", "8200 kpps", "8.2 MPPS", "8.2 Mpkt/s"])
def test_packet_rates(text):
    assert units.parse_network_rate(text).packets_per_s(1500) == pytest.approx(8.2e6)


def test_bits_are_wire_bits():
    assert units.parse_network_rate("10G").packets_per_s(60) == pytest.approx(14_880_952, abs=1)


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        (units.parse_bytes_per_s, "1.5 GiB/s", 1.5 * 2**30),
        (units.parse_bytes_per_s, "1gb/s", 1e9),
        (units.parse_bytes_per_s, "8 Gbps", 1e9),
        (units.parse_bytes_per_s, "1 Gb/s", 1e9 / 8),
        (units.parse_bytes_per_s, "500 MBps", 5e8),
        (parse_size, "2 MiB", 2**21),
        (parse_size, "2MB", 2e6),
        (parse_size, "9k", 9216),
        (parse_size, "1,500 bytes", 1500),
        (units.parse_seconds, "250 µs", 250e-6),
        (units.parse_seconds, "1ms", 1e-3),
        (units.parse_fraction, "0.1 %", 0.001),
        (parse_mask, "0x1FC", 0x1FC),
        (parse_mask, "600", 0x600),
    ],
)
def test_values(parse, text, expected):
    assert parse(text) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("parse", "value", "cause"),
    [
        (units.parse_network_rate, 100, "needs a unit"),
        (units.parse_network_rate, "1,500 Mbps", "ambiguous"),
        (units.parse_network_rate, "0 Gbps", "at least 1"),
        (units.parse_network_rate, "100 GHz", "expected a rate"),
        (units.parse_bytes_per_s, "1 Mpps", "expected bytes"),
        (units.parse_number, math.nan, "finite"),
        (units.parse_number, "-4", "negative"),
        (units.parse_number, True, "expected a value"),
        (units.parse_seconds, 5, "with a unit"),
        (units.parse_fraction, 40, "fraction"),
        (parse_size, 1500.5, "whole"),
        (parse_mask, "0x505", "unbroken"),
        (parse_cpu_list, "5-2", "rising"),
        (parse_cpu_list, "1-3,2", "twice"),
    ],
)
def test_refusals(parse, value, cause):
    with pytest.raises(InputError, match=cause):
        parse(value)


@pytest.mark.parametrize("parse", PARSERS)
@given(st.text("0123456789.,_-+eE kMGiBbps/%µx", max_size=12) | st.floats() | st.integers())
def test_anything_gives_a_finite_value_or_an_input_error(parse, value):
    with contextlib.suppress(InputError):
        parsed = parse(value)
        assert 0 <= getattr(parsed, "value", parsed) < math.inf


@given(st.floats(1000, 1e14))
def test_a_printed_rate_reads_back(bytes_per_s):
    text = units.format_bytes_per_s(bytes_per_s)
    assert units.parse_bytes_per_s(text) == pytest.approx(bytes_per_s, rel=0.005)


@given(st.sets(st.integers(0, 200), min_size=1))
def test_a_printed_cpu_list_reads_back(cpus):
    assert parse_cpu_list(format_cpu_list(cpus)) == tuple(sorted(cpus))


@given(st.integers(1, 2**12))
def test_a_mask_is_contiguous_if_no_zero_lies_between_its_ones(mask):
    assert is_contiguous(mask) == ("0" not in f"{mask:b}".rstrip("0"))
