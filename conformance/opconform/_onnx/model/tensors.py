"""Works out each tensor's shape node by node, with the values that shapes are computed from."""

import contextlib
import math
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper
from onnx.external_data_helper import uses_external_data

from opconform._mappings.conversions import Inexpressible
from opconform._mappings.onnx.operands import Operand
from opconform._onnx.dtypes import code_of, held_dtype
from opconform._onnx.schemas import attribute_value
from opref.dtypes import Shape, is_float

# A tensor, or why no contract can take it. One whose shape is unknown has no entry.
Known: TypeAlias = Operand | Inexpressible

_MOST_READ = 1 << 20  # elements of a constant; a larger one is a weight
_MOST_COMPUTED, _MOST_COMPUTED_FLOATS = 1 << 16, 64
_DRAWN = ("Random", "Bernoulli", "Multinomial", "Dropout")


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


class Walk:
    """Goes through a model's nodes, those of its subgraphs too.

    Attributes:
        opsets: By domain, where the standard one is "".
        unread: The constants whose values could not be read.
    """

    def __init__(
        self, model: ModelProto, folder: Path, observed: Mapping[str, tuple[Shape, int]]
    ) -> None:
        self._model, self._folder, self._observed = model, folder, observed
        self.opsets = {_domain(each.domain): each.version for each in model.opset_import}
        self.unread: list[str] = []

    def opset_of(self, node: NodeProto) -> int:
        return int(self.opsets.get(_domain(node.domain), 1))

    def __iter__(self) -> Iterator[tuple[NodeProto, Mapping[str, Known]]]:
        """Each node, with what is known of the tensors that it can name."""
        return self._graph(self._model.graph, ChainMap())

    def _graph(
        self, graph: GraphProto, outer: ChainMap[str, Known]
    ) -> Iterator[tuple[NodeProto, Mapping[str, Known]]]:
        known = outer.new_child()
        declared = {info.name: info.type for info in (*graph.value_info, *graph.output)}
        for info in graph.input:
            _enter(known, info.name, info.type)
        for tensor in graph.initializer:
            self._enter_constant(known, tensor.name, tensor)
        for sparse in graph.sparse_initializer:
            kind = helper.make_tensor_type_proto(sparse.values.data_type, sparse.dims)
            _enter(known, sparse.values.name, kind)
        for node in graph.node:
            for inner in subgraphs(node):
                yield from self._graph(inner, known)
            inferred = self._inferred(node, known)
            for name in filter(None, node.output):
                seen = self._observed.get(name)
                run = seen and helper.make_tensor_type_proto(seen[1], seen[0])
                for kind in filter(None, (declared.get(name), run, inferred.get(name))):
                    _enter(known, name, kind)
            self._compute(node, known)
            yield node, known

    def _enter_constant(
        self, known: MutableMapping[str, Known], name: str, tensor: TensorProto
    ) -> None:
        _enter(known, name, helper.make_tensor_type_proto(tensor.data_type, tensor.dims))
        if isinstance(known.get(name), Operand) and math.prod(tensor.dims) <= _MOST_READ:
            copy = TensorProto()  # reading an external tensor embeds it
            copy.CopyFrom(tensor)
            try:
                folder = str(self._folder) if uses_external_data(tensor) else ""
                known[name] = Operand(numpy_helper.to_array(copy, folder))
            except Exception:
                self.unread.append(name)

    def _inferred(self, node: NodeProto, known: Mapping[str, Known]) -> Mapping[str, TypeProto]:
        if (inputs := _operands(node.input, known)) is None or subgraphs(node):
            return {}
        types = {
            n: helper.make_tensor_type_proto(code_of(x.dtype), x.shape) for n, x in inputs.items()
        }
        small = {
            name: x for name, x in inputs.items() if x.known and x.size <= _MOST_COMPUTED_FLOATS
        }
        try:
            values = {name: numpy_helper.from_array(x.array) for name, x in small.items()}
            schema = onnx.defs.get_schema(node.op_type, self.opset_of(node), _domain(node.domain))
            opsets = list(self._model.opset_import)
            infer = onnx.shape_inference.infer_node_outputs
            return dict(infer(schema, node, types, values, opset_imports=opsets))
        except Exception:  # an operator that onnx does not know, or a node that is not valid
            return {}

    def _compute(self, node: NodeProto, known: MutableMapping[str, Known]) -> None:
        """Gives small outputs their values, if those follow from constants and shapes."""
        inputs, outputs = _operands(node.input, known), _operands(node.output, known)
        if inputs is None or not outputs or _domain(node.domain):
            return
        if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t"):
            self._enter_constant(known, node.output[0], node.attribute[0].t)
            return
        with contextlib.suppress(Exception):  # then they stay unknown
            if all(map(_is_small, outputs.values())):
                for name, value in zip(outputs, self._values(node, inputs), strict=True):
                    like = outputs[name].array
                    known[name] = Operand(np.asarray(value, like.dtype).reshape(like.shape))

    def _values(self, node: NodeProto, inputs: Mapping[str, Operand]) -> Any:
        if node.op_type == "Size":
            return [inputs[node.input[0]].size]
        if node.op_type == "Shape":
            attrs = {each.name: attribute_value(each) for each in node.attribute}
            return [inputs[node.input[0]].shape[attrs.get("start") : attrs.get("end")]]
        if subgraphs(node) or node.op_type.startswith(_DRAWN):
            raise Inexpressible("its values are not fixed")
        values = {name: x.value for name, x in inputs.items()}
        from onnx.reference import ReferenceEvaluator  # slow to import

        names = [
            [helper.make_empty_tensor_value_info(n) for n in side if n]
            for side in (values, node.output)
        ]
        graph = helper.make_graph([node], "node", *names)
        with np.errstate(all="ignore"):
            return ReferenceEvaluator(graph, self.opsets).run(None, values)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _is_small(operand: Operand) -> bool:
    return operand.size <= (_MOST_COMPUTED_FLOATS if is_float(operand.dtype) else _MOST_COMPUTED)


def _operands(names: list[str], known: Mapping[str, Known]) -> dict[str, Operand] | None:
    """None unless all are known as tensors."""
    found = {name: x for name in names if isinstance(x := known.get(name), Operand)}
    return found if found.keys() == set(filter(None, names)) else None


def _enter(known: MutableMapping[str, Known], name: str, kind: TypeProto) -> None:
    """Unless the type leaves something open."""
    if (which := kind.WhichOneof("value")) != "tensor_type":
        if which:
            known[name] = Inexpressible(f"opconform has no {which.removesuffix('_type')}s")
        return
    tensor = kind.tensor_type
    try:
        dtype = held_dtype(tensor.elem_type) if tensor.elem_type else None
        dims = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]
        if dtype and tensor.HasField("shape") and min(dims, default=0) >= 0:
            known[name] = Operand.unknown(tuple(dims), dtype)
    except Inexpressible as reason:
        known[name] = reason
    except ValueError:
        known[name] = Inexpressible("a tensor is too large for numpy")
