"""Rules for kernels that are wrong only at NaNs, infinities, signed zeros or subnormals."""

import numpy as np

from opconform._judge.diagnosis.mismatches import Mismatches, as_float64
from opconform._model.causes import Cause
from opref.dtypes import Array, dtype_name, finfo, is_float, round_to

# A control's inputs are so many times the least normal number: still tiny, but far enough above it
# that a kernel's constant factors leave them normal.
_ABOVE_SUBNORMALS = 1024


def nonfinite(wrong: Mismatches) -> Cause | None:
    made_nan = np.isnan(wrong.got)
    if wrong.only_at(lambda x: np.isnan(as_float64(x))):
        if made_nan.any():
            text = "wrong only at NaN inputs, which must not reach the result there"
            return Cause(None, text, final=True)
        return Cause("nan-lost", "wrong only at NaN inputs, which are taken for ordinary numbers")
    if made_nan.all() and wrong.only_at(lambda x: ~np.isfinite(as_float64(x))):
        return Cause("inf-to-nan", "gives NaN for an infinite input, as inf * 0 or inf - inf does")
    if wrong.only_at(lambda x: np.isinf(as_float64(x))):
        return Cause(
            "inf-to-nan" if made_nan.any() else None, "wrong only at infinite inputs", final=True
        )
    return None


def signed_zero(wrong: Mismatches) -> Cause | None:
    if wrong.only_in_zero_signs.all():
        return Cause("neg-zero", "wrong only in the sign of zero")
    context = wrong.context
    if wrong.only_at(_is_minus_zero) and context.passes(context.with_inputs(_with_plus_zeros)):
        return Cause("neg-zero", "wrong only where an input is -0")
    return None


def subnormal(wrong: Mismatches) -> Cause | None:
    context, flushed = wrong.context, flushed_results(wrong)
    if wrong.operands:
        blamed = (flushed | wrong.at(_is_subnormal)).all() and context.fine_on_ordinary_data()
        if blamed and len(wrong.operands) == 1 and wrong.at(_is_subnormal).all():
            # A kernel that is wrong for all tiny inputs has another defect, such as cancellation.
            blamed = not context.fails(context.with_inputs(_small_but_normal))
        elif blamed and not flushed.all():
            blamed = not wrong.all_wrong_in(context.with_inputs(_made_normal))
    else:  # a flush loses a value whole, while a sum of subnormals may just be inaccurate
        blamed = flushed.all() or (
            wrong.gross
            and wrong.only_at(_is_subnormal)
            and not context.fails(context.with_inputs(_made_normal))
        )
    # float16's subnormals are ordinary numbers in float32, which a cancellation loses as well.
    wide = context.in_dtype("float32", ["float16"]) if blamed else None
    blamed = blamed and not (wide and wrong.all_wrong_in(wide))
    return Cause("subnormal", "wrong only at subnormal inputs or results") if blamed else None


def flushed_results(wrong: Mismatches) -> Array:
    """Which wrong elements are 0 where a subnormal is right."""
    return np.asarray((wrong.got == 0) & _is_subnormal(round_to(wrong.exact, wrong.dtype)))


def _is_minus_zero(x: Array) -> Array:
    return np.asarray((as_float64(x) == 0) & np.signbit(as_float64(x)))


def _with_plus_zeros(x: Array) -> Array:
    return np.where(x == 0, np.abs(x), x)


def _is_subnormal(x: Array) -> Array:
    dtype = dtype_name(x.dtype)
    tiny = float(finfo(dtype).tiny) if is_float(dtype) else 0
    return np.asarray((as_float64(x) != 0) & (np.abs(as_float64(x)) < tiny))


def _small_but_normal(x: Array) -> Array:
    return np.copysign(_ABOVE_SUBNORMALS * float(finfo(dtype_name(x.dtype)).tiny), as_float64(x))


def _made_normal(x: Array) -> Array:
    """With each subnormal as a tiny normal number, in their order."""
    if not is_float(dtype := dtype_name(x.dtype)):
        return x
    return np.where(_is_subnormal(x), as_float64(x) / float(finfo(dtype).eps), as_float64(x))
