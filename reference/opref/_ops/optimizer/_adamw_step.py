"""One AdamW step in float64, carrying a first-order error bound through the formula."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opref.bounds import compute_type, margin
from opref.declare import Array, Call, Estimate, round_to
from opref.dtypes import widen

BOUND = """\
Each moment may err by c * u * S, where S is the sum of the sizes of its terms before they cancel,
and c is the number of roundings: g brings 2, its square 5, and the blend 3 more, which makes 5 for
the mean and 8 for the variance. The weight inherits both errors through the quotient q, which is
evaluated at the smallest denominator that the variance's bound allows, and adds 8 roundings of
abs(w) + abs(eta) * (abs(q) + abs(wd * w)). A result is unspecified where a term of its
formula overflows the compute type, or where rounding decides whether the variance is negative."""


def step(
    tensors: Sequence[Array],
    rescale_grad: Array,
    call: Call,
    *,
    lerp: bool,
    lr: float,
    eta: float,
    wd: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    clip_gradient: float,
) -> tuple[Estimate, ...]:
    """Returns the weight, the mean, the variance and, if `tensors` has one, the master weight."""
    weight, grad, mean, var, *master = tensors
    rescale = float(rescale_grad.flat[0])
    if rescale == 0 or not np.isfinite(rescale):
        return tuple(map(Estimate, (weight, mean, var, *master)))

    compute = compute_type(call.outputs[1].dtype)
    u, tiny = float(compute.eps) / 2, float(compute.smallest_subnormal)

    def overflows(term: Array, *operands: Array) -> Array:
        """Told by the operands, since a term that overflows float64 is infinite here too."""
        near = float(compute.max) * (1 - 16 * u)
        return np.asarray((np.abs(term) > near) & np.all(np.isfinite(operands), axis=0))

    def blend_overflows(old: Array, new: Array, size: Array, beta: float) -> Array:
        # One term can overflow, and then cancel the other's true infinity.
        lost = overflows(beta * old, old) | overflows((1 - beta) * new, new)
        lost |= overflows(new, grad) | overflows(size, old, new)
        # The difference is a term of its own, even where a beta of 0 then discards it.
        return np.asarray(lost | (lerp & overflows(old - new, old, new)))

    g = rescale * (widen(round_to(grad, "float32")) if master else grad)
    if clip_gradient >= 0:
        g = np.where(np.abs(g) > clip_gradient, np.copysign(clip_gradient, g), g)
    m, m_size = _blend(mean, g, beta1, lerp)
    v, v_size = _blend(var, g * g, beta2, lerp)
    m_floor, v_floor = 4 * (1 + abs(beta1)), 4 * (1 + abs(beta2))
    m_lost = blend_overflows(mean, g, m_size, beta1)
    v_lost = blend_overflows(var, g * g, v_size, beta2)
    m_error, v_error = 5 * u * m_size + m_floor * tiny, 8 * u * v_size + v_floor * tiny

    w = master[0] if master else weight
    root = np.sqrt(v)
    quotient = lr * m / (root + epsilon)
    root_error = np.where(np.isinf(v), 0, root - np.sqrt(np.maximum(v - v_error, 0)) + 2 * u * root)
    smallest = np.abs(root + epsilon) - root_error
    quotient_error = (abs(lr) * m_error + tiny + np.abs(quotient) * root_error) / smallest
    update_size = np.abs(quotient) + np.abs(wd * w)
    size = np.abs(w) + abs(eta) * update_size

    sign_unsure = np.isfinite(v) & (np.abs(v) <= v_error) & ((var < 0) | (not 0 <= beta2 <= 1))
    divides_by_zero = (smallest <= 0) & (v_size > 0)
    lost = m_lost | v_lost | overflows(lr * m, m) | overflows(wd * w, w)
    lost |= overflows(max(abs(eta), 1) * quotient, m) & (root + epsilon != 0)
    lost |= overflows(np.maximum(update_size, size), w, quotient)
    updated = Estimate(
        w - eta * (quotient + wd * w),
        8 * size + abs(eta) * quotient_error / u,
        underflow=2 + 2 * abs(eta),
        signed_zero=False,
        unspecified=lost | sign_unsure | divides_by_zero,
    )
    return (
        _as_float64(updated) if master and call.outputs[0].dtype == "float64" else updated,
        Estimate(m, 5 * m_size, m_floor, signed_zero=False, unspecified=m_lost),
        Estimate(v, 8 * v_size, v_floor, signed_zero=False, unspecified=v_lost),
        *(updated for _ in master),
    )


def _as_float64(master: Estimate) -> Estimate:
    """A float64 weight is only the float32 master widened, so it keeps float32's allowance."""
    unit = margin(Estimate(np.ones(()), error=1.0, underflow=0.0), "float64")
    return replace(master, error=margin(master, "float32") / unit)


def _blend(old: Array, new: Array, beta: float, lerp: bool) -> tuple[Array, Array]:
    """The moving average, and the size of its terms."""
    if lerp:
        return beta * (old - new) + new, abs(beta) * (np.abs(old) + np.abs(new)) + np.abs(new)
    rest = float(np.float32(1) - np.float32(beta))  # MXNet takes 1 - beta in float32
    return beta * old + rest * new, np.abs(beta * old) + np.abs(rest * new)
