"""An operator's example, as a doctest: the reference's result, then the library's."""

import copy
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from docutils import nodes
from sphinx.util import logging

from opconform._report.words import printable
from opconform._site import markup
from opconform._site.calls import ExampleCall, evaluate, shortest
from opconform._site.model import OperatorEntry, Site
from opnative import NativeError, OpDescription, identifier
from opnative.abi import ERR_INVALID, ERR_NULL
from opref.bounds import rejected
from opref.dtypes import Array, dtype_name, is_float
from opref.spec import Inputs, Slots

_TAKEN = ("np", "nd", "opref", "reference", "float")


def warn(text: str) -> None:
    logging.getLogger(__name__).warning("%s", printable(text), type="opconform", subtype="example")


def example(site: Site, entry: OperatorEntry, call: ExampleCall) -> list[nodes.Node]:
    op = call.op
    attrs = {**call.attrs, **({"seed": call.attrs.get("seed", 0)} if op.random else {})}
    names = [identifier(part.name, _TAKEN) for part in op.inputs]
    function = f"opref.{op.name}" if site.is_bundled(op) else "reference"
    native: list[str] = []
    if entry.description and not entry.disagreements and _fits_the_c_abi(call):
        native = _on_library(site, entry.description, call, attrs, names)
    lines = [">>> import numpy as np"]
    if site.is_bundled(op):
        lines.append(">>> import opref")
    if native:
        lines.append(f">>> from {site.package} import nd")
    for name, part, slot in zip(names, op.inputs, call.slots, strict=True):
        lines.append(f">>> {name} = {_source(slot, plain=part.const)}")
    results = evaluate(op, call.slots, attrs)
    golden = results.like(x for x, _ in results).nested
    outputs = [identifier(part.name, _TAKEN + tuple(names)) for part in op.outputs]
    lines += _shown(function, _arguments(names, attrs), outputs, golden)
    found: list[nodes.Node] = [_doctest("\n".join(lines + native))]
    if not site.is_bundled(op):
        setup = (
            "from opconform._suite.catalogue import catalogue\n"
            f"reference = catalogue({site.plugins!r}).operators[{op.name!r}]"
        )
        found.insert(0, nodes.comment("", testnodetype="testsetup", groups=["default"], test=setup))
        found.append(markup.note(markup.code("reference"), " is the plug-in's operator."))
    return found


def _fits_the_c_abi(call: ExampleCall) -> bool:
    """The C ABI has lists of one length only, and every output, at a shape known in advance."""
    inputs: Inputs[Any] = Slots(call.op.inputs, call.slots)
    outputs = evaluate(call.op, call.slots, call.attrs)
    return inputs.is_even and outputs.is_even and not call.op.data_dependent


def _on_library(
    site: Site,
    description: OpDescription,
    call: ExampleCall,
    attrs: dict[str, Any],
    names: list[str],
) -> list[str]:
    op, path = call.op, site.function(description)
    slots = copy.deepcopy(call.slots)  # a kernel may update its state in place
    given = [
        slot.tolist() if part.const and slot is not None else slot
        for part, slot in zip(op.inputs, slots, strict=True)
    ]
    labels: list[Any] = [
        [f"{name}[{i}]" for i in range(len(slot))] if part.many else name
        for name, part, slot in zip(names, op.inputs, slots, strict=True)
    ]
    python_names = {a.name: a.python_name for a in description.parameters}
    keywords = {python_names.get(name, name): value for name, value in attrs.items()}
    assert site.library is not None  # the description came from it
    function: Any = functools.reduce(getattr, path.split("."), site.library.nd)
    if not site.wrapper(description):  # which takes its lists whole
        given, labels = list(Slots(op.inputs, given)), list(Slots(op.inputs, labels))
    else:
        labels = list(names)
    try:
        result = function(*given, **keywords)
    except NativeError as error:  # others mean no kernel for this dtype, or no device here
        if error.status in (ERR_NULL, ERR_INVALID):
            warn(f"{description.name} refuses its own example: {error}")
        return []
    returned = [part for part in op.outputs if not part.updates] or list(op.outputs)
    flat = list(result) if isinstance(result, list | tuple) else [result]
    _check_results(
        description.name, call, dict(zip(Slots.from_flat(returned, flat).labels, flat, strict=True))
    )
    arguments = _arguments(labels, keywords)
    if len(returned) == 1 or any(part.many for part in returned):
        return list(_shown(f"nd.{path}", arguments, [""], [result]))
    outputs = [identifier(part.name, _TAKEN + tuple(names)) for part in returned]
    return list(_shown(f"nd.{path}", arguments, outputs, flat))


def _check_results(name: str, call: ExampleCall, results: dict[str, Array]) -> None:
    if call.op.random:
        return
    expected = evaluate(call.op, call.slots, call.attrs)
    for label, (golden, estimate) in zip(expected.labels, expected, strict=True):
        got = results.get(label, golden)
        if (got.shape, got.dtype) != (golden.shape, golden.dtype) or rejected(estimate, got).any():
            text = f"{name} fails its own example: {label} is {got.tolist()}, not {golden.tolist()}"
            warn(text)


def _arguments(inputs: Sequence[str], attrs: dict[str, Any]) -> list[str]:
    return [
        *inputs,
        *(
            f"{name}={_literal(value)}"
            if identifier(name) == name
            else f"**{{{name!a}: {_literal(value)}}}"
            for name, value in attrs.items()
        ),
    ]


def _shown(
    function: str, arguments: Sequence[str], names: Sequence[str], values: Sequence[Any]
) -> Iterator[str]:
    """The lines of a doctest that makes the call and shows each of its `values`."""
    targets = f"{', '.join(names)} = " if len(values) > 1 else ""
    yield ">>> " + markup.call_text(targets + function, arguments).replace("\n", "\n... ")
    for name, value in zip(names, values, strict=True):
        if value is None:  # an absent output, for which the prompt would show nothing
            yield from (f">>> {name} is None", "True")
            continue
        if targets:
            yield f">>> {name}"
        yield repr(value)


def _source(slot: Any, *, plain: bool) -> str:
    if isinstance(slot, list):
        return f"[{', '.join(_source(member, plain=plain) for member in slot)}]"
    # A plain float would be written as 1, and read back as an integer.
    if slot is None or (plain and not is_float(dtype_name(slot.dtype))):
        return _literal(slot)
    return f'np.array({_literal(slot)}, "{slot.dtype.name}")'


def _literal(value: Any) -> str:
    if isinstance(value, np.ndarray | list | tuple) and np.ndim(value):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        if not is_float(dtype_name(array.dtype)):
            return repr(array.item())
        value = float(shortest(array))
        if np.isfinite(value) and repr(value) != "-0.0":  # -0 would lose its sign
            return repr(value).removesuffix(".0")
    if isinstance(value, float) and not np.isfinite(value):
        return f'float("{value}")'
    return ascii(value)


def _doctest(text: str) -> nodes.Node:
    node = markup.block(text, "pycon")
    test = re.sub(r"(?m)^$", "<BLANKLINE>", text)
    node.attributes.update(testnodetype="doctest", groups=["default"], test=test)
    return node
