"""Causes that show in how far off the wrong elements are."""

import re
from functools import partial

import numpy as np

from opconform._checks.bias import lean
from opconform._checks.modes import ulp
from opconform._judge.diagnosis.wrong import Wrong
from opconform._model.causes import Cause
from opref.bounds import rejected
from opref.dtypes import (
    DTYPES,
    Array,
    dtype_name,
    finfo,
    is_float,
    round_to,
)

TRUNCATES = Cause("truncate", "always errs toward zero: it drops bits where it should round")

_EXPONENTIAL = re.compile(r"exp|tanh|sigmoid|softplus|softmax|erf")
_EPS = 2.0**-23
# exp overflows float16 from 11 on, and tanh's argument in gelu passes 88 at 10.
_LARGE = 4
# Past any overflow of exp, and short of one in a sum, a square or a cube.
_MODERATE = 1000


def half_tie(wrong: Wrong) -> Cause | None:
    away = (np.abs(wrong.got) > np.abs(wrong.expected)).all() or (wrong.got > wrong.expected).all()
    middle = (wrong.got + wrong.expected) / 2
    tied = middle == wrong.exact
    if len(wrong.operands) == 1:  # the operator itself rounds
        tied |= wrong.at(lambda x: x.astype(np.float64) == middle)
    if away and (tied & np.isfinite(middle)).all():
        return Cause("half-tie", "wrong only at ties, which must round to even")
    return None


def truncation(wrong: Wrong) -> Cause | None:
    if not is_float(wrong.dtype):
        return None
    short = np.abs(wrong.exact) - np.abs(wrong.got)
    within = (short > 0) & (short < 1.01 * ulp(wrong.exact, wrong.dtype))
    # A few errors may lean one way by chance.
    if within.all() and within.size >= 12 and lean(wrong.estimate, wrong.output)[0] < -0.25:
        return TRUNCATES
    return None


def narrow_path(wrong: Wrong) -> Cause | None:
    inquiry, got = wrong.inquiry, wrong.output[wrong.mask]
    if not np.isfinite(wrong.got).all():
        return None
    dtypes = {wrong.dtype, *(tensor.dtype for tensor in inquiry.data.values())}
    # A float holds less than an integer of its own size.
    widest = max(DTYPES[dtype].bits + (not is_float(dtype)) for dtype in dtypes)
    for narrow in ("bfloat16", "float16", "float32", "float64"):
        if DTYPES[narrow].bits >= widest or narrow == wrong.dtype or wrong.dtype == "bool":
            continue
        inputs = [
            _through(x, narrow) if x is not None and i in inquiry.data else x
            for i, x in enumerate(inquiry.evidence.inputs)
        ]
        estimate = inquiry.op.evaluate(wrong.call, inputs)[wrong.position]
        twice = _through(round_to(estimate.value[wrong.mask], wrong.dtype), narrow)
        error = np.abs(wrong.got - wrong.exact) / np.abs(wrong.exact)
        near = (error <= 4 * float(finfo(narrow).eps)) & (_through(got, narrow) == got)
        if not is_float(wrong.dtype):  # a float past the largest integer converts to anything
            near |= round_to(wrong.exact, narrow).astype(np.float64) >= np.iinfo(got.dtype).max + 1
        # Fewer elements could agree by chance.
        rounded = got.size >= 4 and ((twice == got) | near).all() and wrong.got.any()
        if rounded or not rejected(estimate, wrong.output).any():
            return Cause("narrow-path", f"the results are as if computed in {narrow}")
    return None


def cancellation(wrong: Wrong) -> Cause | None:
    if not wrong.operands or wrong.estimate.error is None or not wrong.exact.all():
        return None
    error, size = np.abs(wrong.got - wrong.exact), np.abs(wrong.exact)
    terms = np.max(
        [np.maximum(np.abs(x.astype(np.float64)), 1) for x in wrong.operands.values()], 0
    )
    error -= ulp(wrong.exact, wrong.dtype) / 2
    absolute = (error <= 4 * _EPS * np.minimum(terms, 100)).all() and (size < 0.5).all()
    if absolute and ((error > 32 * _EPS * size).any() or _worse_nearer_zero(wrong)):
        text = "small results err by the last bit of 1"
        return Cause("cancel", f"{text}: nearly equal terms are subtracted, as in exp(x) - 1")
    return None


def _worse_nearer_zero(wrong: Wrong) -> bool:
    """Whether smaller inputs keep the absolute error, which tells a mild case from rounding."""
    evidence = wrong.inquiry.attempt(wrong.inquiry.fed(lambda x: x.astype(np.float64) / 256))
    if not (evidence and evidence.findings and evidence.outputs):
        return False
    exact = evidence.estimates[wrong.position].value
    error = np.abs(evidence.outputs[wrong.position].astype(np.float64) - exact)
    return bool((error - ulp(exact, wrong.dtype) > 256 * _EPS * np.abs(exact)).any())


