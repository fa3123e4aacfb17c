"""A backend that gives the reference's results, and small faults to plant in them."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

import opref
from opconform._backends.base import Backend
from opconform._data.declared_cases import sample_case
from opconform._model.layouts import lay_out
from opconform._model.sources import Values
from opref.spec import Sample

PLAIN = np.linspace(0.7, 1.9, 96)
ODD = np.concatenate([PLAIN[:40], [-0.0, np.nan, -0.0, np.nan], PLAIN[44:]])


class Kernel(Backend):
    """The reference, and then each fault in turn. A fault gets the first input and the outputs."""

    def __init__(self, *faults):
        self.faults = faults

    def run(self, call):
        inputs = [buffer.array.copy() for buffer in call.inputs]
        outputs = [buffer.array for buffer in call.outputs]
        results = call.op(*inputs, **call.attrs)
        with np.errstate(all="ignore"):
            for y, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
                y[...] = result
            for fault in self.faults:
                fault(call.inputs[0].array, *outputs)


def adds_zero(x, y, *_):
    y += 0


def loses_nan(x, y):
    y[np.isnan(x)] = 0


def one_wrong(x, *outputs):
    outputs[-1].flat[5] += 1


def a_little_off(x, y, *_):
    y.flat[:30] += 40 * np.spacing(y.flat[:30])


def reads_as_dense(x, y):
    y[...] = np.round(as_strided(x, x.shape, (x.itemsize,)))


def clobbers(x, y):
    x[0] = 9


def case_of(name, values=ODD, layout="dense"):
    op = opref.get(name)
    signature = next(s for s in op.signatures if s.inputs[0] == "float32")
    case = sample_case(op, "row", Sample((np.shape(values),)), signature)
    view = lay_out(layout, np.shape(values))
    return case.changed({0: {"source": Values(values), "view": view}})
