"""Writes a node as a model of its own."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, NodeProto, ValueInfoProto, helper, numpy_helper

from opconform._mappings.conversions import need
from opconform._mappings.onnx.operands import DISCARDED, Node, Operand
from opconform._onnx.dtypes import DTYPE_ATTRS, code_of
from opconform._onnx.schemas import Schema, versions

# Since then, new versions of operators have only added dtypes and parameters.
_STABLE_OPSET = 21
_IR_VERSION = 10
_SCALARS = {AttributeProto.INT: int, AttributeProto.FLOAT: float, AttributeProto.STRING: str}
_LISTS = {AttributeProto.INTS: int, AttributeProto.FLOATS: float, AttributeProto.STRINGS: str}


def input_name(place: int) -> str:
    return f"input{place}"


def output_name(place: int) -> str:
    return f"output{place}"


def models_of(node: Node, *, shapes: bool) -> Iterator[bytes]:
    """The node in each opset that can say it, the newest first. `shapes` states the inputs'."""
    domain, _, op_type = node.name.rpartition(".")
    need(versions(node.name), "does not know it")
    inputs, outputs = _trimmed(node.inputs), _trimmed(node.outputs)
    for opset, schema in _opsets(node):
        defaults = {**versions(node.name)[0].defaults, **schema.defaults}
        attrs = {k: v for k, v in node.attrs.items() if not _is_default(v, defaults.get(k))}
        if attrs.keys() <= schema.kinds.keys():
            proto = NodeProto(op_type=op_type, domain=domain)
            proto.attribute.extend(_attribute(k, v, schema.kinds[k]) for k, v in attrs.items())
            yield _model(proto, opset, inputs, outputs, shapes)


def model_of(
    proto: NodeProto,
    opset: int,
    version: int,
    inputs: Sequence[Operand | None],
    outputs: Sequence[Operand | None],
) -> bytes:
    """A node of a model, without its names. A runtime may know its `version` and not its opset."""
    domain = "" if proto.domain == "ai.onnx" else proto.domain
    bare = NodeProto(op_type=proto.op_type, domain=domain, attribute=proto.attribute)
    return _model(bare, max(version, min(opset, _STABLE_OPSET)), inputs, outputs, shapes=True)


def _model(
    proto: NodeProto,
    opset: int,
    inputs: Sequence[Operand | None],
    outputs: Sequence[Operand | None],
    shapes: bool,
) -> bytes:
    proto.input.extend(input_name(i) if x else "" for i, x in enumerate(inputs))
    proto.output.extend(output_name(i) if y else "" for i, y in enumerate(outputs))
    given = [_info(input_name(i), x, shapes) for i, x in enumerate(inputs) if x]
    made = [_info(output_name(i), y, False) for i, y in enumerate(outputs) if y]
    graph = helper.make_graph([proto], proto.op_type, given, made)
    opsets = {"": _STABLE_OPSET, proto.domain: opset}
    imports = [helper.make_opsetid(*each) for each in opsets.items()]
    model = helper.make_model(graph, opset_imports=imports, ir_version=_IR_VERSION)
    return bytes(model.SerializeToString())


def _opsets(node: Node) -> Iterator[tuple[int, Schema]]:
    for schema in versions(node.name):
        if node.opset is None and "." not in node.name:
            yield max(schema.since, _STABLE_OPSET), schema
            if schema.since <= _STABLE_OPSET:
                return
        elif node.opset is None or schema.since <= node.opset:
            yield node.opset or schema.since, schema
            return


def _trimmed(operands: Sequence[Operand | None]) -> Sequence[Operand | None]:
    return operands[: max((i + 1 for i, x in enumerate(operands) if x), default=0)]


def _info(name: str, operand: Operand, shapes: bool) -> ValueInfoProto:
    if operand is DISCARDED:
        return helper.make_empty_tensor_value_info(name)
    shape = operand.shape if shapes else None
    return helper.make_tensor_value_info(name, code_of(operand.dtype), shape)


def _is_default(value: Any, default: Any) -> bool:
    # 0.0 equals -0.0, but does not mean the same.
    signed = isinstance(value, float) and value == 0 and np.signbit(value)
    return not (isinstance(value, np.ndarray) or signed) and bool(value == default)


def _attribute(name: str, value: Any, kind: Any) -> AttributeProto:
    if name in DTYPE_ATTRS and isinstance(value, str):
        value = code_of(value)
    elif kind == AttributeProto.TENSOR:
        value = numpy_helper.from_array(value)
    elif kind in _SCALARS:
        need(np.size(value) == 1, f"takes one {name}")
        value = _SCALARS[kind](np.asarray(value).item())
    elif kind in _LISTS:
        value = [_LISTS[kind](each) for each in np.ravel(value).tolist()]
    return helper.make_attribute(name, value, attr_type=kind)
