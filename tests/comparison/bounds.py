"""The derived bound of a call to a bundled operator, and what to measure on a bound."""

import inspect

import numpy as np

from comparison.formulas import FORMULAS
from opconform._checks.modes import ulp
from opref.bounds import margin, rejected
from opref.derived import estimates
from opref.dtypes import dtype_name, round_to, widen
from opref.spec import Slots


def derived(op, call, inputs):
    """One estimate for each of `call.outputs`, as `op.evaluate` gives the stated ones."""
    formula, parts = FORMULAS[op.name], call.inputs.parts
    known = dict(call.attrs) | {"result": call.outputs[0].dtype}
    known |= {part.name: x for part, x in zip(parts, inputs, strict=True) if part.const}
    if op.reduces:
        known["axes"] = next(iter(op.reduces(call).values()), ())
    keywords = {name: known[name] for name in _named_by(formula, op) if name in known}

    def function(*flat):
        slots = zip(op.inputs, call.inputs.like(flat).nested, strict=True)
        results = formula(*(x for part, x in slots if not part.const), **keywords)
        results = Slots(op.outputs, results if len(op.outputs) > 1 else [results])
        return [y.reshape(spec.shape) for y, spec in zip(results, call.outputs, strict=True)]

    return estimates(function, inputs, [spec.dtype for spec in call.outputs])


def _named_by(formula, op):
    """The parameters that are left once the tensors have theirs."""
    tensors = [None for part in op.inputs if not part.const]
    signature = inspect.signature(formula)
    return signature.parameters.keys() - signature.bind_partial(*tensors).arguments.keys()


def is_open(estimate):
    """Where any result passes, on one way through the formula or another."""
    found = np.broadcast_to(estimate.unspecified, estimate.value.shape)
    return np.logical_or.reduce([found, *map(is_open, estimate.others)])


@np.errstate(all="ignore")
def width(estimate, dtype):
    """The furthest that a result may lie from the value, before it is rounded."""
    found = margin(estimate, dtype)
    for end in estimate.span or ():
        found = np.fmax(found, np.abs(end - estimate.value))
    return found


@np.errstate(all="ignore")
def shares(estimate, got):
    """How much of its bound each admitted result takes, beyond its last rounding."""
    dtype, wide = dtype_name(got.dtype), widen(got)
    allowed = margin(estimate, dtype)
    found = (np.abs(wide - estimate.value) - ulp(wide, dtype) / 2) / allowed
    # An underflow, or a step to the next integer, takes all that is allowed for it.
    counted = (np.abs(wide) > 1e-30) & (width(estimate, dtype) <= 1.01 * allowed)
    return np.where(counted & (found > 0) & (found <= 1) & ~is_open(estimate), found, 0)


def disagrees(stated, found, dtype):
    """Where the formula rules out the contract's own result."""
    return rejected(found, round_to(stated.value, dtype))


@np.errstate(all="ignore")
def causes(stated, own, got, dtype):
    """Why the derived bound rejects elements that the stated one admits."""
    left = rejected(own, got)
    if not left.any():
        return {}
    left &= ~rejected(stated, got)
    wide, found = widen(got), {}
    reasons = {
        "unspecified": is_open(stated),
        "convention": disagrees(stated, own, dtype),
        "overflow": ~np.isfinite(wide) | ~np.isfinite(own.value),
        "underflow": np.abs(wide - own.value) < 2.0**-100,
        "rounding": True,
    }
    for cause, mask in reasons.items():
        if (chosen := left & mask).any():
            found[cause], left = chosen, left & ~chosen
    return found
