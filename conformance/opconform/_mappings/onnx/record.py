"""The record of an ONNX operator."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from opconform._mappings.conversions import UNCHANGED, Conversion, Inexpressible, need
from opconform._mappings.onnx.operands import DISCARDED, Arguments, Node, Operand
from opconform._mappings.records import unknown
from opref import Operator
from opref.dtypes import DTYPES, Shape
from opref.spec import Attrs


@dataclass(frozen=True)
class OnnxOperator:
    """One way in which an ONNX operator and a contract stand for each other.

    An attribute of either side that the record does not mention must have its default.

    Attributes:
        name: As in "Relu" or "com.microsoft.QGemm".
        op: The contract's name.
        inputs: For each of the node's inputs, the contract's input or attribute that it is, or None
            if it must be absent. Left out, they are the contract's inputs that no attribute gives.
        outputs: Likewise. None marks one that a node must have and the contract lacks.
        attrs: The node's attributes that are the contract's attribute or input of the same name.
        renamed: The others, each with its name in the contract.
        convert: For those whose values differ, by the node's name for them.
        fixed: The values that the node's attributes must have for the contract to apply.
        given: The values that the contract's attributes have for any node.
        irrelevant: Attributes of either side that make no difference to the other.
        variant: The contract's variant that the operator means.
        opset: The version that the backend must use, if not the newest.
        to_call: Replaces the fields from `inputs` to `convert` in reading a node. It takes the
            node's inputs, and as keywords `out`, which is the list of its outputs, the attributes
            that it reads, and `opset` if it wishes. It raises `Inexpressible` to decline.
        to_node: The like, from the contract's inputs, outputs and attributes.
        runs: False if the backend is not to run the contract's rows and probes as this operator.
    """

    name: str
    op: str
    _: KW_ONLY
    inputs: Sequence[str | None] | None = None
    outputs: Sequence[str | None] | None = None
    attrs: Sequence[str] = ()
    renamed: Mapping[str, str] = field(default_factory=dict)
    convert: Mapping[str, Conversion] = field(default_factory=dict)
    fixed: Attrs = field(default_factory=dict)
    given: Attrs = field(default_factory=dict)
    irrelevant: Sequence[str] = ()
    variant: str | None = None
    opset: int | None = None
    to_call: Callable[..., Arguments] | None = None
    to_node: Callable[..., Arguments] | None = None
    runs: bool = True

    @property
    def targets(self) -> dict[str, str]:
        """The contract's name for each of the node's attributes."""
        return {**{name: name for name in self.attrs}, **self.renamed}

    def input_names(self, op: Operator) -> Sequence[str | None]:
        if self.inputs is not None:
            return self.inputs
        return [part.name for part in op.inputs if part.name not in self.targets.values()]

    def output_names(self, op: Operator) -> Sequence[str | None]:
        return [part.name for part in op.outputs] if self.outputs is None else self.outputs

    def faults(self, op: Operator) -> Iterator[str]:
        """What the record says of `op` that is not so. Each continues "the record ..."."""
        attrs = [attr.name for attr in op.attrs]
        either = [*(part.name for part in op.inputs), *attrs]
        named = [*filter(None, self.inputs or ()), *self.targets.values()]
        yield from unknown("input or attribute", named, either)
        yield from unknown("attribute", list(self.given), attrs)
        outputs = [part.name for part in op.outputs]
        yield from unknown("output", list(filter(None, self.outputs or ())), outputs)
        variants = [variant.name for variant in op.variants]
        yield from unknown("variant", [self.variant] if self.variant else [], variants)

    def call_by_names(self, op: Operator, node: Node) -> Arguments:
        """What `to_call` would give."""
        lists = {part.name for part in op.inputs if part.many}
        found = _by_name(self.input_names(op), node.inputs, lists)
        shape = _first_shape(node.inputs)
        for name, target in self.targets.items():
            if (value := node.attrs.get(name)) is not None:
                found[target] = self.convert.get(name, UNCHANGED).to_contract(value, shape)
        lists = {part.name for part in op.outputs if part.many}
        outputs = _by_name(self.output_names(op), node.outputs, lists, spare=True)
        inputs = [found.pop(part.name, None) for part in op.inputs]
        return Arguments(inputs, [outputs.get(part.name) for part in op.outputs], **found)

    def node_by_names(
        self, op: Operator, inputs: Sequence[Any], outputs: Sequence[Any], attrs: Attrs
    ) -> Arguments:
        """What `to_node` would give."""
        names, found = self.input_names(op), dict(attrs)
        for part, slot in zip(op.inputs, inputs, strict=True):
            mentioned = part.name in names or part.name in self.targets.values()
            need(slot is None or mentioned, f"takes no {part.name}")
            found[part.name] = _as_onnx_takes(slot, scalar=part.scalar, const=part.const)
        shape, keywords = _first_shape(inputs), {}
        for name, target in self.targets.items():
            value = found[target]
            value = value.value.tolist() if isinstance(value, Operand) else value
            if value is not None:
                keywords[name] = self.convert.get(name, UNCHANGED).to_function(value, shape)
        written = {part.name: slot for part, slot in zip(op.outputs, outputs, strict=True)}
        return Arguments(
            [found[name] if name else None for name in names],
            [written[name] if name else DISCARDED for name in self.output_names(op)],
            **keywords,
        )


def _by_name(
    names: Sequence[str | None],
    operands: Sequence[Operand | None],
    lists: set[str],
    spare: bool = False,
) -> dict[str, Any]:
    """A list takes all the operands from its place on. Only with `spare` may some be left over."""
    found: dict[str, Any] = {}
    for place, operand in enumerate(operands):
        name = names[place] if place < len(names) else None
        if name in lists:
            return {**found, name: list(operands[place:])}
        if name:
            found[name] = operand
        elif operand is not None and not spare:
            raise Inexpressible(f"it has no input for {operand.name}")
    return found


def _first_shape(slots: Sequence[Any]) -> Shape:
    first = next(iter(slots), None)
    first = first[0] if isinstance(first, list) else first
    return first.shape if first is not None else ()


def _as_onnx_takes(slot: Any, *, scalar: bool, const: bool) -> Any:
    if not isinstance(slot, Operand):
        return slot
    if const and DTYPES[slot.dtype].is_integer:
        slot = slot.astype("int64")
    return slot[(0,) * slot.ndim] if scalar else slot
