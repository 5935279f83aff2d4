import pytest

from dcamodel import load, recommend
from tests.advice.test_limits import EXAMPLES

BUY = ("recommend", EXAMPLES / "buy.toml", "--only", "rx_ring")


def test_each_cpu_gets_the_advice_that_it_would_get_alone(cli):
    outcome = cli(*BUY, "--cpu", "6430", "--cpu", "6780E", "--json")
    first, second = outcome.json["cpus"]
    alone = recommend(load(EXAMPLES / "buy.toml").replace(preset="6780E"), only="rx_ring")
    assert (first["preset"], second["preset"]) == ("xeon-gold-6430", "xeon-6780e")
    assert second["present"]["memory_bytes_per_s"] == pytest.approx(
        alone.present.memory_bytes_per_s
    )
    assert [each["keys"] for each in second["changes"]] == [each.keys for each in alone.changes]
    assert sum("E-cores" in line for line in outcome.err.splitlines()) == 1


def test_one_table_one_plot_and_one_page(cli, tmp_path):
    plot, page = tmp_path / "cpus.svg", tmp_path / "cpus.html"
    outcome = cli(*BUY, "--cpu", "6430,6338", "--plot", plot, "--report", page)
    assert outcome.out.count("as given") == page.read_text().count("as given") == 2
    assert "Predicted flat-out rate" in plot.read_text()
    assert outcome.err.count("another kind of core") == 1


def test_a_stall_that_is_known_to_be_short_admits_a_smaller_ring(cli):
    cautious, told = (cli(*BUY, "--cpu", "6430,6338", *more) for more in ([], ["--stall", "40us"]))
    assert "6430: no change gains enough" in cautious.out and cautious.out.count(" tuned  ") == 1
    assert "6430: shrink the RX ring from 1024 to 256" in told.out
    assert "6338: There are two stable states" in told.err


def test_a_cpu_that_is_unknown_is_named(cli):
    outcome = cli(*BUY, "--cpu", "6430", "--cpu", "64300")
    assert (outcome.status, "--cpu 64300" in outcome.err) == (2, True)
