"""What a formula that quantises can say of its steps. Each also takes ordinary arrays.

The imports are late, since listing the operators does not need them.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from opref.dtypes import Array


def stepped(x: Any, step: Callable[[Array], Array], *, whole: bool = False) -> Any:
    """A rising step function, which gives `whole` numbers or others.

    Where x is exact, so is the result. A clamp and a cast, traced one by one, would lose that.
    """
    if isinstance(x, np.ndarray | np.generic):
        return step(np.asarray(x))
    from opref._propagation import quantising

    return quantising.stepped(x, step, whole=whole)


def exact(x: Any) -> Any:
    """Forgets the roundings of x, for which the next step has room."""
    if isinstance(x, np.ndarray | np.generic):
        return x
    from opref._propagation import quantising

    return quantising.exact(x)


def or_between(x: Any, low: float, high: float, where: Any) -> Any:
    """Where the mask is set, a kernel may also have any value from `low` to `high`."""
    if isinstance(x, np.ndarray | np.generic):
        return x
    from opref._propagation import quantising

    return quantising.or_between(x, low, high, where)


def somewhere(mask: Any) -> bool:
    """Whether any element is set, going by the values. `any` would be followed both ways."""
    return bool((mask if isinstance(mask, np.ndarray | np.generic) else mask.read().value).any())


def short_sums(bits: int) -> contextlib.AbstractContextManager[None]:
    """Inside it, each addition of a sum may cut off all but so many fraction bits."""
    from opref._propagation import quantising

    return quantising.short_sums(bits)
