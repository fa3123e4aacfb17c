"""Rules for kernels that are wrong from some size of their inputs on, which controls find."""

import math
from collections.abc import Callable

import numpy as np

from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.mismatches import Mismatches, as_float64
from opconform._judge.diagnosis.narrow_steps import narrow_accumulator
from opconform._judge.diagnosis.ranges import WrongRange, wrong_ranges
from opconform._model.case import Case
from opconform._model.causes import Cause
from opconform._model.severity import Severity
from opref.declare import Trait
from opref.dtypes import DTYPES, Array, Kind, dtype_name, finfo, is_float

# No exponential overflows below this: exp(2x) does in float16 at 5.5, and gelu's at about 4.
_LARGE = 3
# Every exponential has overflowed by here, and no square or cube of float32 has.
_MODERATE = 4000
_FLOAT16_END = 2**16
_FLOAT16_CUBE = 40  # the least number whose cube overflows there
_INTEGER_LIMITS = {2.0**15: "int16", 2.0**31: "int32", 2.0**63: "int64"}
_FEWEST_FOR_A_CLAMP = 8
_FLAT = 1e-2
_PAIRS = 1024
_BISECTIONS = 12

_OF_LARGE_INPUTS = ("exp-overflow", "mid-overflow", "saturation", "narrow-path")

_EXPONENTIAL = "an exponential overflows, though the result fits"
_INTERMEDIATE = "an intermediate overflows, though the result fits"
_UNDERFLOW = "an intermediate underflows or its reciprocal overflows, though the result fits"


def at_infinity(wrong: Mismatches) -> Cause | None:
    """An infinite input is not to blame if a large one fails too."""
    context, found = wrong.context, None
    if wrong.operands and wrong.at(lambda x: np.isinf(as_float64(x))).all():
        found = from_some_size_on(wrong)
    elif not wrong.operands and any(
        np.isinf(as_float64(np.asarray(context.evidence.inputs[i]))).any() for i in context.data
    ):
        finite = context.about(context.with_inputs(_moderate_for_infinite))
        there = finite and Mismatches.of(finite)
        found = in_slices(there) if there and np.isnan(wrong.got).all() else None
    return found if found and found.defect in _OF_LARGE_INPUTS else None


def _moderate_for_infinite(x: Array) -> Array:
    if not is_float(dtype_name(x.dtype)):
        return x
    return np.nan_to_num(as_float64(x), nan=1, posinf=_MODERATE, neginf=-_MODERATE)


def from_some_size_on(wrong: Mismatches) -> Cause | None:
    """For an elementwise operator. A range that fits no class is still worth a remark."""
    if not wrong.operands or wrong.at(lambda x: np.isnan(as_float64(x))).any():
        return None
    remark = None
    for found in wrong_ranges(wrong, Severity.EDGE if wrong.gross else Severity.ACCURACY):
        named = (
            _overflow(wrong, found)
            or _integer_limit(found)
            or _clamp(found)
            or _underflow(wrong, found)
        )
        if named and _covers(wrong, found):
            return named
        is_range = found.low < found.high and (found.low or found.high < np.inf)
        if (
            remark is None
            and is_range
            and wrong.gross
            and found.holds(wrong)
            and found.x.size >= _FEWEST_FOR_A_CLAMP
        ):
            remark = Cause(None, str(found))
    # A clamp in a flat tail makes errors that are large only next to the results.
    flat = wrong.gross and wrong.got.all() and (np.abs(wrong.got - wrong.exact) < _FLAT).all()
    clamps = map(_clamp, wrong_ranges(wrong, Severity.ACCURACY) if flat else ())
    return next(filter(None, clamps), remark)


def _covers(wrong: Mismatches, found: WrongRange) -> bool:
    """Whether all the wrong elements have an input that is large, or small, as the range's are."""
    if found.low >= 1:
        return bool(wrong.at(lambda x: np.abs(as_float64(x)) >= min(found.low / 2, _LARGE)).all())
    return bool(wrong.at(lambda x: np.abs(np.log(np.abs(as_float64(x)))) >= 1).all())


def _is_lost(got: Array, exact: Array) -> Array:
    return np.asarray(np.isfinite(exact) & (~np.isfinite(got) | (got == 0)))


def _overflow(wrong: Mismatches, found: WrongRange) -> Cause | None:
    lost = _is_lost(found.got, found.exact)
    if not (_LARGE <= found.low < np.inf and lost.any() and (lost[0] or found.got[lost].any())):
        return None
    largest = (
        float(finfo(dtype_name(next(iter(wrong.operands.values())).dtype)).max)
        if is_float(wrong.dtype)
        else 0
    )
    if (
        found.low <= _MODERATE
        and Trait.EXPONENTIAL in wrong.traits
        and _outlasts_float16(wrong, found.low)
    ):
        return Cause("exp-overflow", f"{found}: {_EXPONENTIAL}")
    is_product = (
        len(wrong.operands) > 1
        and wrong.at(lambda x: np.abs(as_float64(x)) >= largest ** (1 / 3)).all()
    )
    if lost[0] and largest and (found.low >= min(largest, 3e38) ** (1 / 3) * 0.99 or is_product):
        return Cause("mid-overflow", f"{found}: {_INTERMEDIATE}")
    return None


