"""Rules for elementwise kernels that are wrong from some size of their inputs on."""

import math

import numpy as np

from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.diagnosis.mismatches import Mismatches, as_float64
from opconform._judge.diagnosis.ranges import WrongRange, wrong_ranges
from opconform._model.case import Case
from opconform._model.causes import Cause
from opconform._model.severity import Severity
from opref.declare import Trait
from opref.dtypes import DTYPES, Array, Kind, dtype_name, finfo, is_float, round_to

# No exponential overflows below this: exp(2x) does in float16 at 5.5, and gelu's at about 4.
LARGE = 3
# Every exponential has overflowed by here, and no square or cube of float32 has.
MODERATE = 4000
INTERMEDIATE = "an intermediate overflows, though the result fits"

_FLOAT16_CUBE = 40  # the least number whose cube overflows there
_FLOAT32_EXP = math.log(finfo("float32").max)
_USUAL_FACTORS = (1, 1.702, 2)  # of an exponential's argument
_INTEGER_LIMITS = {2.0**15: "int16", 2.0**31: "int32", 2.0**63: "int64"}
_FEWEST_POINTS = 8
_FLAT = 1e-2
_POINTS = 1024


def at_infinity(wrong: Mismatches) -> Cause | None:
    """An infinite input is not to blame if a large one fails too."""
    if not (wrong.operands and wrong.at(lambda x: np.isinf(as_float64(x))).all()):
        return None
    found = from_some_size_on(wrong)
    return found if found and found.defect else None


def from_some_size_on(wrong: Mismatches) -> Cause | None:
    """A range that fits no class is still worth a remark."""
    if not wrong.operands or wrong.at(lambda x: np.isnan(as_float64(x))).any():
        return None
    remarks = []
    for found in wrong_ranges(wrong, Severity.EDGE if wrong.gross else Severity.ACCURACY):
        named = _overflow(wrong, found) or _integer_limit(found) or _clamp(found)
        if (named := named or _underflow(wrong, found)) and _covers(wrong, found):
            return named
        is_range = found.x.size >= _FEWEST_POINTS and (found.low or found.high < np.inf)
        if is_range and wrong.gross and found.holds(wrong):
            remarks.append(Cause(None, str(found)))
    return next(iter(remarks), None)


def _covers(wrong: Mismatches, found: WrongRange) -> bool:
    """Whether all the wrong elements have an input that is large, or small, as the range's are."""
    if found.low >= 1:
        return bool(wrong.at(lambda x: np.abs(as_float64(x)) >= min(found.low / 2, LARGE)).all())
    return bool(wrong.at(lambda x: np.abs(np.log(np.abs(as_float64(x)))) >= 1).all())


def is_lost(got: Array, exact: Array) -> Array:
    return np.asarray(np.isfinite(exact) & (~np.isfinite(got) | (got == 0)))


def _overflow(wrong: Mismatches, found: WrongRange) -> Cause | None:
    lost = is_lost(found.got, found.exact)
    if not (LARGE <= found.low < np.inf and (lost[0] or found.got[lost].any())):
        return None
    if named := exponential(wrong, found.low, str(found)):
        return named
    dtype = dtype_name(wrong.operands[found.position].dtype)
    cube_root = float(min(finfo(dtype).max, finfo("float32").max)) ** (1 / 3) * 0.99
    # In a product, the other factor may be the large one.
    large = wrong.at(lambda x: np.abs(as_float64(x)) >= cube_root).all()
    if (
        lost[0]
        and is_float(wrong.dtype)
        and (large if len(wrong.operands) > 1 else found.low >= cube_root)
    ):
        return Cause("mid-overflow", f"{found}: {INTERMEDIATE}")
    return None


def exponential(wrong: Mismatches, limit: float, observed: str) -> Cause | None:
    """The cause, if results that are lost from `limit` on are lost to an exponential."""
    if limit <= MODERATE and Trait.EXPONENTIAL in wrong.traits and _is_no_power(wrong, limit):
        # A sum of exponentials that all vanish is divided by, which also gives NaN.
        how = "overflows" if wrong.operands else "overflows or underflows"
        return Cause("exp-overflow", f"{observed}: an exponential {how}, though the result fits")
    return None


