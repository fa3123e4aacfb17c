"""Softmax, its logarithm, their gradients, and log-sum-exp."""

import dataclasses
from typing import NamedTuple

import numpy as np

from opref._families.derived_bound import DERIVED, derived_bound
from opref.bounds._precision import precision
from opref.bounds._sums import (
    add_up,
    additions,
    count,
    foldable,
    overflows,
    sum_overflows,
    vanishes,
)
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Axes,
    Estimate,
    Example,
    Gradient,
    Input,
    Signature,
    Variant,
    normalisation,
    reduction,
    total,
)

_LOGITS = (-8.0, 8.0)
_SUM_BOUND = """\
With z = {x} - max({x}), each exp(z) errs by (3 * abs(z) + 6) * u: the subtraction, a change of \
base and a 3 ULP exp. s = sum(exp(z)) then errs by c * u relatively, with c = 2 * K + 6 + 3 * \
sum(p * abs(z)), where p = exp(z) / s and K is the number of terms in the sum; 2 * K allows a \
rescaling beside each addition, as online kernels do."""


class _Exponentials(NamedTuple):
    top: Array  # the largest element of each slice
    z: Array  # the elements less that
    p: Array  # the softmax
    log_sum: Array  # ln(sum(exp(z)))
    error: Array  # the relative error of that sum, in units of u


def _exponentials(x: Array, axes: Axes) -> _Exponentials:
    top = np.max(foldable(x, axes), axes, keepdims=True, initial=-np.inf)
    z = x - top
    e = np.exp(z)
    # Leaving the largest term out of the sum keeps the digits of a logarithm near zero.
    rest = add_up(np.where(z == 0, 0, e), axes) + (add_up(z == 0, axes) - 1)
    p = e / (1 + rest)
    spread = add_up(p * np.minimum(-z, precision().largest), axes)
    error = 2 * additions(count(x.shape, axes)) + 6 + 3 * spread
    return _Exponentials(top, z, p, np.log1p(rest), error)


@normalisation(
    Input("x", domain=_LOGITS),
    dtypes=(),
    signatures=(
        *(Signature((dtype,), (dtype,), {"half_to_float": False}) for dtype in FLOATS),
        Signature(("float16",), ("float32",), {"half_to_float": True}),
    ),
    attrs=(Attr("half_to_float", "bool", False, "Give float32 for a float16 input."),),
    formula="y = e / sum(e) over axes, with e = exp(x - max(x))",
    bound=(
        f"{_SUM_BOUND.format(x='x')} With the division, y errs by (3 * abs(z) + 12 + c) * u * y."
    ),
    example=Example(([[1, 2, 3], [0, -np.inf, 0]],)),
    sums_apart=True,
)
def softmax_v2(x: Array, axes: Axes, *, half_to_float: bool) -> Estimate:
    """Turn each slice into probabilities in proportion to exp(x).

    An element of -inf gives 0. A slice that holds NaN or +inf, or nothing but -inf, is all NaN.
    """
    _, z, p, _, error = _exponentials(x, axes)
    return Estimate(p, (12 + error - 3 * z) * p, underflow=4)


def _log_softmax(logits: Array, axes: Axes, *, shifted_back: bool) -> Estimate:
    top, z, _, log_sum, error = _exponentials(logits, axes)
    if shifted_back:
        error = error + np.abs(top + log_sum)
    return Estimate(z - log_sum, error + 7 * log_sum - 2 * z)


@normalisation(
    Input("logits", domain=_LOGITS),
    output="logsoftmax",
    formula="logsoftmax = z - ln(sum(exp(z))) over axes, with z = logits - max(logits)",
    bound=(
        f"{_SUM_BOUND.format(x='logits')} The logarithm makes that an absolute error, and with a "
        "3 ULP logarithm and the two subtractions the result errs by "
        "(c + 7 * ln(s) + 2 * abs(z)) * u."
    ),
    variants=(
        Variant(
            "log_sum_exp_first",
            "max + ln(s) is rounded before it is subtracted, which loses digits on large logits.",
            lambda logits, axes: _log_softmax(logits, axes, shifted_back=True),
        ),
    ),
    example=Example(([[1, 2, 3], [0, -np.inf, 0]],)),
    sums_apart=True,
)
def log_softmax_v2(logits: Array, axes: Axes) -> Estimate:
    """Take the logarithm of the softmax of each slice, without forming the softmax.

    An element of -inf stays -inf. A slice that holds NaN or +inf, or nothing but -inf, is all NaN.
    """
    return _log_softmax(logits, axes, shifted_back=False)


