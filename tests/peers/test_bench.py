"""The benchmark's rows, its check that both sides agree, and its tables. Nothing here is timed."""

import contextlib
import dataclasses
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
    assert {row.op.name for row in rows} == {info.contract for info in library.operators.values()}
    assert {"adamw_update", "arg_min", "mish_grad", "mse_loss", "mat_mul_v3"} <= paired


def test_a_peer_that_computes_something_else_or_nothing_is_caught(bench):
    operands = bench.Operands(next(row for row in bench.rows(12) if row.op.name == "sin"))
    x, y = map(bench.peer.as_tensor, (*operands.inputs, *operands.outputs))
    with operands.plan(NativeLibrary(bundled_path())) as plan:
        for wrong in (x.tanh, lambda: y):
            assert "differs" in bench.peer.disagreement(operands, bench.native_call(plan), wrong)


def test_saved_pieces_make_a_page_that_names_each_shortfall(bench, tmp_path):
    report, saved, page = bench.report, tmp_path / "figures.jsonl", tmp_path / "page.md"
    fast = report.Figure("abs", "", "float32", 24, 0.001, 0.002, 1.2, "Plain", 0.95, "A machine.")
    slow = dataclasses.replace(fast, op="neg", peer=0.0005)
    alone = dataclasses.replace(fast, op="add_n", peer=None)
    for figure in (dataclasses.replace(fast, peer=0.0001), slow, alone, fast):
        report.save(figure, saved)
    page.write_text(f"Before\n{report.START}\nStale\n{report.END}\nAfter\n")
    report.write_page(list(report.load(saved).values()), page)
    text = page.read_text(encoding="utf-8")
    assert "| Plain | 2^24 | 0.95x | 1 of 2 | 0.50x | 1.00x | `neg` float32 0.50x |" in text
    assert "timed alone: `add_n`." in text
    assert [word in text for word in ("Before", "Stale", "After")] == [True, False, True]
