"""The table of boundary and special values, computed by the reference."""

from collections.abc import Iterator, Sequence
from math import inf, isclose, nan
from typing import Any, NamedTuple

import numpy as np
from docutils import nodes

from opconform._data.declared_cases import boundary_points
from opconform._site import markup
from opconform._site.calls import ExampleCall, evaluate, settings, shortest, spelled
from opref import Refused
from opref.declare import Estimate
from opref.dtypes import (
    DTYPES,
    Array,
    Kind,
    components,
    dtype_name,
    finfo,
    holds_complex,
    is_complex,
    is_float,
    round_to,
)
from opref.spec import Attrs

_MOST_COLUMNS = 4  # of inputs


class Point(NamedTuple):
    """A value for each input, and what is special about them."""

    inputs: tuple[Any, ...]
    remark: str
    attrs: Attrs


def value_tables(call: ExampleCall) -> list[nodes.Node]:
    op = call.op
    if op.random or not op.inputs:
        return []
    if not op.elementwise or any(part.many for part in op.inputs):
        return _with_extreme_input(call)
    crossed = len(op.inputs) == 2 and len(op.outputs) == 1 and not op.gradient
    points = [*_boundaries(call), *_pinned(call), *([] if crossed else _extremes(call))]
    if _shows_changes(call):
        points.insert(0, Point(tuple(_typical(call)), "", call.required_attrs))
    if len(op.inputs) == 1:
        points.sort(key=lambda point: _place(point.inputs[0]))
    dtypes = " and ".join(dict.fromkeys(call.signature.inputs))
    attrs = spelled(settings(op, call.required_attrs))
    return [
        markup.para(f"Computed by the reference in {dtypes}", attrs and f", with {attrs}", "."),
        *_usual_inputs(call),
        *([_grid(call)] if crossed else []),
        *([_listing(call, points)] if points else []),
    ]


def _place(value: Any) -> tuple[bool, float]:
    """Where a value stands in a table: NaN last, and a complex one by its real part."""
    real = complex(value).real
    return bool(np.isnan(real)), real


def _typical(call: ExampleCall) -> list[Any]:
    """An unremarkable value of each input, to hold it at while another varies."""
    op, values = call.op, list[Any]()
    for part, slot, dtype in zip(op.inputs, call.slots, call.signature.inputs, strict=True):
        if slot is None or not slot.size:
            values.append(None if part.optional else 1)
        elif op.gradient and part.name == op.gradient.grad:
            values.append(1)
        else:
            values.append(0.5 if len(op.inputs) < 3 and is_float(dtype) else slot.flat[0])
    return values


def _shows_changes(call: ExampleCall) -> bool:
    """Whether a column for each input would crowd out the results."""
    return len(call.op.inputs) > _MOST_COLUMNS


def _usual_inputs(call: ExampleCall) -> list[nodes.Node]:
    if not _shows_changes(call):
        return []
    usual = _assignments(call, _spelled_inputs(_slots_at(call, _typical(call))))
    return [markup.para(f"Unless a row changes them, the inputs are {', '.join(usual)}.")]


def _spelled_inputs(slots: Sequence[Array | None]) -> list[str]:
    return ["absent" if x is None else number(x[0]) for x in slots]


def _assignments(call: ExampleCall, values: Sequence[str]) -> list[str]:
    return [f"{part.name}={text}" for part, text in zip(call.op.inputs, values, strict=True)]


def _changes(call: ExampleCall, values: Sequence[str]) -> str:
    usual = _assignments(call, _spelled_inputs(_slots_at(call, _typical(call))))
    return ", ".join(text for text in _assignments(call, values) if text not in usual) or "none"


def number(value: Any) -> str:
    """The shortest text that tells a value from its neighbours."""
    array = np.asarray(value)
    if holds_complex(array):
        real, imag = map(number, components(array))
        return f"{real}{'' if imag.startswith('-') else '+'}{imag}i"
    if not is_float(dtype_name(array.dtype)):
        return str(array.item())
    return shortest(array).removesuffix(".0").replace("nan", "NaN")