def _log_sum_exp(x: Array, axes: Axes) -> Estimate:
    top, _, _, log_sum, error = _exponentials(x, axes)
    value = np.where(np.isfinite(top), top + log_sum, top)
    return Estimate(value, error + 6 * (log_sum + np.abs(value)) + 2 * np.abs(top))


def _unshifted(x: Array, axes: Axes) -> Estimate:
    safe, plain = _log_sum_exp(x, axes), add_up(np.exp(x), axes)
    return dataclasses.replace(
        safe,
        unspecified=plain < count(x.shape, axes) * precision().tiny / precision().u,
        alternatives=(np.where(plain > precision().largest / 2, np.inf, safe.value),),
    )


@reduction(
    Input("x", domain=_LOGITS),
    noop_with_empty_axes=False,
    formula="y = ln(sum(exp(x))) over axes",
    bound=(
        f"{_SUM_BOUND.format(x='x')} y errs by (c + 6 * ln(s) + 6 * abs(y) + 2 * abs(max(x))) * u, "
        "which also covers the formula as written while exp(x) stays in range."
    ),
    variants=(
        Variant(
            "unshifted",
            "exp(x) is taken directly in float32, so it overflows above 88.7 and underflows.",
            _unshifted,
        ),
    ),
    example=Example(([[0, 0], [1000, 1000]], [1])),
    sums_apart=True,
    streams=True,
)
def reduce_log_sum_exp(x: Array, axes: Axes) -> Estimate:
    """Take the logarithm of the sum of exponentials along the given axes, without overflow.

    NaN gives NaN, and otherwise +inf gives +inf. No elements, or nothing but -inf, give -inf.
    """
    return _log_sum_exp(x, axes)


@normalisation(
    Input("softmax", "The forward output s. Any values are accepted.", domain=(0, 1)),
    Input("grad_softmax", "The incoming gradient g."),
    output="grad_x",
    formula="s = softmax, g = grad_softmax\ngrad_x = s * (g - sum(g * s)) over axes",
    bound=DERIVED,
    gradient=Gradient("softmax_v2", grad="grad_softmax", y="softmax"),
    example=Example(([0.25, 0.25, 0.5], [1, 0, 0])),
    sums_apart=True,
    traits=(),
)
@derived_bound
def softmax_grad(s: Array, g: Array, axes: Axes) -> Array:
    """Carry a gradient back through softmax_v2. The forward output comes first."""
    return s * (g - np.sum(g * s, axes, keepdims=True))  # type: ignore[no-any-return]


@normalisation(
    Input("grad", "The incoming gradient."),
    Input("x", "The forward output, despite its name.", domain=(-8, 0)),
    axes="axis",
    formula="y = grad - exp(x) * sum(grad) over axis",
    bound=(
        "exp(x) * (E + (2 * abs(x) + 8) * u * abs(G)) + u * abs(grad), where G = sum(grad) and E "
        "is the bound that reduce_sum has for that sum. A result is unspecified where G, exp(x) or "
        "their product overflows float32, or an exp(x) that underflows meets an infinite G."
    ),
    gradient=Gradient("log_softmax_v2", grad="grad", y="x"),
    example=Example(([1, 0, 0], [-2, -1, -0.5])),
    sums_apart=True,
)
def log_softmax_grad(grad: Array, x: Array, axes: Axes) -> Estimate:
    """Carry a gradient back through log_softmax_v2. The gradient comes first."""
    whole, e = total(grad, axes), np.exp(x)
    size = np.abs(whole.value)
    error = e * (whole.error + (2 * np.minimum(np.abs(x), precision().largest) + 8) * size)
    lost = (e > precision().largest / 2) | overflows(e * size) | sum_overflows(grad, axes)
    faint = vanishes(e) | (np.isfinite(x) & (e == 0))
    return Estimate(
        grad - e * whole.value,
        error + np.abs(grad),
        underflow=2 + 4 * size,
        signed_zero=False,
        unspecified=lost | (faint & np.isinf(size)),
    )
