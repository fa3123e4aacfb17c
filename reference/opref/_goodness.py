"""A goodness-of-fit test for random operators, with a proven rate of false alarms."""

import math
from collections.abc import Callable

import numpy as np

from opref._dtypes import Array

# Per case. A million cases then raise a false alarm once in a thousand runs, at most.
FALSE_ALARM = 1e-9


def misfit(draws: Array, cdf: Callable[[Array], Array], points: Array) -> str | None:
    """Say why `draws` do not follow `cdf`, judging how many fall between any two of `points`.

    Each count is binomial, so Chernoff's bound holds for any number of draws, and a union bound
    covers all the intervals.
    """
    from scipy.special import rel_entr

    if not (n := draws.size):
        return None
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
