"""Tests of fit and of independence for random operators, with a proven rate of false alarms."""

import math
from collections.abc import Callable

import numpy as np

from opref.dtypes import Array

# Per case. A million cases then raise a false alarm once in a thousand runs, at most.
FALSE_ALARM = 1e-9
# What the test of fit leaves over: of its at most 861 intervals, the whole line raises no alarm.
_DEPENDENCE_ALARM = FALSE_ALARM / 1000
# Enough to hold the shares of many threads, and few enough for a quick Fourier transform.
_MOST_IN_ORDER = 1 << 20


def misfit(draws: Array, cdf: Callable[[Array], Array], points: Array) -> str | None:
    """Say why `draws` are not independent samples of `cdf`."""
    if not draws.size:
        return None
    return _wrong_shares(draws, cdf, points) or _dependence(draws.ravel(), cdf, points)


def _dependence(draws: Array, cdf: Callable[[Array], Array], points: Array) -> str | None:
    """Looks for a distance at which draws fall on one side of the median too often or too seldom.

    Sorted draws do, and so do those of threads or tiles that all start from one seed. At each
    distance the products of the centred indicators sum to a martingale, so the Azuma-Hoeffding
    bound holds, and a union bound covers all the distances.
    """
    draws = draws[:_MOST_IN_ORDER]
    if (n := draws.size) < 2 or not points.size:
        return None
    chances = cdf(points)
    middle = int(np.argmin(np.abs(chances - 0.5)))
    centred = (draws <= points[middle]) - chances[middle]
    size = 1 << (2 * n).bit_length()
    sums = np.fft.irfft(np.abs(np.fft.rfft(centred, size)) ** 2, size)[1:n]
    step = max(chances[middle], 1 - chances[middle])
    surprise = 2 * sums**2 / (np.arange(n - 1, 0, -1) * step**2)
    worst = int(np.argmax(surprise))
    if surprise[worst] <= math.log(2 * n / _DEPENDENCE_ALARM):
        return None
    return (
        f"draws that lie {worst + 1} apart are not independent; chance gives such a likeness less "
        f"than once in {1 / FALSE_ALARM:.0e} cases"
    )


def _wrong_shares(draws: Array, cdf: Callable[[Array], Array], points: Array) -> str | None:
    """Judges how many draws fall between any two of `points`.

    Each count is binomial, so Chernoff's bound holds for any number of draws, and a union bound
    covers all the intervals.
    """
    from scipy.special import rel_entr

    n = draws.size
    edges = np.concatenate([[-np.inf], points, [np.inf]])
    seen = np.concatenate([[0], np.searchsorted(np.sort(draws, None), points, "right"), [n]]) / n
    due = np.concatenate([[0], cdf(points), [1]])
    low, high = np.triu_indices(edges.size, 1)
    share, chance = seen[high] - seen[low], np.clip(due[high] - due[low], 0, 1)
    surprise = n * (rel_entr(share, chance) + rel_entr(1 - share, 1 - chance))
    worst = int(np.argmax(surprise))
    if surprise[worst] <= math.log(2 * low.size / FALSE_ALARM):
        return None
    return (
        f"{round(share[worst] * n)} of {n} draws lie in "
        f"({edges[low[worst]]:g}, {edges[high[worst]]:g}], where about {chance[worst] * n:.1f} "
        f"belong; chance gives such a misfit less than once in {1 / FALSE_ALARM:.0e} cases"
    )
