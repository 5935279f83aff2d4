"""Each reader, given a real file with bytes changed, lost or cut off, answers or refuses."""

import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcamodel import InputError, load
from dcamodel.advice.slices import load_slice_map
from dcamodel.compare.series import read_log
from dcamodel.grids.checkpoint import SweepIdentity, open_checkpoint
from dcamodel.spec.calibration import load_calibration
from dcamodel.spec.plan import read_plan
from dcamodel.traces.capture import read_packet_sizes
from dcamodel.traces.tables.histogram import read_histogram
from dcamodel.traces.tables.measurements import read_measurements
from dcamodel.traces.text.streams import open_lines
from tests.scenarios import router
from tests.traces.counters import layouts
from tests.traces.mangling import damaged
from validation.constructed_logs import pcap, pcapng

MIX = Path(__file__).parents[1] / "released" / "checkpoints" / "mix.toml"
TABLE = (
    "case,preset,cores,rx_ring,packet_bytes,rate (Gbps),queues.tx,x.kind,x.cores,x.working_set,"
    'x.rate,write_hit (%),llc_miss\n#1,6140,2,256,"64:7,1500:1",8.5,9,memory,1,4MiB,1GB/s,50,0.1\n'
)
CALIBRATION = {
    "format_version": 1,
    "machine": {"preset": "xeon-gold-6140", "llc_ways": 11},
    "constants": {"shared_ways": 2},
    "workloads": {"router": {"queues.rx": 15, "pool_buffers": 4096}},
}
PLAN = {
    "format_version": 1,
    "ddio_mask": "0x600",
    "workloads": [{"name": "a", "cat_mask": "0x3", "ddio": True, "cpus": "2-3"}],
}
SWEEP = SweepIdentity(router(), [], {})
CHECKPOINT = json.dumps({"format_version": 2, "sweep": SWEEP.digest()}) + '\n[0, [0.5], "ok"]\n'
PERF = "".join(
    f"{time}.0;N{node};1;100;;uncore_imc_{unit}/cas_count_read/;9;100.00;;\n"
    for time in (7, 8, 9, 14)
    for node in (0, 1)
    for unit in (0, 1, 1)
)


def histogram(path):
    with open_lines(path) as lines:
        weights = read_histogram(lines)
    assert weights
    assert all(size > 0 and weight > 0 for size, weight in weights.items())


def checkpoint(path):
    with open_checkpoint(path, SWEEP, rows=2, columns=1) as (done, _):
        assert done.keys() <= {0, 1}


READERS = {
    "scenario": (load, [MIX.read_text()]),
    "table": (read_measurements, [TABLE]),
    "histogram": (histogram, ["from,to,cdf\n64,127,0.5\n128,255,1\n", "max size,%\n64,5\n99,95\n"]),
    "capture": (read_packet_sizes, [b"".join(build([60, 1514, 90])) for build in (pcap, pcapng)]),
    "counters": (read_log, [PERF, *layouts.ALL.values()]),
    "gzip": (read_log, [gzip.compress(layouts.PCIE_CSV.encode(), mtime=0)]),
    "calibration": (lambda path: load_calibration(path).apply(router()), [json.dumps(CALIBRATION)]),
    "plan": (read_plan, [json.dumps(PLAN)]),
    "slices": (lambda path: load_slice_map(path, router().machine), [f"cycles = {[40] * 18}\n"]),
    "checkpoint": (checkpoint, [CHECKPOINT]),
}


@pytest.mark.parametrize("name", READERS)
def test_the_samples_are_sound(tmp_path, name):
    read, samples = READERS[name]
    for sample in samples:
        if name != "counters" or sample is PERF:  # some logs have no socket's figures
            (tmp_path / "file").write_bytes(sample.encode() if isinstance(sample, str) else sample)
            read(tmp_path / "file")


@pytest.mark.parametrize("name", READERS)
@settings(max_examples=80)
@given(data=st.data())
def test_damage_gives_a_result_or_a_refusal_that_names_the_file(tmp_path_factory, name, data):
    read, samples = READERS[name]
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(data.draw(st.sampled_from(samples).flatmap(damaged)))
    try:
        read(path)
    except InputError as error:
        assert str(path) in str(error) or "calibration" in str(error)
