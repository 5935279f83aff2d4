from itertools import cycle, islice

import pytest

from dcamodel.compare import series
from validation.constructed_logs import pcie_csv


@pytest.fixture
def long_log(tmp_path, monkeypatch):
    monkeypatch.setattr(series, "MOST_SAMPLES", 100)
    levels = islice(cycle([(1e8, 0.2, 0.9), (1e8, 0.8, 0.9)]), 600)
    (tmp_path / "log").write_text("".join(pcie_csv(levels)))
    return tmp_path / "log"


def test_a_long_log_is_thinned_without_favouring_one_phase(long_log):
    log = series.read_log(long_log)
    assert log.samples == 600
    assert 50 <= len(log.sockets[0]) <= 100
    assert log.sockets[0].totals.hit_rate("full_writes").value == pytest.approx(0.5, abs=0.03)


def test_a_window_of_a_long_log_keeps_every_sample(long_log):
    log = series.read_log(long_log, window=slice(500, 510))
    assert [tick.position for tick in log.sockets[0].ticks] == list(range(500, 510))
