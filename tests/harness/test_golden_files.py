"""A row's golden file replaces the reference's values, and nothing else of the contract."""

import numpy as np
import pytest

import opref
from opconform._data.declared_cases import sample_case
from opconform._model.sources import Values
from support.kernels import judge


def status(name, dtype, inputs, golden, got):
    op = opref.get(name)
    signature = next(s for s in op.signatures if s.inputs[0] == dtype)
    case = sample_case(op, "row", next(iter(op.arrange((len(got),)))), signature)
    case = case.changed({i: {"source": Values(x), "fixed": True} for i, x in enumerate(inputs)})

    def answers(call):
        call.outputs[0].array[...] = got

    return judge(case.with_conditions(goldens={0: Values(golden)}), answers).status


@pytest.mark.parametrize(
    ("name", "dtype", "inputs", "golden", "admitted", "refused"),
    [
        # An unspecified element.
        ("div", "int32", ([6, 6], [0, 3]), [-1, 2], [99, 2], [-1, 3]),
        # A zero of either sign.
        ("floor_mod", "float32", ([4, 5], [2, 2]), [0.0, 1], [-0.0, 1], [0.0, -1]),
        # An alternative, whichever of the two the file holds.
        ("maximum", "float32", ([0.0, 1], [-0.0, 2]), [0.0, 2], [-0.0, 2], [0.0, 1]),
        ("maximum", "float32", ([0.0, 1], [-0.0, 2]), [-0.0, 2], [0.0, 2], [-0.0, 1]),
        # Where the file contradicts the reference, the reference's value is no alternative.
        ("maximum", "float32", ([0.0, 1], [-0.0, 2]), [5, 7], [5, 7], [5, 2]),
        ("maximum", "float32", ([0.0, 1], [-0.0, 2]), [5, 7], [5, 7], [-0.0, 7]),
    ],
)
def test_what_is_open_stays_open(name, dtype, inputs, golden, admitted, refused):
    for got, due in ((golden, "pass"), (admitted, "pass"), (refused, "fail")):
        assert status(name, dtype, inputs, golden, np.array(got)) == due
