"""The node cases that the onnx package records. Importing an operator's module makes its cases."""

import functools
import importlib
import warnings
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np

from opconform._mappings.onnx.operands import Operand


@dataclass
class Recorded:
    name: str
    model: object
    tensors: list
    rtol: float
    atol: float

    def node(self):
        """With the recorded values in its inputs and outputs. Raises `Inexpressible`."""
        from onnx import TensorProto, numpy_helper

        from opconform._mappings.conversions import need
        from opconform._onnx.dtypes import held_dtype
        from opconform._onnx.reading import read_node

        graph, operands = self.model.graph, {}
        for info, value in zip([*graph.input, *graph.output], self.tensors, strict=True):
            need(info.type.HasField("tensor_type"), f"{info.name} is no tensor")
            held_dtype(info.type.tensor_type.elem_type)
            is_proto = isinstance(value, TensorProto)
            operands[info.name] = Operand(
                np.array(numpy_helper.to_array(value) if is_proto else value)
            )
        return read_node(graph.node[0], self.model.opset_import[0].version, operands)


@functools.cache
def _sources():
    from onnx.backend.test.case import node

    paths = Path(node.__file__).parent.glob("[!_]*.py")
    return {path.stem: path.read_text() for path in paths}


def recorded_cases(op_type):
    from onnx.backend.test.case import node

    named = [stem for stem in _sources() if stem.replace("_", "") == op_type.lower()]
    mentioning = (stem for stem, text in _sources().items() if f'"{op_type}"' in text)
    # Each case would also be expanded into the function that defines its operator, which is slow.
    unexpanded = mock.patch.object(node, "function_testcase_helper", return_value=([], None))
    with unexpanded, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for stem in named or mentioning:
            importlib.import_module(f"{node.__name__}.{stem}")
    return [
        Recorded(case.name, case.model, [*inputs, *outputs], case.rtol, case.atol)
        for case in node._NodeTestCases
        if [each.op_type for each in case.model.graph.node] == [op_type]
        for inputs, outputs in case.data_sets
    ]
