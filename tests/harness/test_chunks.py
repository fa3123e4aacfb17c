"""A large case is judged in pieces, and gets the findings that judging it whole would give."""

import numpy as np
import pytest

import opref
from opconform._backends.base import Backend
from opconform._checks import chunks
from opconform._examination import examine
from opconform._sampling import sample_case
from opconform._settings import Settings
from opref._parts import Sample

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
    return examine(case, op, Adds(fault), Settings())


@pytest.mark.parametrize("fault", [False, True])
def test_pieces_and_the_whole_agree(fault, monkeypatch):
    pieces = evidence(fault)
    monkeypatch.setattr(chunks, "_SMALLEST", 2**30)
    whole = evidence(fault)
    assert (len(pieces.estimates), len(whole.estimates)) == (0, 1)
    assert pieces.findings == whole.findings
    assert pieces.accuracy == whole.accuracy
    if fault:
        unwritten, value = pieces.findings
        assert "[700, 5]" in unwritten.message
        assert (value.detail["wrong"], value.detail["index"]) == (2, [900, 17])
        assert pieces.accuracy.max_ulp > 1e12
    else:
        assert (pieces.findings, pieces.accuracy.max_ulp) == ([], 0)
