import csv

import pytest

from dcamodel import predict
from tests.scenarios import ROUTER_FLAGS, router


def rows_of(text):
    return list(csv.DictReader(text.splitlines()))


def test_a_row_for_each_combination(cli, tmp_path):
    vary = ("--vary", "rx_ring=128,256", "--vary", "ddio_ways=2..12")
    outcome = cli("sweep", *ROUTER_FLAGS, *vary, "--out", tmp_path / "grid.csv")
    assert (outcome.status, outcome.out) == (0, "")
    assert "2 of 22 rows: impossible: ddio_ways" in outcome.err
    text = (tmp_path / "grid.csv").read_text()
    assert text == cli("sweep", *ROUTER_FLAGS, *vary).out
    assert text == cli("sweep", *ROUTER_FLAGS, *vary, "--out", "-").out
    rows = rows_of(text)
    assert list(rows[0])[:3] == ["rx_ring", "ddio_ways", "pcie_write_hit_estimate"]
    assert (len(rows), rows[11]["rx_ring"], rows[11]["ddio_ways"]) == (22, "256", "2")
    assert float(rows[11]["pcie_read_hit_lru"]) == predict(router(rx_ring=256)).pcie_read_hit.lru
    assert rows[10]["pcie_read_hit_lru"] == ""


@pytest.mark.parametrize(
    ("vary", "cells"),
    [
        ("packet_bytes=64:1,1500:1;imix", ["64:1,1500:1", "imix"]),
        ("cat_mask=600,0x003", ["600", "0x003"]),
        ("rate=50G..100G:50G,8Mpps", ["50G", "100G", "8Mpps"]),
    ],
)
def test_values(cli, vary, cells):
    rows = rows_of(cli("sweep", *ROUTER_FLAGS, "--vary", vary).out)
    assert [row[vary.partition("=")[0]] for row in rows] == cells
    assert {row["status"] for row in rows} == {"ok"}


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ("rx_ring=1..999999999999", "above the limit"),
        ("rx_ring=9..2", "must rise"),
        ("rx_ring", "KEY=VALUE"),
        ("rx_ring=many", "rx_ring: expected"),
    ],
)
def test_a_refusal_leaves_the_old_file(cli, tmp_path, vary, cause):
    out = tmp_path / "grid.csv"
    out.write_text("old")
    outcome = cli("sweep", *ROUTER_FLAGS, "--vary", vary, "--out", out)
    assert (outcome.status, out.read_text()) == (2, "old")
    assert cause in outcome.err
    assert list(tmp_path.iterdir()) == [out]


def test_a_simulated_sweep_leaves_only_its_csv(cli, tmp_path):
    out = tmp_path / "grid.csv"
    small = ("--set", "llc_sets=512", "--packets", "2000", "--jobs", "1")
    cli("sweep", *ROUTER_FLAGS, *small, "--simulate", "--vary", "rx_ring=8,256", "--out", out)
    short, long = (float(row["pcie_write_hit"]) for row in rows_of(out.read_text()))
    assert short > long
    assert list(tmp_path.iterdir()) == [out]
