"""Steps of a plain formula that run on ordinary arrays, and are bounded as the sums that they are.

Tracing each move of a window would copy every bound as often as the values. The imports wait until
a formula runs, since listing the operators does not need them.
"""

from collections.abc import Callable
from typing import Any

from opref.dtypes import Array


def sums_of_products(contract: Callable[[Array, Array], Array], a: Any, b: Any, terms: int) -> Any:
    """Each result of `contract` adds at most `terms` products of an element of each operand."""
    from opref._propagation.numpy_front.contractions import bilinear

    return bilinear(contract, a, b, terms)


def sums(adder: Callable[[Array], Array], x: Any, terms: int, *, weighted: bool = False) -> Any:
    """Each result of `adder` adds at most `terms` elements, perhaps with positive weights."""
    from opref._propagation.numpy_front.reductions import linear

    return linear(adder, x, terms, weighted=weighted)


def values_of(x: Any) -> Array:
    """Without their bounds."""
    values: Array = x.read().value
    return values
