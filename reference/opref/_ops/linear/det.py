"""The determinant, and its logarithm."""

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


def _conditioning(x: Array) -> tuple[Array, Array, Array, Array]:
    """Which matrices are finite, and x with zeros for the others.

    Then the singular values, and by how many u elimination may move each.
    """
    finite = np.asarray(np.isfinite(x).all((-2, -1)))
    x = np.where(finite[..., None, None], x, 0).astype(np.float64)
    singular = np.linalg.svd(x, compute_uv=False)
    norm = np.hypot.reduce(singular, axis=-1, keepdims=True, initial=0)
    return finite, x, singular, 4 * x.shape[-1] * norm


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
    finite, x, singular, reach = _conditioning(x)
    grown = singular + reach * limits.u
    # The derivative of the product at its far end, which is at least its mean slope.
    error = grown.prod(-1) * (reach / np.where(grown > 0, grown, 1)).sum(-1)
    if n <= _MOST_EXPANDED:
        error = error + 4 * n * np.abs(x).sum(-1).prod(-1)
    highest = np.maximum(grown, 1).prod(-1)  # no product of pivots is larger
    lost = ~finite | ~(2 * n * highest < limits.largest)
    value, underflow = np.asarray(np.linalg.det(x)), n * n * highest + 2
    return Estimate(value, error, underflow, signed_zero=False, unspecified=lost)


@operator(
    Input("x", "Square matrices.", domain=(-1, 1)),
    outputs=[Output("y")],
    signatures=signatures("T -> T", T=("float32",)),
    shapes="... N N -> ...",
    arrange=_calls,
    largest={"N": 33},
    family="matmul",
    formula=("y = ln(sum(sign(p) * product(x[i, p[i]])))\np = each permutation of the columns"),
    bound=(
        "As in det, each singular value may move by 4 * N * u * F, where N is the order and F is "
        "the Frobenius norm. Adding the logarithms of the pivots costs (N + 6) * N * u * (1 + L), "
        "where L is the largest magnitude among the logarithms of the singular values. A row or a "
        "column of zeros gives -inf. Otherwise the result is unspecified if a singular value may "
        "vanish or is subnormal, if 2 * N * F overflows float32, or if an element is not finite."
    ),
    example=Example(([[4, 2], [1, 3]],)),
    traits=(),
)
def logdet(x: Array) -> Estimate:
    """Take the logarithm of the determinant of each matrix in the last two axes.

    A negative determinant gives NaN. The determinant itself need not fit the dtype. No elements
    give 0.
    """
    n, limits = x.shape[-1], precision()
    finite, x, singular, reach = _conditioning(x)
    sign, size = np.linalg.slogdet(x)
    moved = -np.log1p(-reach * limits.u / singular).sum(-1) / limits.u
    error = moved + (n + 6) * n * (1 + np.abs(np.log(singular)).max(-1, initial=0))
    regular = (singular > np.maximum(2 * reach * limits.u, limits.normal)).all(-1)
    blank = (~x.any(-1) | ~x.any(-2)).any(-1)
    known = finite & (reach[..., 0] / 2 < limits.largest) & (regular | blank)
    value = np.where(blank, -np.inf, np.where(sign < 0, np.nan, size))
    return Estimate(value, error, signed_zero=False, unspecified=np.asarray(~known))
