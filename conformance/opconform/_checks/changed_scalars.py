"""The contract for a library that may round or clamp a scalar on its way to the kernel."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opref import Operator
from opref.dtypes import Array
from opref.spec import Call, Inputs, Slots

_Readings = Mapping[str, Callable[[Array, str], Array]]


def with_changed_scalars(op: Operator, readings: _Readings) -> Operator:
    """An operator that also admits the results for the scalars as `readings` make them."""
    return replace(op, function=functools.partial(_function, op, readings)) if readings else op


@np.errstate(all="ignore")
def _function(op: Operator, readings: _Readings, /, *slots: Any, call: Call, **_: Any) -> Any:
    inputs: Inputs[Array | None] = Slots(op.inputs, slots)
    dtype = next(spec.dtype for spec in call.inputs if spec)

    def read(name: str, value: Any) -> Any:
        if name not in readings or value is None:
            return value
        changed = readings[name](np.asarray(value), dtype)
        if np.array_equal(changed, value, equal_nan=True):
            return value
        return changed if isinstance(value, np.ndarray) else changed.item()

    attrs = {name: read(name, value) for name, value in call.attrs.items()}
    others = inputs.like(read(p.name, x) for p, x in zip(inputs.parts, inputs, strict=True))
    estimates = op.evaluate(call, inputs)
    pairs = zip((*attrs.values(), *others), (*call.attrs.values(), *inputs), strict=True)
    if any(changed is not given for changed, given in pairs):
        second = op.evaluate(replace(call, attrs=attrs), others)
        both = zip(estimates, second, strict=True)
        estimates = [replace(one, others=(*one.others, other)) for one, other in both]
    results = call.outputs.like(estimates).nested
    return results if len(results) > 1 else results[0]
