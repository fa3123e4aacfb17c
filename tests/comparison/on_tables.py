"""The derived bounds on the honest and faulty kernels of tests/reference.

Those tests run as they are, while each result that they submit is also judged by the derived bound.
A kernel is one assertion of a test, in one of its parametrisations.
"""

import inspect
from collections import defaultdict
from pathlib import Path
from unittest import mock

import pytest

import opref
from comparison.bounds import derived
from comparison.formulas import FORMULAS
from comparison.judged import Judged
from comparison.slack import at_each_setting
from opref.bounds import _estimate, rejected

_FOLDER = Path(__file__).parents[1] / "reference"
FILES = (
    *("test_unary_bounds.py", "test_binary_bounds.py", "test_reduction_bounds.py"),
    *("test_adamw_bound.py", "test_fused_steps.py", "test_matmul.py"),
)


class _Listener:
    """A plug-in of pytest."""

    def __init__(self):
        self.kernels = defaultdict(Judged)
        self._test, self._calls = "", {}

    def pytest_runtest_setup(self, item):
        self._test, self._calls = f"{item.path.name}::{item.name}", {}

    def noting(self, evaluate):
        def noted(op, call, inputs, variant=None):
            stated = evaluate(op, call, inputs, variant)
            if variant is None and op.name in FORMULAS:
                bounds = at_each_setting(derived, op, call, inputs)
                for estimate, own in zip(stated, bounds, strict=True):
                    # The estimate is kept, so that no other gets its id.
                    self._calls[id(estimate)] = estimate, op.name, own
            return stated

        return noted

    def rejected(self, estimate, got):
        if id(estimate) in self._calls:
            _, name, own = self._calls[id(estimate)]
            self.kernels[name, self._test, _line()].add(estimate, own, got)
        return rejected(estimate, got)


def _line():
    frame = inspect.currentframe()
    while not frame.f_code.co_name.startswith("test_"):
        frame = frame.f_back
    return frame.f_lineno


def measure():
    """By operator, test and line. It needs a process in which those tests are not yet imported."""
    listener = _Listener()
    with (
        mock.patch.object(opref.Operator, "evaluate", listener.noting(opref.Operator.evaluate)),
        mock.patch.object(opref.bounds, "rejected", listener.rejected),
        mock.patch.object(_estimate, "rejected", listener.rejected),
    ):
        paths = [str(_FOLDER / name) for name in FILES]
        if pytest.main(["-q", "-p", "no:cacheprovider", *paths], [listener]):
            raise RuntimeError("the tests of the stated bounds must pass first")
    return dict(listener.kernels)
