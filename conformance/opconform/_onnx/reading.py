"""Reads a node of any opset into the form of its operator's newest version."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import NodeProto

from opconform._mappings.conversions import Inexpressible
from opconform._mappings.onnx.operands import Node, Operand, constant
from opconform._onnx.schemas import Schema, attribute_value, full_name, versions

# Attributes that became inputs of another name.
_RENAMED = {"value": "constant_value", "paddings": "pads", "k": "K"}
# A hint about memory, in the first opset.
_MEANINGLESS = "consumed_inputs"


def read_node(proto: NodeProto, opset: int, operands: Mapping[str, Operand]) -> Node:
    """`opset` is that of the node's domain, and `operands` has each tensor that it names."""
    name = full_name(proto.domain, proto.op_type)
    schema = next((each for each in versions(name) if each.since <= opset), None)
    if schema is None:
        raise Inexpressible(f"opset {opset} is not known to have it")
    newest = versions(name)[0]
    defaults = {**newest.defaults, **schema.defaults}
    attrs = defaults | {each.name: attribute_value(each) for each in proto.attribute}
    attrs.pop(_MEANINGLESS, None)
    inputs = _named(proto.input, schema.inputs, operands)
    if schema is not newest:
        inputs = _as_newest(inputs, attrs, schema, newest)
    stated = (key for key, value in attrs.items() if not _same(value, defaults.get(key)))
    outputs = _named(proto.output, schema.outputs, operands)
    outputs += [None] * (len(newest.outputs) - len(outputs))
    return Node(name, inputs, outputs, attrs, schema.since, frozenset(stated))


def _named(
    tensors: Sequence[str], parameters: Sequence[str], operands: Mapping[str, Operand]
) -> list[Operand | None]:
    """One for each parameter at least. Messages call them as the operator's documentation does."""
    extra = range(len(parameters), len(tensors))
    names = [*parameters, *(f"{parameters[-1] if parameters else 'tensor'}[{i}]" for i in extra)]
    padded = [*tensors, *[""] * (len(names) - len(tensors))]
    return [
        replace(operands[tensor], name=name, place=place) if tensor else None
        for place, (tensor, name) in enumerate(zip(padded, names, strict=True))
    ]


def _as_newest(
    inputs: list[Operand | None], attrs: dict[str, Any], schema: Schema, newest: Schema
) -> list[Operand | None]:
    """Takes from `attrs` those that are inputs now."""
    if len(inputs) == len(schema.inputs) and set(schema.inputs) <= set(newest.inputs):
        by_name = dict(zip(schema.inputs, inputs, strict=True))
        inputs = [by_name.get(name) for name in newest.inputs]
    inputs += [None] * (len(newest.inputs) - len(inputs))
    for name in schema.kinds.keys() - newest.kinds.keys():
        target = name if name in newest.inputs else _RENAMED.get(name)
        if target in newest.inputs and (value := attrs.pop(name)) is not None:
            dtype = "float32" if np.asarray(value).dtype.kind == "f" and value != () else "int64"
            if isinstance(value, float) and inputs[0]:
                dtype = inputs[0].dtype
            values = [value] if target == "K" else value
            inputs[newest.inputs.index(target)] = replace(constant(values, dtype), name=target)
    return inputs


def _same(value: Any, default: Any) -> bool:
    return not isinstance(value, np.ndarray) and bool(value == default)