def _specials(dtype: str) -> list[Any]:
    if is_float(dtype):
        return [-inf, -1, -0.0, 0.0, 1, inf, nan]
    if is_complex(dtype):
        return [complex(-1, -0.0), -1 + 0j, 0j, 1j, complex(inf, 1), complex(nan, 1)]
    if DTYPES[dtype].kind is Kind.BOOL:
        return [False, True]
    least, greatest = DTYPES[dtype].limits
    return sorted({least, max(least, -1), 0, 1, greatest})


def _varied(call: ExampleCall, index: int, value: Any, remark: str) -> Point:
    inputs = _typical(call)
    inputs[index] = value
    return Point(tuple(inputs), remark, call.required_attrs)


def _boundaries(call: ExampleCall) -> Iterator[Point]:
    op = call.op
    for i, (part, dtype) in enumerate(zip(op.inputs, call.signature.inputs, strict=True)):
        attrs = {a.name: a.coerce(settings(op, call.required_attrs)[a.name]) for a in op.attrs}
        points = boundary_points(op, part.name, attrs) if is_float(dtype) else []
        for point, declared in zip(points, op.boundaries.get(part.name, ()), strict=False):
            name = declared if isinstance(declared, str) else "a boundary"
            at = round_to(point, dtype)
            near = len(points) <= 3 and np.isfinite(at)  # more would drown the table
            if near:
                yield _varied(call, i, np.nextafter(at, round_to(-inf, dtype)), "one step below")
            yield _varied(call, i, at, f"on {name}")
            if near:
                yield _varied(call, i, np.nextafter(at, round_to(inf, dtype)), "one step above")


def _pinned(call: ExampleCall) -> Iterator[Point]:
    for special in call.op.specials:
        inputs = (*special.inputs, *[None] * len(call.op.inputs))[: len(call.op.inputs)]
        own = {k: v for k, v in special.attrs.items() if call.required_attrs.get(k) != v}
        yield Point(inputs, spelled(own), {**call.required_attrs, **special.attrs})


def _extremes(call: ExampleCall) -> Iterator[Point]:
    few = len(call.op.inputs) < 3
    for i, (usual, dtype) in enumerate(zip(_typical(call), call.signature.inputs, strict=True)):
        if usual is not None and (few or is_float(dtype)):
            for value in _specials(dtype) if few and usual != 1 else _specials(dtype)[-2:]:
                yield _varied(call, i, value, "")
            if call.op.inputs[i].scalar:
                yield _varied(call, i, 0, "")


def _slots_at(call: ExampleCall, inputs: Sequence[Any]) -> list[Array | None]:
    pairs = zip(inputs, call.signature.inputs, strict=True)
    return [None if value is None else round_to([value], dtype) for value, dtype in pairs]


def _texts(output: Array, estimate: Estimate) -> list[str]:
    free = np.broadcast_to(estimate.unspecified, output.shape).ravel()
    signed = np.broadcast_to(estimate.signed_zero, output.shape).ravel()
    texts = []
    for i, value in enumerate(output.ravel()):
        others = [np.broadcast_to(a, output.shape).flat[i] for a in estimate.alternatives]
        values = [value, *(round_to(other, dtype_name(output.dtype)) for other in others)]
        either = is_float(dtype_name(output.dtype)) and not signed[i]
        words = ["±0" if either and v == 0 else number(v) for v in values]
        if estimate.span:
            low, high = (np.broadcast_to(end, output.shape).flat[i] for end in estimate.span)
            ends = [number(round_to(end, dtype_name(output.dtype))) for end in (low, high)]
            words += [" to ".join(ends)] if _is_wide(low, high) and ends[0] != ends[1] else []
        texts.append("unspecified" if free[i] else " or ".join(dict.fromkeys(words)))
    return ["unspecified"] if set(texts) == {"unspecified"} else texts


def _is_wide(low: float, high: float) -> bool:
    """A span of a few roundings is an error bound, and the table shows none of those."""
    return bool(low < high and (high - low >= 1 or not isclose(low, high, rel_tol=1e-4)))


