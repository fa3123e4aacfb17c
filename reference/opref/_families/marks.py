"""What a plain formula can say of its intermediates. Each also takes ordinary arrays.

The imports are late, since listing the operators does not need them.
"""

from typing import Any

import numpy as np


def may_round(x: Any, dtype: str | None = None) -> Any:
    """Marks an intermediate that a kernel may keep in the tensors' dtype, or in a named one."""
    if isinstance(x, np.ndarray | np.generic):
        return x
    from opref._propagation.trace import current

    return x.marked(dtype or current().dtype)


def as_returned(x: Any, output: int) -> Any:
    """`x` is output number `output`, which the steps that follow take as the kernel gave it."""
    if isinstance(x, np.ndarray | np.generic):
        return x
    from opref._propagation.returned import settled

    return settled(x, output)


def may_scale(x: Any) -> Any:
    """Marks a factor that a kernel may multiply by a constant first, which rounds each element.

    Sums of its products are then inexact, even where those of `x` itself could not round.
    """
    if isinstance(x, np.ndarray | np.generic):
        return x
    from opref._propagation.rules import casts

    return x.of(casts.rescaled(x.read()), x.name)


def only_where(condition: Any, x: Any) -> Any:
    """`x` where the condition holds. Elsewhere it is NaN, and any result passes."""
    if isinstance(condition, np.ndarray | np.generic | bool) and np.all(condition):
        return x
    from opref._propagation.numpy_front.moving import filled
    from opref._propagation.trace import is_tracing

    return np.where(condition, x, filled((), None, np.float64) + np.nan if is_tracing() else np.nan)


def unspecified(x: Any, where: Any) -> Any:
    """Any result passes where the mask is set. Unlike `only_where`, it keeps the values."""
    if isinstance(x, np.ndarray | np.generic):
        return x
    from opref._propagation import quantising

    return quantising.unspecified(x, where)


def computed_as(exact: Any, usual: Any) -> Any:
    """The values of `exact` with the bound of `usual`: a form that kernels use, and that cancels.

    So the golden result keeps the digits that such a form would lose even in float64.
    """
    if isinstance(exact, np.ndarray | np.generic):
        return exact
    value, bounded = exact.read().value, usual.read().folded()
    unlike = (value != bounded.value) & ~(np.isfinite(value) & np.isfinite(bounded.value))
    unlike &= ~(np.isnan(value) & np.isnan(bounded.value))
    opened = bounded.open | unlike if unlike.any() else bounded.open
    return usual.of(bounded.but(value=value, open=opened), usual.name)
