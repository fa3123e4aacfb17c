"""What an elementwise contract gives at special values, computed by its reference."""

import itertools
from collections.abc import Iterator, Sequence
from math import inf, nan

import numpy as np

from opconform._checks.values import show
from opref import Operator
from opref.bounds import Estimate, rejected
from opref.dtypes import is_float, round_to
from opref.spec import Attrs, Signature, Spec

_VALUES = (-inf, -1.0, -0.0, 0.0, 1.0, inf, nan)


def special_values(op: Operator) -> str:
    """A table for up to two inputs, and then the results that the declaration pins."""
    signature = next((s for s in op.signatures if s.inputs[:1] == ("float32",)), None)
    if not (signature and op.elementwise) or op.random or any(part.many for part in op.inputs):
        return ""
    try:
        calls = [(each.inputs, each.attrs) for each in op.specials]
        pinned = [f"{_call(op, *call)} gives {_result(op, signature, *call)}" for call in calls]
        return "\n".join([*_table(op, signature), *pinned])
    except Exception:  # a plug-in that takes no such call, or whose mistake its cases report
        return ""


def _table(op: Operator, signature: Signature) -> Iterator[str]:
    names = [part.name for part in op.inputs if not part.optional]
    if len(names) > 2 or set(signature.inputs[: len(names)]) != {"float32"}:
        return
    rows = [[" \\ ".join(names), *(f"{x:g}" for x in _VALUES)]]
    for first in itertools.product(_VALUES, repeat=len(names) - 1):
        title = f"{first[0]:g}" if first else ", ".join(part.name for part in op.outputs)
        rows.append([title, *(_result(op, signature, (*first, x), {}) for x in _VALUES)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    settings = _call(op, (), _required(op))
    yield f"In float32, with {settings}:" if settings else "In float32:"
    for row in rows:
        yield "  ".join(text.rjust(width) for text, width in zip(row, widths, strict=True))


def _required(op: Operator) -> Attrs:
    return {attr.name: attr.samples[0] for attr in op.attrs if attr.required and attr.samples}


def _call(op: Operator, values: Sequence[float], attrs: Attrs) -> str:
    given = (f"{part.name}={x:g}" for part, x in zip(op.inputs, values, strict=False))
    return ", ".join([*given, *(f"{name}={value!r}" for name, value in attrs.items())])


def _result(op: Operator, signature: Signature, values: Sequence[float], attrs: Attrs) -> str:
    arrays = [round_to([x], dtype) for x, dtype in zip(values, signature.inputs, strict=False)]
    inputs = [*arrays, *[None] * (len(op.inputs) - len(arrays))]
    specs = [Spec((1,), x.dtype.name) if x is not None else None for x in inputs]
    call = op.plan(specs, {**_required(op), **signature.attrs, **attrs})
    pairs = zip(op.evaluate(call, inputs), call.outputs, strict=True)
    return ", ".join(_passing(estimate, spec.dtype) for estimate, spec in pairs)


def _passing(estimate: Estimate, dtype: str) -> str:
    if np.any(estimate.unspecified):
        return "any"
    results = [round_to(x, dtype).reshape(-1)[:1] for x in (estimate.value, *estimate.alternatives)]
    texts = [show(x[0]).removesuffix(".0") for x in results]
    if texts[0] in ("0", "-0") and is_float(dtype):
        either = not rejected(estimate, -results[0].reshape(estimate.value.shape)).any()
        texts = ["+-0" if either and text in ("0", "-0") else text for text in texts]
    return " or ".join(dict.fromkeys(texts))