def _results(
    call: ExampleCall, slots: Sequence[Any], attrs: Attrs, variant: str | None = None
) -> list[str]:
    try:
        flat = evaluate(call.op, slots, attrs, variant)
    except Refused:
        return ["refused"] * len(call.op.outputs)
    grouped = flat.like(", ".join(_texts(*output)) or "empty" for output in flat).nested
    return ["; ".join(slot) if isinstance(slot, list) else slot or "absent" for slot in grouped]


def _listing(call: ExampleCall, points: Sequence[Point]) -> nodes.Node:
    op = call.op
    rows: dict[tuple[str, ...], list[str]] = {}
    variants = [variant.name for variant in op.variants]
    for inputs, remark, attrs in points:
        slots = _slots_at(call, inputs)
        shown = _spelled_inputs(slots)
        if _shows_changes(call):
            shown = [_changes(call, shown)]
        results = _results(call, slots, attrs)
        others = [_results(call, slots, attrs, name) for name in variants]
        remarks = [
            f"variant {name} gives {', '.join(other)}"
            for name, other in zip(variants, others, strict=True)
            if other != results
        ]
        if remark:
            remarks.insert(0, remark)
        rows.setdefault((*shown, spelled(attrs)), [*shown, *results, "; ".join(remarks)])
    head = ["Change"] if _shows_changes(call) else [part.name for part in op.inputs]
    given = len(head)
    head += [f"new {p.name}" if p.name == p.updates else p.name for p in op.outputs]
    body: markup.Rows = [
        [*row[:given], *(markup.span("opc-result", text) for text in row[given:-1])]
        for row in rows.values()
    ]
    if any(row[-1] for row in rows.values()):
        head.append("")
        for cells, row in zip(body, rows.values(), strict=True):
            cells.append(markup.span("opc-remark", row[-1]))
    return markup.table(head, body, "opc-values")


def _grid(call: ExampleCall) -> nodes.Node:
    (first, second), dtypes = call.op.inputs, call.signature.inputs
    down, across = ([round_to(v, dtype) for v in _specials(dtype)] for dtype in dtypes)

    def result(a: Array, b: Array) -> nodes.Node:
        text = _results(call, _slots_at(call, (a, b)), call.required_attrs)[0]
        return markup.span("opc-result", text)

    rows: markup.Rows = [[number(a), *(result(a, b) for b in across)] for a in down]
    corner = f"{first.name} ↓  {second.name} →"
    return markup.table([corner, *map(number, across)], rows, "opc-values")


def _with_extreme_input(call: ExampleCall) -> list[nodes.Node]:
    """For operators that mix elements: the example, with its first input made extreme."""
    op, dtype = call.op, call.signature.inputs[0]
    part = op.inputs[0]
    first = call.slots[0][0] if part.many else call.slots[0]
    if first is None or not first.size or part.const:  # a shape or an axis has no extremes
        return []
    changes: list[tuple[str, Any, Any]] = [("The example", slice(0), 0)]
    if is_float(dtype):
        changes += [(f"First element {number(v)}", 0, v) for v in (nan, inf, -inf)]
        changes += [("All -inf", ..., -inf), ("All -0", ..., -0.0)]
        changes += [("All the largest finite value", ..., finfo(dtype).max)]
    else:
        changes += [(f"All {value}", ..., value) for value in _specials(dtype)]
    found = []
    for _, where, value in changes:
        changed = first.copy()
        changed.reshape(-1)[where] = value
        slots = [[changed, *call.slots[0][1:]] if part.many else changed, *call.slots[1:]]
        found.append(_results(call, slots, call.attrs))
    affected = [i for i in range(len(op.outputs)) if len({row[i] for row in found}) > 1] or [0]
    rows: markup.Rows = [
        [markup.span("opc-remark", title), *(markup.span("opc-result", row[i]) for i in affected)]
        for (title, _, _), row in zip(changes, found, strict=True)
    ]
    intro = f"Computed by the reference from the example above, with changes to {part.name}."
    head = [part.name, *(op.outputs[i].name for i in affected)]
    return [markup.para(intro), markup.table(head, rows, "opc-values")]
