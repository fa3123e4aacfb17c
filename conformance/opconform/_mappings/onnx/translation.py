"""Between a node and a contract's call, by the records."""

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import opref
from opconform._mappings.conversions import Inexpressible, LibraryLacks, need
from opconform._mappings.onnx import operators
from opconform._mappings.onnx.operands import Arguments, Node, Operand, constant
from opconform._mappings.onnx.record import OnnxOperator
from opconform._mappings.records import RecordError
from opconform._model.errors import hint
from opref import Operator
from opref.spec import Attrs, Call, Inputs, Outputs, Refused, Slots, Spec


@dataclass(frozen=True)
class NodeCall:
    """A node as a call that its contract accepts. The operands are views of the node's.

    Attributes:
        unjudged: The node's outputs that the contract lacks.
    """

    record: OnnxOperator
    op: Operator
    call: Call
    inputs: Inputs[Operand | None]
    outputs: Outputs[Operand | None]
    unjudged: tuple[str, ...]


@functools.cache
def records(op: str | None = None) -> Sequence[OnnxOperator]:
    """All of them, or those of one contract."""
    modules = pkgutil.iter_modules(operators.__path__, f"{operators.__name__}.")
    written = [each for _, name, _ in modules for each in importlib.import_module(name).OPERATORS]
    written, known = [each for each in written if op in (None, each.op)], opref.operators()
    for each in written:
        missing = [f"names no operator{hint(each.op, known)}"] if each.op not in known else []
        for fault in missing or each.faults(known[each.op]):
            raise RecordError(f"the record of {each.name} for {each.op} {fault}")
    return written


def call_of(node: Node) -> NodeCall:
    """By the first record that takes the node. Raises `Inexpressible` with each one's reason."""
    reasons: dict[str, None] = {}
    for record in records():
        if record.name == node.name:
            try:
                return _call_by(record, opref.operators()[record.op], node)
            except (Inexpressible, Refused) as reason:
                text = str(reason)
                reasons[text if text.startswith(record.op) else f"{record.op}: {text}"] = None
    raise Inexpressible("; ".join(reasons) or "it has no contract")


def node_of(
    record: OnnxOperator,
    op: Operator,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    attrs: Attrs,
    changed: Collection[str],
) -> Node:
    """For nested operands and every attribute, of which `changed` are away from their defaults."""
    for name, value in record.given.items():
        need(name in record.irrelevant or attrs[name] == value, f"cannot set {name}={attrs[name]}")
    named = {*record.targets.values(), *filter(None, record.inputs or ())}
    taken = _keywords(record.to_node, attrs) if record.to_node else named
    if unset := set(changed) - taken - {*record.given, *record.irrelevant}:
        raise LibraryLacks(f"cannot set {min(unset)}")
    if record.to_node:
        keywords = {name: attrs[name] for name in taken & attrs.keys()}
        made = record.to_node(*inputs, out=list(outputs), **keywords)
    else:
        made = record.node_by_names(op, inputs, outputs, attrs)
    given = list(_flat(_with_constants(made.inputs)))
    stated = {**record.fixed, **_plain(made.attrs)}
    return Node(record.name, given, list(_flat(made.outputs)), stated, record.opset)


def _call_by(record: OnnxOperator, op: Operator, node: Node) -> NodeCall:
    made = _read(record, op, node)
    nested = _with_constants(_padded(made.inputs, len(op.inputs)))
    inputs: Inputs[Operand | None] = Slots(op.inputs, nested)
    slots = _padded(made.outputs, len(op.outputs))
    specs = (x and Spec(x.shape, x.dtype, x.array if x.known else None) for x in inputs)
    firsts = [slot[0] if isinstance(slot, list) else slot for slot in slots]
    pairs = list(zip(op.outputs, slots, strict=True))
    omitted = [part.name for part, slot in pairs if slot is None and part.optional]
    attrs = {**record.given, **_plain(made.attrs)}
    call = op.plan(inputs.like(specs), attrs, [x and x.dtype for x in firsts], omitted)
    # An output that the contract insists on has no operand if the node does without it.
    present = [slot for (_, slot), n in zip(pairs, call.outputs.lengths, strict=True) if n]
    outputs = call.outputs.like(_flat(present))
    for part, spec, operand in zip(outputs.parts, call.outputs, outputs, strict=True):
        if operand and operand.shape != spec.shape and not part.data_dependent:
            raise Inexpressible(f"its {part.name} is {spec.shape}, not {operand.shape}")
    judged = {operand.name for operand in outputs if operand}
    unjudged = tuple(x.name for x in node.outputs if x and x.name not in judged)
    return NodeCall(record, op, call, inputs, outputs, unjudged)


def _read(record: OnnxOperator, op: Operator, node: Node) -> Arguments:
    for name, value in record.fixed.items():
        need(node.attrs.get(name) == value, f"it needs {name}={value}")
    offered = {"opset": node.opset, **node.attrs}
    taken = _keywords(record.to_call, node.attrs) if record.to_call else set(record.targets)
    if untaken := node.stated - taken - {*record.fixed, *record.irrelevant}:
        name = min(untaken)
        raise LibraryLacks(f"it cannot take {name}={node.attrs[name]!r:.60}")
    if not record.to_call:
        return record.call_by_names(op, node)
    keywords = {name: offered.get(name) for name in taken - {"out"}}
    return record.to_call(*node.inputs, out=list(node.outputs), **keywords)


def _keywords(function: Callable[..., Any], offered: Collection[str]) -> set[str]:
    """Those that it names, and with `**` all that are offered."""
    names, takes_any = _parameters(function)
    return {*names, *offered} if takes_any else set(names)


@functools.cache
def _parameters(function: Callable[..., Any]) -> tuple[frozenset[str], bool]:
    parameters = inspect.signature(function).parameters.values()
    bound = getattr(function, "keywords", {})  # by `functools.partial`
    names = (p.name for p in parameters if p.kind is p.KEYWORD_ONLY and p.name not in bound)
    return frozenset(names), any(p.kind is p.VAR_KEYWORD for p in parameters)


def _padded(slots: Sequence[Any], count: int) -> list[Any]:
    return [*slots[:count], *[None] * (count - len(slots))]


def _flat(slots: Sequence[Any]) -> Iterator[Operand | None]:
    for slot in slots:
        yield from slot if isinstance(slot, list) else [slot]


def _is_operands(slot: Any) -> bool:
    first = next(iter(slot), 0) if isinstance(slot, list) else slot
    return first is None or isinstance(first, Operand)


def _with_constants(slots: Sequence[Any]) -> list[Any]:
    operands = (x for x in _flat([slot for slot in slots if _is_operands(slot)]) if x)
    floats = next((x.dtype for x in operands), "float32")

    def made(value: Any) -> Operand:
        if isinstance(value, np.ndarray | np.generic):
            return Operand(np.asarray(value))
        kind = np.asarray(value).dtype.kind if np.size(value) else "i"
        return constant(value, {"f": floats, "b": "bool"}.get(kind, "int64"))

    return [slot if _is_operands(slot) else made(slot) for slot in slots]


def _plain(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value.value.tolist() if isinstance(value, Operand) else value
        for name, value in attrs.items()
        if value is not None
    }
