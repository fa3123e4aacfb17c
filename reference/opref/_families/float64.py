"""Gives a bundled operator float64 wherever it takes float32, with no word in its declaration.

A declaration relies on computing with more digits and more range than the kernel has. So where a
float64 result has an error bound, the function is run on `numpy.longdouble` arrays.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opref._families.general import wraps_with_call
from opref._operator import Operator
from opref.bounds import Estimate, margin
from opref.bounds._precision import double_precision
from opref.dtypes import Array, is_float
from opref.spec import Attrs, Call, Signature

# The operators that take float32 and not float64, and why.
WITHOUT_FLOAT64 = {"hardtanh_grad": "it keeps the three dtypes of CANN's operator"}

_LARGEST = np.finfo(np.float64).max
_BOUND_NOTE = "In a float64 call, read float64 for float32, with its own u and its own range."


def with_float64(op: Operator) -> Operator:
    """`op` with an optional float64 twin of each float32 signature.

    One that lists float64 itself, or that quantises, stays as it is.
    """
    twins = tuple(_twins(op.signatures))
    if not twins or op.name in WITHOUT_FLOAT64 or any("float64" in s.inputs for s in op.signatures):
        return op
    if op.quantises:
        return op
    wrap = _with_either_default if op.derived else _in_either_precision
    return replace(
        op,
        signatures=op.signatures + twins,
        function=wrap(op, op.function),
        variants=tuple(replace(v, function=wrap(op, v.function)) for v in op.variants),
        bound=f"{op.bound} {_BOUND_NOTE}" if "float32" in op.bound and not op.derived else op.bound,
    )


def _twins(signatures: Sequence[Signature]) -> Iterator[Signature]:
    def doubled(dtypes: tuple[str, ...]) -> tuple[str, ...]:
        return tuple("float64" if dtype == "float32" else dtype for dtype in dtypes)

    for each in signatures:
        if set(filter(is_float, each.inputs)) == {"float32"}:
            yield Signature(doubled(each.inputs), doubled(each.outputs), each.attrs, optional=True)


def _with_either_default(op: Operator, function: Callable[..., Any]) -> Callable[..., Any]:
    """A trace knows float64's own precision, so only the defaults' further digits are left."""

    @wraps_with_call(function)
    def evaluate(*inputs: Any, call: Call, **attrs: Any) -> Any:
        results = function(*inputs, call=call, **attrs)
        if not (_is_float64(call) and (exact := _unrounded_defaults(op, attrs))):
            return results
        others = function(*inputs, call=call, **attrs | exact)
        if len(op.outputs) == 1:
            return _either(results, others)
        return tuple(own and _either(own, x) for own, x in zip(results, others, strict=True))

    return evaluate


def _is_float64(call: Call) -> bool:
    return any(spec and spec.dtype == "float64" for spec in call.inputs)


def _in_either_precision(op: Operator, function: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(function)
    takes_call = "call" in signature.parameters

    @wraps_with_call(function)
    def evaluate(*inputs: Any, call: Call | None = None, **attrs: Any) -> Any:
        keywords = {**attrs, "call": call} if takes_call else attrs
        if call is None or not _is_float64(call):
            return function(*inputs, **keywords)
        with double_precision():
            results = _in_float64(op, function, inputs, keywords)
        return tuple(results) if len(results) > 1 else results[0]

    return evaluate


def _in_float64(
    op: Operator, function: Callable[..., Any], inputs: Sequence[Any], keywords: Attrs
) -> list[Any]:
    """One item for each output."""

    def run(arrays: Sequence[Any], given: Attrs) -> list[Any]:
        results = function(*arrays, **given)
        return [_bounded(op, each) for each in (results if len(op.outputs) > 1 else [results])]

    # A correctly rounded result must come from float64 itself: a wider one would round twice.
    plain = run(inputs, keywords)
    if not any(map(_has_bound, plain)):
        return plain
    wide = list(map(_extended, inputs))
    try:
        readings = [run(wide, keywords)]
    except TypeError:  # it applies a function that has no wider form, like most of scipy's
        wide, readings = list(inputs), [plain]
    if exact := _unrounded_defaults(op, keywords):
        readings.append(run(wide, {**keywords, **exact}))
    return list(map(_merged, plain, *readings))


def _merged(own: Any, *found: Any) -> Any:
    if isinstance(own, list):
        return list(map(_merged, own, *found))
    return _either(*map(_narrowed, found)) if _has_bound(own) else own


def _bounded(op: Operator, result: Any) -> Any:
    """With the operator's `roundings`, which `Operator` would apply in float64 and overflow."""
    if isinstance(result, list):
        return [_bounded(op, member) for member in result]
    if op.roundings is None or not isinstance(result, np.ndarray) or result.dtype.kind != "f":
        return result
    return Estimate(result, op.roundings * np.abs(result), underflow=op.roundings)


def _has_bound(result: Any) -> bool:
    if isinstance(result, list):
        return any(map(_has_bound, result))
    return isinstance(result, Estimate) and result.error is not None


def _extended(slot: Array | list[Array] | None) -> Any:
    if isinstance(slot, list):
        return list(map(_extended, slot))
    return slot.astype(np.longdouble) if slot is not None and slot.dtype.kind == "f" else slot


def _unrounded_defaults(op: Operator, attrs: Attrs) -> dict[str, float]:
    """The defaults in use that float32 does not hold, such as 1 / 6 and 1e-5.

    A kernel that is given one gets it rounded. One that has it built in does not, and is right too.
    """
    return {
        attr.name: attr.default
        for attr in op.attrs
        if attr.kind == "float" and attr.default is not None
        if attrs[attr.name] == attr.coerce(attr.default) != attr.default
    }


def _either(estimate: Estimate, *others: Estimate) -> Estimate:
    return replace(estimate, others=(*estimate.others, *others))


def _narrowed(wide: Estimate) -> Estimate:
    """With float64 values. The errors stay wide, since in units of u they can pass its range."""
    narrow = replace(
        wide,
        value=np.asarray(wide.value, np.float64),
        alternatives=tuple(np.asarray(other, np.float64) for other in wide.alternatives),
        others=tuple(map(_narrowed, wide.others)),
    )
    if not np.isinf(narrow.value).any():
        return narrow
    # A value that overflows by less than its own error may as well come out finite.
    slack = margin(wide, "float64")
    near = np.isinf(narrow.value) & (np.abs(wide.value) - slack <= _LARGEST)
    if not near.any():
        return narrow
    finite = np.where(near, np.copysign(_LARGEST, narrow.value), narrow.value)
    return _either(narrow, replace(narrow, value=finite, others=()))