def overflow(wrong: Wrong) -> Cause | None:
    inquiry = wrong.inquiry
    exponential = _EXPONENTIAL.search(inquiry.op.formula)
    lost = ~np.isfinite(wrong.got) | (wrong.got == 0)
    if not (np.isfinite(wrong.expected) & lost).any() or not wrong.only_at(_is_large):
        return None
    moderate = inquiry.passes(inquiry.fed(_moderated))
    if exponential and moderate and wrong.dtype == "float16":
        # A float32 exp overflows at 88, between where a float16 cube and a float16 square do.
        below, above = (inquiry.fed(partial(_moderated, half_limit=n)) for n in (80, 200))
        moderate = not (inquiry.passes(below) and inquiry.fails(above))
    if exponential and not moderate:
        return Cause("exp-overflow", "wrong only for large inputs, whose exponential overflows")
    if moderate and wrong.only_at(_is_huge):
        text = "wrong only for inputs near the largest float"
        return Cause("mid-overflow", f"{text}: an intermediate overflows though the result fits")
    return None


def variance(wrong: Wrong) -> Cause | None:
    inquiry, x = wrong.inquiry, wrong.inquiry.evidence.inputs[0]
    op = inquiry.op
    if op.family != "normalisation" or not op.reduces or _EXPONENTIAL.search(op.formula):
        return None
    axes = op.reduces(wrong.call).get(inquiry.parts[0].name)
    if x is None or not axes or not is_float(dtype_name(x.dtype)):
        return None
    mean, spread = (f(x.astype(np.float64), axes, keepdims=True) for f in (np.mean, np.std))
    centred = inquiry.fed(lambda v: v.astype(np.float64) - mean if v is x else v)
    if (np.abs(mean) > 8 * spread).any() and inquiry.passes(centred):
        text = "wrong only where the mean is large next to the spread"
        return Cause("variance", f"{text}, as the mean of squares less the squared mean is")
    return None


def narrow_accumulator(wrong: Wrong) -> Cause | None:
    inquiry = wrong.inquiry
    if not inquiry.op.accumulates or not is_float(wrong.dtype) or not np.isfinite(wrong.got).all():
        return None
    inputs = [np.asarray(inquiry.evidence.inputs[i]).astype(np.float64) for i in inquiry.data]
    whole = all(((x == np.trunc(x)) & (np.abs(x) <= 256)).all() for x in inputs)
    plausible = whole or (wrong.error_is_small and DTYPES[wrong.dtype].bits == 16)
    if plausible and inputs[0].size > 8 and inquiry.passes(inquiry.fed(_thinned)):
        text = "right while the sums are short and small, and too far off when they are not"
        return Cause("narrow-acc", f"{text}: the accumulator is narrower than float32")
    return None


def narrow_steps(wrong: Wrong) -> Cause | None:
    """No class: the evidence fits rounding after every step, and a poor last rounding too."""
    inquiry = wrong.inquiry
    if wrong.dtype not in ("float16", "bfloat16") or wrong.gross:
        return None
    wider = {
        i: {"dtype": "float32"}
        for i, tensor in inquiry.tensors.items()
        if tensor.dtype == wrong.dtype
    }
    if not inquiry.passes(inquiry.fed(lambda x: x).changed(wider)):
        return None
    advice = "compute in float32, and round once, to nearest even"
    return Cause(None, f"slightly off in {wrong.dtype}, and right in float32: {advice}")


def _through(x: Array, narrow: str) -> Array:
    return round_to(round_to(x, narrow).astype(np.float64), dtype_name(x.dtype))


def _is_large(x: Array) -> Array:
    return np.asarray(np.abs(x.astype(np.float64)) >= _LARGE) & is_float(dtype_name(x.dtype))


def _is_huge(x: Array) -> Array:
    """Where a cube overflows."""
    dtype = dtype_name(x.dtype)
    limit = float(finfo(dtype).max) ** (1 / 3) if is_float(dtype) else np.inf
    return np.asarray(np.abs(x.astype(np.float64)) >= limit)


def _moderated(x: Array, half_limit: float = 30) -> Array:
    if not is_float(dtype_name(x.dtype)):
        return x
    limit = half_limit if x.dtype == np.float16 else _MODERATE
    return np.clip(x.astype(np.float64), -limit, limit)


def _thinned(x: Array) -> Array:
    """Ones at the ends of every axis and zeros between: exact in 8 bits, yet a lost tail shows."""
    ends = np.ones(x.shape, bool)
    for axis in range(x.ndim):
        np.moveaxis(ends, axis, 0)[2:-4] = False
    return ends.astype(x.dtype)