def _outlasts_float16(wrong: Mismatches, limit: float) -> bool:
    """Whether a limit is not that of a power in float16: float32 then fails on moderate inputs."""
    context = wrong.context
    if limit < _FLOAT16_CUBE or all(t.dtype != "float16" for t in context.data.values()):
        return True
    case = context.in_dtype("float32", ["float16"])
    evidence = case and context.attempt(case)
    if not (case and evidence and evidence.inputs):  # then the limits of float32's exp must do
        return any(math.isclose(limit * k, 88.72, rel_tol=0.01) for k in (1, 1.702, 2))
    wide = FailureContext(case, context.op, evidence, context.attempt)
    return context.is_wrong(evidence) or context.fails(_scaled(wide, _MODERATE / limit / 2))


def _integer_limit(found: WrongRange) -> Cause | None:
    for limit, dtype in _INTEGER_LIMITS.items():
        if (
            math.isclose(found.low, limit, rel_tol=2**-6)
            and abs(found.got[0]) <= limit
            and not np.isnan(found.got[0])
            and found.got[0]
        ):
            return Cause(
                "narrow-path", f"{found}, where {dtype} ends: values pass through that type"
            )
    return None


def _clamp(found: WrongRange) -> Cause | None:
    """The result stays at the value that it had where the range begins, and should move on."""
    got, exact = found.got, found.exact
    if not found.low or got.size < _FEWEST_FOR_A_CLAMP or not (np.isfinite(got[0]) and got[0]):
        return None
    stays = (got == got[0]).all() and np.unique(exact).size > 1
    if stays and found.high == np.inf and math.isclose(got[0], exact[0], rel_tol=0.75):
        return Cause("saturation", f"{found}: the result stays at {got[0]:.6g}, as after a clamp")
    return None


def _underflow(wrong: Mismatches, found: WrongRange) -> Cause | None:
    """Infinities and NaNs at tiny inputs. A zero there is likelier a flush or a cancellation."""
    tiny = min(
        float(finfo(dtype_name(x.dtype)).tiny)
        for x in wrong.operands.values()
        if is_float(dtype_name(x.dtype))
    )
    at_the_end = math.isclose(found.high, tiny, rel_tol=2**-6)
    if (
        found.high < tiny ** (1 / 3)
        and not at_the_end
        and np.isfinite(found.exact[-1])
        and not np.isfinite(found.got[-1])
    ):
        return Cause("mid-overflow", f"{found}: {_UNDERFLOW}")
    return None


def of_integers(wrong: Mismatches) -> Cause | None:
    """Among operands from the whole range, only those whose sum or difference wraps are wrong."""
    context = wrong.context
    dtypes = {tensor.dtype for tensor in context.data.values()}
    if len(wrong.operands) != 2 or len(context.data) != 2 or len(dtypes) > 1:
        return None
    if DTYPES[dtype := dtypes.pop()].kind is not Kind.SIGNED:
        return None
    least, most = DTYPES[dtype].limits
    drawn = np.random.default_rng(0).integers(least, most, (2, _PAIRS), DTYPES[dtype].numpy)
    wide = context.about(context.as_vector(dict(zip(context.data, drawn, strict=True))))
    if not (there := wide and Mismatches.of(wide)) or there.got.size < _FEWEST_FOR_A_CLAMP:
        return None
    for name, sign in (("sum", 1), ("difference", -1)):
        pairs = (map(as_float64, each.operands.values()) for each in (wrong, there))
        if all((np.abs(a + sign * b) >= most).all() for a, b in pairs):
            return Cause("mid-overflow", f"wrong only where the operands' {name} overflows {dtype}")
    return None


def in_slices(wrong: Mismatches) -> Cause | None:
    """For any other operator: results are lost, and are right once the inputs are scaled down."""
    context = wrong.context
    if wrong.operands or not (
        _is_lost(wrong.got, wrong.expected).any() or np.isnan(wrong.got).any()
    ):
        return None
    largest = max((_largest(context.evidence.inputs[i]) for i in context.data), default=0)
    if largest < _LARGE or not context.passes(_scaled(context, 1 / largest)):
        return None
    limit = _bisected(lambda size: context.fails(_scaled(context, size / largest)), 1, largest)
    text = f"wrong once inputs reach a size of {limit:.3g}"
    if limit < _LARGE:
        return None
    if limit <= _MODERATE and Trait.EXPONENTIAL in wrong.traits and _outlasts_float16(wrong, limit):
        return Cause("exp-overflow", f"{text}: {_EXPONENTIAL}")
    # A sum of products may overflow from here on.
    terms = max(tensor.size for tensor in context.data.values())
    most = min(float(finfo(t.dtype).max) for t in context.data.values() if is_float(t.dtype))
    if math.log(limit) * 3 + math.log(terms) >= math.log(min(most, 3e38)):
        of_sums = narrow_accumulator(context) if most < _FLOAT16_END else None
        return of_sums or Cause("mid-overflow", f"{text}: {_INTERMEDIATE}")
    return Cause(None, text)


def _largest(x: Array | None) -> float:
    if x is None or not is_float(dtype_name(x.dtype)):
        return 0
    sizes = np.abs(as_float64(x))
    return float(sizes.max(where=np.isfinite(sizes), initial=0))


def _scaled(context: FailureContext, factor: float) -> Case:
    """With the inputs that hold large values multiplied by `factor`."""
    return context.with_inputs(lambda x: as_float64(x) * factor if _largest(x) >= _LARGE else x)


def _bisected(fails: Callable[[float], bool], right: float, wrong: float) -> float:
    for _ in range(_BISECTIONS):
        middle = math.sqrt(right) * math.sqrt(wrong)
        right, wrong = (right, middle) if fails(middle) else (middle, wrong)
        if wrong < right * 1.002:
            break
    return wrong
