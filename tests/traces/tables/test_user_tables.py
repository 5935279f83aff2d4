import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcamodel import InputError, Scenario
from dcamodel.spec import keys
from dcamodel.spec.measurements import BUNDLED_TABLE, bundled_measurements
from dcamodel.traces.tables.histogram import read_histogram
from dcamodel.traces.tables.measurements import COLUMNS, Column, read_measurements
from dcamodel.traces.tables.queue_samples import read_queue_lengths
from dcamodel.traces.text.cells import column_key, read_count, read_decimal
from tests.traces.mangling import mangled

TABLE = (
    "preset,cores,rx_ring,packet_bytes,rate_mpps,write_hit\nxeon-gold-6140,2,256,1500,8.14,0.5\n"
)


@pytest.mark.parametrize(
    ("cell", "mark", "number"),
    [
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234", ",", 1234),
        ("0,234", ".", 0.234),
        ("1.234,5", ".", 1234.5),
        ("1,234.5", ",", 1234.5),
        ("1.234.567", ".", 1234567),
        ("1 234,5", ",", 1234.5),
        ("3,41e+03", ",", 3410),
        ("1,2,3", ".", None),
        ("nan", ".", None),
    ],
)
def test_numbers(cell, mark, number):
    assert read_decimal(cell, mark) == number


def test_counts_carry_what_a_suffix_cut_off():
    assert (read_count("19 M"), read_count("1.234"), read_count("-3")) == (
        (19e6, 1e6),
        (1234, 0),
        None,
    )


@pytest.mark.parametrize(
    "text",
    [
        "size,count\n64,7000\n1500,1000\n",
        "64 7000\n1500 1000\n",
        "Packet sizes on Monday;;\n;;\nPackets;Length (B)\n7.000;64\n\n1.000;1.500\n8.000;Total\n",
        'bytes,packets\n64,"7,000"\n1499-1501,1000\n9000,0\n',
        "```csv\nsize,count\n(B),-\n64,7000\n# 576,1\n\x1b[1m1500\x1b[0m,1000\n```\n",
        'size,count,note\n64,7000,"acks,\nmostly"\n1500,1000,a 19" rack\n',
    ],
)
def test_histograms(text):
    assert read_histogram(text.splitlines(True)) == {64: 7000, 1500: 1000}


def test_a_histogram_without_a_header_says_how_it_was_read():
    warnings = []
    assert read_histogram(["   300 1500\n"], warnings.append) == {300: 1500}
    assert "first column" in warnings[0]


def test_a_case_may_be_named_like_a_summary(tmp_path):
    (tmp_path / "t.csv").write_text(
        "case," + TABLE.replace("\nxeon", "\nmax,xeon") + "Mean,,2,256\n"
    )
    assert [row.case for row in read_measurements(tmp_path / "t.csv")] == ["max"]


