"""The benchmark's rows, its check that both sides agree, and its tables. Nothing here is timed."""

import contextlib
import importlib
from pathlib import Path

import pytest

from opconform._backends.base import Unsupported
from opnative.abi import NativeLibrary, bundled_path

pytestmark = pytest.mark.peers


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("bench")


def test_every_kernel_has_a_row_on_which_its_peer_agrees(bench):
    library, paired = NativeLibrary(bundled_path()), set()
    rows = [row for row in bench.rows(12) if row.dtype not in ("float16", "bfloat16")]
    for row in rows:
        operands = bench.Operands(row)
        with operands.plan(library) as plan, contextlib.suppress(Unsupported, NotImplementedError):
            calls = bench.native_call(plan), bench.peer.peer_call(operands)
            assert bench.peer.disagreement(operands, *calls) is None, row.key
            paired.add(row.op.name)
    timed = {row.key[0] for row in (*rows, *bench.model_rows())}
    assert timed == {info.contract for info in library.operators.values()}
    assert {"adamw_update", "arg_min", "mish_grad", "mse_loss", "mat_mul_v3"} <= paired


def test_the_peer_of_a_real_models_row_agrees(bench):
    library = NativeLibrary(bundled_path())
    assert len({row.key for row in bench.model_rows()}) == len(bench.model_rows())
    for row in {row.op: row for row in bench.model_rows()}.values():  # the others take too long
        call = bench.ModelCall(row, library)
        with call.plan() as plan:
            assert call.disagreement(bench.native_call(plan)) is None, row.key


def test_a_real_models_row_is_compared_with_its_peer(bench):
    import torch

    for function, fault in ((torch.sin, None), (torch.cos, "100% of output 0 differs")):
        row = bench.ModelRow("sin", "transposed", lambda: [torch.randn(5, 3).T], function, None)
        call = bench.ModelCall(row, NativeLibrary(bundled_path()))
        with call.plan() as plan:
            assert call.disagreement(bench.native_call(plan)) == fault


def test_a_peer_that_computes_something_else_or_nothing_is_caught(bench):
    operands = bench.Operands(next(row for row in bench.rows(12) if row.op.name == "sin"))
    x, y = map(bench.peer.as_tensor, (*operands.inputs, *operands.outputs))
    with operands.plan(NativeLibrary(bundled_path())) as plan:
        for wrong in (x.tanh, lambda: y):
            assert "differs" in bench.peer.disagreement(operands, bench.native_call(plan), wrong)
