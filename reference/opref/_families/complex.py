"""Gives an operator on real numbers its optional complex signatures."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from opref._families.general import wraps_with_call
from opref._operator import Operator
from opref.bounds._precision import double_precision
from opref.dtypes import COMPLEXES, DTYPES, is_complex, is_float
from opref.spec import Call, Signature


def also_complex(bound: str = "", *, real_result: bool = False) -> Callable[[Operator], Operator]:
    """Each float32 signature gets a twin for each complex dtype.

    The operator's function gets complex128 arrays in such a call, whatever the variant. `bound` is
    added to its prose. With `real_result`, the outputs have the dtype of one part.
    """

    def extend(op: Operator) -> Operator:
        return replace(
            op,
            signatures=(*op.signatures, *_twins(op, real_result)),
            function=_either(op.function, op.function),
            variants=tuple(
                replace(v, function=_either(v.function, op.function)) for v in op.variants
            ),
            bound=f"{op.bound or 'Exact.'} {bound}" if bound else op.bound,
        )

    return extend


def _twins(op: Operator, real_result: bool) -> Iterator[Signature]:
    def swapped(dtypes: tuple[str, ...], new: str) -> tuple[str, ...]:
        return tuple(new if dtype == "float32" else dtype for dtype in dtypes)

    for dtype in COMPLEXES:
        result = DTYPES[dtype].component.name if real_result else dtype
        for each in op.signatures:
            if set(filter(is_float, each.inputs)) == {"float32"}:
                inputs, outputs = swapped(each.inputs, dtype), swapped(each.outputs, result)
                yield Signature(inputs, outputs, each.attrs, optional=True)


def _either(on_reals: Callable[..., Any], on_complex: Callable[..., Any]) -> Callable[..., Any]:
    takes_call = {f: "call" in inspect.signature(f).parameters for f in (on_reals, on_complex)}

    @wraps_with_call(on_reals)
    def evaluate(*inputs: Any, call: Call | None = None, **attrs: Any) -> Any:
        dtype = call.inputs[0].dtype if call and call.inputs[0] else ""
        function = on_complex if is_complex(dtype) else on_reals
        with double_precision() if dtype == "complex128" else contextlib.nullcontext():
            return function(*inputs, **attrs, **({"call": call} if takes_call[function] else {}))

    return evaluate