def table(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    warnings = []
    return read_measurements(tmp_path / "t.csv", warnings.append), warnings


def test_no_row_or_column_vanishes_in_silence(tmp_path):
    rows = [f"{case},6140,2,256,1500,8,0.5,3\n" for case in ("#1", "max", "# old", "mid")]
    header = "case,preset,cores,rx_ring,packet_bytes,rate_mpps,write_hit,zzz\n"
    read, warnings = table(tmp_path, header + "".join(rows))
    assert [row.case for row in read] == ["#1", "max", "mid"]
    assert "'zzz' is not read" in warnings[0]
    assert "line 4 is taken for a comment" in warnings[1]


def test_keys_units_and_further_workloads(tmp_path):
    (mix, alone), warnings = table(
        tmp_path,
        "CPU;machine.cores;cores;rx_ring;packet_bytes;Rate (Gbps);queues.tx;service.cost [ns];"
        "cat_mask;core_shares;x.kind;x.cores;x.working_set (MiB);x.rate;write_hit (%);"
        "memory writes (GB/s);memory_mb_per_s\n"
        "6140;16;2;1.024;64:7,1500:1;12,5;2000;50;0x30;4,1;memory;1;1,5;1 GB/s;58;1,5;2000\n"
        "6140;16;2;1.024;64:7,1500:1;12,5;2000;50;0x30;4,1;;;;;58%\n",
    )
    settings = {"machine.cores": 16, "queues.tx": 2000, "service.cost": "50 ns", "cat_mask": "0x30"}
    settings |= {"packet_bytes": {64: 7, 1500: 1}, "core_shares": [4, 1]}
    expected = Scenario.build("6140", cores=2, rx_ring=1024, rate="12.5G", **settings)
    assert (alone.scenario, alone.measured, warnings) == (expected, {"pcie_write_hit": 0.58}, [])
    assert mix.scenario == expected.with_workload(
        name="x", kind="memory", cores=1, working_set="1.5 MiB", rate="1 GB/s"
    )
    assert mix.measured == alone.measured | {
        "memory_write_bytes_per_s": 1.5e9,
        "memory_bytes_per_s": 2e9,
    }


def test_every_scenario_key_has_a_column_of_its_own():
    for name in {*keys.NETWORK, *keys.STORAGE, *keys.MEMORY} - {"queues", "service"}:
        assert COLUMNS[column_key(name)] == Column("workload", name)
    for name in keys.MACHINE:
        assert COLUMNS[column_key(f"machine.{name}")] == Column("machine", name)


@pytest.mark.parametrize(
    ("text", "weights", "warning"),
    [
        (
            "size,cumulative probability\n64,0.6\n576,0.9\n1500,1.0",
            {64: 0.6, 576: 0.3, 1500: 0.1},
            "",
        ),
        ("size,cumulative percent,count\n64,60,6\n1500,100,4", {64: 6, 1500: 4}, ""),
        ("len,CDF\n0,0\n64,0\n64,0.6\n1500,0.6\n1500,1", {64: 0.6, 1500: 0.4}, ""),
        ("size,percent\n64,60\n1500,100", {64: 60, 1500: 40}, "read as cumulative"),
        ("size,weight\n64,60\n1500,100", {64: 60, 1500: 100}, "read as plain"),
        ("size,count\n64,60\n1500,100", {64: 60, 1500: 100}, ""),
        ("min packet size,max packet size,count\n64,127,7\n1024,1518,1", {95: 7, 1271: 1}, ""),
        ("from,to,packets,bytes\n64,127,7,600", {95: 7}, ""),
        ("max size,count\n64,7\n127,1", {64: 7, 96: 1}, "one edge"),
        ("size,% of bytes\n100,50\n1000,50", {100: 0.5, 1000: 0.05}, "shares of the bytes"),
    ],
)
def test_cumulative_columns_and_edges(text, weights, warning):
    warnings = []
    assert read_histogram(text.splitlines(True), warnings.append) == weights
    assert warning in warnings[0] if warning else not warnings


def test_histogram_of_shares():
    assert read_histogram(["size;share\n", "64;87,5%\n", "1500;12,5%\n"]) == {
        64: 0.875,
        1500: 0.125,
    }


@pytest.mark.parametrize(
    "text",
    [
        "time,core0,core1\n0.1,10,1000\n0.2,20,1200\n0.3,-22,\n",
        "Queue lengths;\n\nTIME;RXQ 4;RXQ 5\n0,1;10;1.000\n0,2;20;1.200\n",
        "time,0,1\n1,10,1000\n2,20,1200\n",
        "time\tcore\tlength\n1\t2\t10\n1\t3\t1000\n2\t2\t20\n2\t3\t1200\n",
        "time,core0,core1\ns,-,-\n1,10,1000\n#REF!,20,1200\n3,n/a,#N/A\nTotal,30,2200\nMax,20,1200\n",
    ],
)
def test_queue_samples(text):
    lengths = read_queue_lengths(text.splitlines(True))
    assert lengths.means == {"rx": (15, 1100), "swing": (10, 200)}


def test_several_queues_of_each_core():
    means = read_queue_lengths(["core,rx,tx\n", "0,1,30\n", "1,2,40\n"]).means
    assert (means["rx"], means["tx"]) == ((1, 2), (30, 40))


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_histogram, "size,count\n64,many\n", "line 2: expected a number"),
        (read_histogram, "size,count\n0,5\n", "line 2: expected a size"),
        (read_histogram, "size,count\n64,-5\n", "line 2: a count cannot"),
        (read_histogram, "size,count\n#DIV/0!,5\n64,1\n", "line 2: expected a size"),
        (read_histogram, 'size,count\n64,"5\n128,1\n', "line 2: a quote is opened"),
        (read_histogram, "size,cdf\n64,0.6\n99,0.4\n", "falls at 99 bytes"),
        (read_histogram, "", "is empty"),
        (read_queue_lengths, "1,2\n3,4\n", "needs a header"),
        (read_queue_lengths, "core0,core1\n1,5,2,5\n", "line 2: has 4 cells"),
        (read_queue_lengths, "core,rx,tx\n0,1,\n1,1,1\n", "no tx length for core 0"),
    ],
)
def test_refusals(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text.splitlines(True))


def german(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";"))


@pytest.mark.parametrize(
    ("save", "encoding"),
    [
        (str, "utf-8"),
        (lambda text: german(text).replace("\n", "\r\n"), "utf-8-sig"),
        (lambda text: german(text).replace(";", "\t"), "utf-16"),
        (lambda text: "Mesures d'été,,\n,,\n" + text.replace("\n", "\n,,\n"), "cp1252"),
        (lambda text: text.partition("\n")[0].upper() + "\n" + text.partition("\n")[2], "ascii"),
    ],
)
def test_the_bundled_table_saved_by_a_spreadsheet(tmp_path, save, encoding):
    path = tmp_path / "table.csv"
    path.write_bytes(save(BUNDLED_TABLE.read_text()).encode(encoding))
    rows = len(BUNDLED_TABLE.read_text().splitlines()) - 1
    assert tuple(read_measurements(path)) == bundled_measurements()[:rows]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace(",", ";").replace("8.14;0.5", "8,143;1"), "line 2: rate_mpps: .* ambiguous"),
        (TABLE.replace("8.14", "8,14"), "line 2: has 7 cells"),
        (TABLE.replace("0.5", "50"), "line 2: write_hit: expected a fraction"),
        (TABLE.replace("rate_mpps", "speed"), "columns rate"),
        (TABLE.partition("\n")[0], "no row"),
    ],
)
def test_table_refusals(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=f"t.csv: .*{cause}"):
        read_measurements(tmp_path / "t.csv")


@settings(max_examples=150)
@given(mangled(TABLE))
def test_mangled_tables_are_refused_or_hold_fractions(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "mangled.csv"
    path.write_text(text, errors="replace")
    try:
        rows = read_measurements(path)
    except InputError:
        return
    assert all(0 <= row.measured["pcie_write_hit"] <= 1 for row in rows)


@settings(max_examples=200)
@given(
    st.sampled_from(["size,count\n64,7\n1500,1\n", "t,core,rx\n1,0,5\n2,1,6\n"]).flatmap(mangled)
)
def test_mangled_samples_are_refused_or_not_negative(text):
    for read in (read_histogram, lambda lines: read_queue_lengths(lines).means):
        try:
            values = read(text.splitlines(True)).values()
        except InputError:
            continue
        assert all(min(value) >= 0 if isinstance(value, tuple) else value > 0 for value in values)
