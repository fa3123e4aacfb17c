"""The determinant."""

from collections.abc import Iterator

import numpy as np

from opref.bounds._precision import precision
from opref.declare import (
    FLOATS,
    Array,
    Estimate,
    Example,
    Input,
    Output,
    Sample,
    Shape,
    operator,
    signatures,
)
from opref.spec import MAX_RANK

_MOST_EXPANDED = 4  # up to this order, kernels expand by cofactors


def _calls(shape: Shape) -> Iterator[Sample]:
    """The last axis gives the order, as far as the bound stays narrow."""
    if 0 < len(shape) < MAX_RANK:
        order = min(shape[-1], 9)
        yield Sample(((*shape[:-1], order, order),))


@operator(
    Input("x", "Square matrices.", domain=(-1, 1)),
    outputs=[Output("y")],
    signatures=signatures("T -> T", T=FLOATS),
    shapes="... N N -> ...",
    arrange=_calls,
    largest={"N": 33},
    family="matmul",
    formula="y = sum(sign(p) * product(x[i, p[i]]))\np = each permutation of the columns",
    bound=(
        "Elimination with pivoting gives the determinant of a matrix within 4 * N * u * F of x, "
        "where N is the order and F is the Frobenius norm: an allowance for growth, and no proof. "
        "The product of the singular values then changes by no more than if each grew by that "
        "much. Up to order 4, a further 4 * N * u times the product of the rows' sums of "
        "magnitudes admits an expansion by cofactors. The result is unspecified if an element is "
        "not finite, or if a product of singular values may overflow float32."
    ),
    example=Example(([[1, 2], [3, 4]],)),
    traits=(),
)
def det(x: Array) -> Estimate:
    """Take the determinant of each matrix in the last two axes. No elements give 1."""
    n, limits = x.shape[-1], precision()
    finite = np.asarray(np.isfinite(x).all((-2, -1)))
    x = np.where(finite[..., None, None], x, 0).astype(np.float64)
    singular = np.linalg.svd(x, compute_uv=False)
    reach = 4 * n * np.hypot.reduce(singular, axis=-1, keepdims=True, initial=0)
    grown = singular + reach * limits.u
    # The derivative of the product at its far end, which is at least its mean slope.
    error = grown.prod(-1) * (reach / np.where(grown > 0, grown, 1)).sum(-1)
    if n <= _MOST_EXPANDED:
        error = error + 4 * n * np.abs(x).sum(-1).prod(-1)
    highest = np.maximum(grown, 1).prod(-1)  # no product of pivots is larger
    lost = ~finite | ~(2 * n * highest < limits.largest)
    value, underflow = np.asarray(np.linalg.det(x)), n * n * highest + 2
    return Estimate(value, error, underflow, signed_zero=False, unspecified=lost)
