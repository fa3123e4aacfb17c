"""Every memory check, from both sides, on kernels written in numpy."""

import dataclasses
import itertools

import numpy as np
import pytest

import opref
from opconform._backends.base import Backend
from opconform._data.declared_cases import sample_case
from opconform._judge.verdict import judge_case
from opconform._model.layouts import LAYOUTS, lay_out
from opconform._model.settings import Settings
from opconform._model.sources import Range

OP = opref.get("hardtanh")


def verdict(fault=None, layout="dense", compare="bound", source=None):
    class Kernel(Backend):
        def run(self, call):
            x, y, scratch = call.inputs[0], call.outputs[0], call.workspace(16)
            old = y.array.copy()
            y.array[...] = np.clip(x.array, -1, 1)
            if fault:
                fault(x, y, old, scratch)

    shape = (4, 50)
    case = sample_case(OP, "case", next(iter(OP.arrange(shape))), OP.signatures[0])
    x = dataclasses.replace(case.inputs[0], view=lay_out(layout, shape, 0))
    x = dataclasses.replace(x, source=source or x.source)
    y = dataclasses.replace(case.outputs[0], view=lay_out(layout, shape, 1, written=True))
    case = case.with_call(inputs=case.inputs.like([x]), outputs=case.outputs.like([y]))
    result = judge_case(case, OP, Kernel(), Settings(compare=compare))
    return result.status, {finding.kind: finding.message for finding in result.findings}


def past_the_end(x, y, old, scratch):
    y.raw[y.start + y.storage.nbytes :][:4] = 0


def before_the_start(x, y, old, scratch):
    y.raw[y.start - 2] = 0


def past_the_end_with_the_poison(x, y, old, scratch):
    y.raw[y.start + y.storage.nbytes] = 0xFF


def into_a_gap(x, y, old, scratch):
    y.storage[1] = 0


def clobbers(x, y, old, scratch):
    x.array[2, 3] = 9


def skips_the_last(x, y, old, scratch):
    y.array[-1, -1] = old[-1, -1]


def reads_old_output(x, y, old, scratch):
    y.array[0, 0] += 0 * old[0, 0]


def reads_the_workspace(x, y, old, scratch):
    y.array[0, 0] += 0 * scratch.array.view(np.float32)[0]


def drifts(x, y, old, scratch, calls=itertools.count()):  # noqa: B008
    y.array[1, 1] = next(calls)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_right_kernel_passes(layout):
    assert verdict(layout=layout) == ("pass", {})


@pytest.mark.parametrize("compare", ["bound", "close", "mixed", "binary", "cosine"])
@pytest.mark.parametrize(
    ("fault", "kind", "text"),
    [
        (past_the_end, "out-of-bounds", "wrote 4 bytes past output y"),
        (before_the_start, "out-of-bounds", "wrote 2 bytes before output y"),
        (past_the_end_with_the_poison, "out-of-bounds", "past output y"),
        (into_a_gap, "out-of-view", "4 bytes"),
        (clobbers, "input-modified", "1 of 200 elements (first at [2, 3]) of input x"),
        (skips_the_last, "unwritten", "first at [3, 49]"),
        (reads_old_output, "dirty-read", "first at [0, 0]"),
        (reads_the_workspace, "dirty-read", "first at [0, 0]"),
        (drifts, "nondeterministic", "first at [1, 1]"),
    ],
)
def test_a_memory_fault_fails_in_every_mode(fault, kind, text, compare):
    status, findings = verdict(fault, "step", compare)
    assert status == "fail"
    assert text in findings[kind]


def test_an_unwritten_element_shows_even_where_nan_is_expected():
    nans = Range(np.nan, np.nan)
    assert verdict(source=nans) == ("pass", {})
    assert list(verdict(skips_the_last, source=nans)[1]) == ["unwritten", "cause"]


def test_a_failure_of_the_harness_is_not_blamed_on_the_backend():
    class Broken:
        def draw(self, shape, dtype, rng):
            raise RuntimeError("no data")

    assert verdict(source=Broken())[0] == "error"