def _is_no_power(wrong: Mismatches, limit: float) -> bool:
    """A square or a cube that overflows float16 leaves float32 right on moderate inputs."""
    context = wrong.context
    if limit < _FLOAT16_CUBE or all(t.dtype != "float16" for t in context.data.values()):
        return True
    case = context.in_dtype("float32", ["float16"])
    evidence = context.attempt(case) if case else None
    if not (case and evidence and evidence.inputs):
        return any(math.isclose(limit * k, _FLOAT32_EXP, rel_tol=0.01) for k in _USUAL_FACTORS)
    wide = FailureContext(case, context.op, evidence, context.attempt)
    return context.is_wrong(evidence) or context.fails(scaled(wide, MODERATE / limit / 2))


def _integer_limit(found: WrongRange) -> Cause | None:
    for limit, dtype in _INTEGER_LIMITS.items():
        if math.isclose(found.low, limit, rel_tol=2**-6) and 0 < abs(found.got[0]) <= limit:
            text = f"{found}, where {dtype} ends"
            return Cause("narrow-path", f"{text}: values pass through that type")
    return None


def clamped_tail(wrong: Mismatches) -> Cause | None:
    """A clamp where the function is nearly flat: results stop short of 0, and stay there."""
    if len(wrong.operands) != 1 or not (is_float(wrong.dtype) and wrong.gross and wrong.got.all()):
        return None
    ((i, x),) = wrong.operands.items()
    if not ((np.abs(wrong.got - wrong.exact) < _FLAT) & (np.abs(as_float64(x)) > LARGE)).all():
        return None
    context, worst = wrong.context, int(np.argmin(np.abs(wrong.exact / wrong.got)))
    sizes = np.copysign(np.geomspace(LARGE, MODERATE, _POINTS), float(x[worst]))
    values = round_to(sizes, dtype_name(x.dtype))
    evidence = context.attempt(context.as_vector({i: values}))
    if not (evidence and evidence.outputs):
        return None
    moving = np.flatnonzero(as_float64(evidence.outputs[wrong.position]) != wrong.got[worst])
    if not moving.size or moving[-1] > _POINTS // 2:
        return None
    text = f"the result stays at {wrong.got[worst]:.3g} from {sizes[moving[-1] + 1]:.3g} on"
    return Cause("saturation", f"{text}, as after a clamp")


def _clamp(found: WrongRange) -> Cause | None:
    """The result stays at the value that it had where the range begins, and should move on."""
    got, exact = found.got, found.exact
    if not found.low or got.size < _FEWEST_POINTS or not (np.isfinite(got[0]) and got[0]):
        return None
    stays = (got == got[0]).all() and np.unique(exact).size > 1
    if stays and found.high == np.inf and math.isclose(got[0], exact[0], rel_tol=0.9):
        return Cause("saturation", f"{found}: the result stays at {got[0]:.6g}, as after a clamp")
    return None


def _underflow(wrong: Mismatches, found: WrongRange) -> Cause | None:
    """Infinities and NaNs at tiny inputs. A zero there is likelier a flush or a cancellation."""
    tiny = float(finfo(dtype_name(wrong.operands[found.position].dtype)).tiny)
    is_flush = math.isclose(found.high, tiny, rel_tol=2**-6)
    lost = np.isfinite(found.exact[-1]) and not np.isfinite(found.got[-1])
    if found.high < tiny ** (1 / 3) and lost and not is_flush:
        text = "an intermediate underflows or its reciprocal overflows, though the result fits"
        return Cause("mid-overflow", f"{found}: {text}")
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
    drawn = np.random.default_rng(0).integers(least, most, (2, _POINTS), DTYPES[dtype].numpy)
    wide = context.about(context.as_vector(dict(zip(context.data, drawn, strict=True))))
    if not (there := wide and Mismatches.of(wide)) or there.got.size < _FEWEST_POINTS:
        return None
    for name, sign in (("sum", 1), ("difference", -1)):
        pairs = (map(as_float64, each.operands.values()) for each in (wrong, there))
        if all((np.abs(a + sign * b) >= most).all() for a, b in pairs):
            return Cause("mid-overflow", f"wrong only where the operands' {name} overflows {dtype}")
    return None


def largest_in(x: Array | None) -> float:
    if x is None or not is_float(dtype_name(x.dtype)):
        return 0
    sizes = np.abs(as_float64(x))
    return float(sizes.max(where=np.isfinite(sizes), initial=0))


def scaled(context: FailureContext, factor: float) -> Case:
    """With the inputs that hold large values multiplied by `factor`."""
    return context.with_inputs(lambda x: as_float64(x) * factor if largest_in(x) >= LARGE else x)
