"""Finding the steady part of a run, between the idle start, the ramp and the idle end."""

import numpy as np
from numpy.typing import NDArray

_BAND = 1.15  # samples within this factor of a level are on it
_PAUSE = 2.0  # inside the steady part, samples beyond this factor are pauses or spikes
_HELD_SHARE, _HELD_LEAST, _HELD_MOST = 0.15, 3, 10  # samples that make a level more than a spike
_SETTLED_POINTS = 0.03
_SETTLED_DEVIATIONS = 5  # median absolute deviations


def steady_samples(load: NDArray[np.float64], hit_rate: NDArray[np.float64]) -> NDArray[np.intp]:
    """The positions of the steady samples. NaN marks a value that is missing."""
    live = np.flatnonzero(load > 0)
    if len(live) == 0:
        return np.flatnonzero(load == 0)
    level = _main_level(load[live])
    ratio = np.maximum(load[live] / level, level / load[live])
    ends = np.flatnonzero(ratio <= _BAND * (1 + 1e-9))
    span = slice(ends[0], ends[-1] + 1)
    return _without_transients(live[span][ratio[span] <= _PAUSE], hit_rate)


def _main_level(load: NDArray[np.float64]) -> float:
    """Of the levels that the load holds for a while, the one that carries the most traffic."""
    levels = np.sort(load)
    held = np.searchsorted(levels, levels * _BAND, "right") - np.searchsorted(
        levels, levels / _BAND
    )
    enough = held >= np.clip(_HELD_SHARE * len(load), _HELD_LEAST, _HELD_MOST)
    traffic = held * levels
    best = levels[np.argmax(np.where(enough, traffic, 0) if enough.any() else traffic)]
    # That choice leans to the top of its band, so take the band's middle sample.
    band = levels[(levels >= best / _BAND) & (levels <= best * _BAND)]
    return float(band[len(band) // 2])


def _without_transients(
    positions: NDArray[np.intp], hit_rate: NDArray[np.float64]
) -> NDArray[np.intp]:
    """Trim the ends, where the load is steady but the cache is still filling or draining."""
    rates = hit_rate[positions]
    if np.count_nonzero(~np.isnan(rates)) <= _HELD_LEAST:
        return positions
    distance = np.abs(rates - np.nanmedian(rates))
    limit = max(_SETTLED_POINTS, _SETTLED_DEVIATIONS * float(np.nanmedian(distance)))
    settled = np.flatnonzero(distance <= limit)
    return positions[settled[0] : settled[-1] + 1]
