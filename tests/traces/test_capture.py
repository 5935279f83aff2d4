import gzip
import shutil
import struct
import subprocess
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dcamodel
from dcamodel import InputError
from dcamodel.traces.capture import read_packet_sizes
from validation.constructed_logs import pcap, pcapng, pcapng_block

LENGTHS = [60, 1514, 61, 1514, 9000, 42]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("captures") / "rx.pcap"

    def save(chunks):
        path.write_bytes(b"".join(chunks))
        return path

    return save


def mixed_sections():
    """Both byte orders in one file, with the simple and the obsolete packet block, and names."""
    yield from pcapng(LENGTHS, "<")
    yield pcapng_block(4, bytes(4))
    yield from pcapng([100], ">")
    yield pcapng_block(3, struct.pack(">I", 700) + bytes(64), ">")
    yield pcapng_block(2, struct.pack(">5I", 0, 0, 0, 20, 800) + bytes(20), ">")


@pytest.mark.parametrize("build", [pcap, pcapng])
@pytest.mark.parametrize("order", "<>")
def test_lengths_are_those_on_the_wire(saved, build, order):
    assert read_packet_sizes(saved(build(LENGTHS, order))) == Counter(LENGTHS)


def test_nanosecond_and_gzipped_files(saved):
    packed = gzip.compress(b"".join(pcap(LENGTHS, magic=0xA1B23C4D)))
    assert read_packet_sizes(saved([packed])) == Counter(LENGTHS)


def test_every_kind_of_packet_block(saved):
    assert read_packet_sizes(saved(mixed_sections())) == Counter([*LENGTHS, 100, 700, 800])


@pytest.mark.parametrize("build", [pcap, pcapng])
def test_records_that_straddle_the_buffer(saved, build):
    lengths = [1000 + index % 500 for index in range(3000)]
    assert read_packet_sizes(saved(build(lengths, snapshot_bytes=65535))) == Counter(lengths)


def test_a_block_larger_than_the_buffer(saved):
    *start, last = pcapng([60, 1500])
    assert read_packet_sizes(saved([*start, pcapng_block(4, bytes(900_000)), last])) == {
        60: 1,
        1500: 1,
    }


@pytest.mark.parametrize("build", [pcap, pcapng])
def test_a_truncated_capture_gives_its_whole_packets(saved, build):
    chunks = list(build(LENGTHS))
    for kept in range(1, len(chunks[-1])):
        warnings = []
        sizes = read_packet_sizes(saved([*chunks[:-1], chunks[-1][:kept]]), warnings.append)
        assert sizes == Counter(LENGTHS[:-1])
        assert "truncated" in warnings[0]


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
@pytest.mark.parametrize("chunks", [list(mixed_sections()), list(pcap(LENGTHS, ">"))])
def test_lengths_agree_with_tshark(saved, chunks):
    path = saved(chunks)
    command = ["tshark", "-n", "-r", path, "-T", "fields", "-e", "frame.len"]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert read_packet_sizes(path) == Counter(map(int, listed.split()))


@pytest.mark.parametrize(
    ("chunks", "cause"),
    [
        ([], "is empty"),
        ([b"size,count\n64,1\n"], "not a pcap"),
        (list(pcap([])), "no complete packet"),
        ([*pcap([60]), struct.pack("<4I", 0, 0, 2**31, 60)], "byte 100: .* above the limit"),
        ([*pcapng([60]), struct.pack("<3I", 6, 2**31, 0)], "above the limit"),
        ([*pcapng([60]), struct.pack("<3I", 6, 0, 0)], "cannot be 0 bytes"),
        (list(pcap([70_000])), "gro off"),
    ],
)
def test_refusals_name_the_file_and_the_cause(saved, chunks, cause):
    with pytest.raises(InputError, match=f"rx.pcap: .*{cause}"):
        read_packet_sizes(saved(chunks))


@given(st.sampled_from([pcap, pcapng]), st.integers(0, 500), st.binary(min_size=1, max_size=8))
def test_damaged_captures_are_refused_or_give_sane_sizes(saved, build, position, junk):
    data = b"".join(build(LENGTHS))
    try:
        sizes = read_packet_sizes(saved([data[:position], junk, data[position + len(junk) :]]))
    except InputError:
        return
    assert all(1 <= size <= 65536 and count > 0 for size, count in sizes.items())


def test_a_scenario_may_point_to_a_capture(saved):
    scenario = saved(pcap([60, 60, 60, 1500])).with_name("s.toml")
    scenario.write_text(
        '[machine]\npreset = "xeon-gold-6140"\n[[workload]]\n'
        'cores = 1\nrx_ring = 64\nrate = "1G"\npacket_bytes = "rx.pcap"\n'
    )
    assert dcamodel.load(scenario).workloads[0].packet_sizes == ((60, 0.75), (1500, 0.25))


@pytest.mark.parametrize(("header", "segment"), [(54, 1460), (66, 1448), (86, 1428), (116, 1348)])
def test_merged_packets_are_counted_as_the_frames_on_the_wire(tmp_path, header, segment):
    merged = [header + count * segment for count in (2, 3, 6, 9)]
    (path := tmp_path / "rx.pcap").write_bytes(b"".join(pcap([60, *merged, merged[0] + 100])))
    warnings = []
    frames = read_packet_sizes(path, warnings.append)
    assert frames == {60: 1, header + 100: 1, header + segment: 22}
    assert "merged" in warnings[0]


@pytest.mark.parametrize("lengths", [[9014] * 5 + [4200, 66], [4096] * 3, [9000, 9000, 3000, 1514]])
def test_jumbo_frames_stay_whole(tmp_path, lengths):
    (path := tmp_path / "rx.pcap").write_bytes(b"".join(pcap(lengths)))
    assert read_packet_sizes(path, pytest.fail) == {n: lengths.count(n) for n in lengths}
