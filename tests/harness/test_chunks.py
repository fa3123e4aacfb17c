"""A large case is judged in pieces, and gets the findings that judging it whole would give."""

import numpy as np
import pytest

import opref
from opconform._backends.base import Backend
from opconform._checks import pieces
from opconform._data.declared_cases import sample_case
from opconform._judge.check_case import check_case
from opconform._model.settings import Settings
from opref.spec import Sample

SHAPE = (1031, 523)


class Adds(Backend):
    def __init__(self, fault):
        self.fault = fault

    def run(self, call):
        y = call.outputs[0].array
        kept = y[700, 5]
        y[...] = call.inputs[0].array + call.inputs[1].array
        if self.fault:
            y[0, 0] = np.nextafter(y[0, 0], 9)
            y[900, 17], y[700, 5] = 1e6, kept


def evidence(fault):
    op = opref.get("add")
    case = sample_case(op, "large", Sample((SHAPE, SHAPE[1:])), op.signatures[0])
    return check_case(case, op, Adds(fault), Settings())


@pytest.mark.parametrize("fault", [False, True])
def test_pieces_and_the_whole_agree(fault, monkeypatch):
    cut = evidence(fault)
    monkeypatch.setattr(pieces, "_SMALLEST", 2**30)
    whole = evidence(fault)
    assert (len(cut.estimates), len(whole.estimates)) == (0, 1)
    assert cut.findings == whole.findings
    assert cut.accuracy == whole.accuracy
    if fault:
        unwritten, value = cut.findings
        assert "[700, 5]" in unwritten.message
        assert (value.detail["wrong"], value.detail["index"]) == (2, [900, 17])
        assert cut.accuracy.max_ulp > 1e12
    else:
        assert (cut.findings, cut.accuracy.max_ulp) == ([], 0)


class Spoils(Backend):
    """Zeros, but for NaN in the last element of each output."""

    def run(self, call):
        for buffer in call.outputs:
            buffer.array[...] = 0
            buffer.array.flat[-1] = 1 if buffer.array.dtype.kind in "iub" else np.nan


@pytest.mark.parametrize("name", [name for name, op in opref.operators().items() if op.elementwise])
def test_every_elementwise_operator_is_judged_alike_in_pieces(name, monkeypatch):
    op = opref.get(name)
    monkeypatch.setattr(pieces, "CHUNK", 20)
    for sample in op.arrange((5, 13)):
        case = sample_case(op, "large", sample, op.signatures[0])
        found = []
        for smallest in (2**30, 0):
            monkeypatch.setattr(pieces, "_SMALLEST", smallest)
            found.append(check_case(case, op, Spoils(), Settings()).findings)
        assert found[0] == found[1]
        # Its default is the mean, which divides by the size of the whole.
        assert pieces.is_chunked(case, op, "bound") == (name != "mse_loss_grad")


def test_a_list_of_large_inputs_is_judged_in_pieces():
    op = opref.get("add_n")
    case = sample_case(op, "large", Sample(((1000, 1000),) * 2), op.signatures[0])
    assert pieces.is_chunked(case, op, "bound")
    assert check_case(case, op, Adds(fault=False), Settings()).findings == []
    assert check_case(case, op, Adds(fault=True), Settings()).findings[-1].detail["index"] == [
        900,
        17,
    ]
