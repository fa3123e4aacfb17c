"""Reductions and products are judged in pieces, as they would be whole, and in little memory."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import opref
from opconform._backends import load_backend
from opconform._backends.base import Backend
from opconform._checks import cuts, pieces
from opconform._data import choose, plan
from opconform._data.declared_cases import sample_case
from opconform._judge.check_case import check_case
from opconform._judge.diagnosis.data import Ordinary, Rising
from opconform._judge.verdict import judge_case
from opconform._model.settings import Settings
from opconform._probes import probes
from opconform._runner.capacity import footprint
from opref import _operator, _streamed
from opref.bounds import margin
from opref.dtypes import round_to
from opref.spec import Sample
from support.harness import IN_FULL, opconform, sampled

CUT = [op for op in opref.operators().values() if op.family in cuts.FAMILIES and not op.elementwise]
STREAMED = [op for op in opref.operators().values() if op.streams]
GROUPS = ("dtype", "axis", "attribute", "value")


def rows_of(op):
    """Its small probes, as rows."""
    # Near overflow, a derived bound leaves more of a whole call open than of a piece.
    groups = GROUPS[:-1] if op.derived else GROUPS
    cases = [x for x in probes(op, groups) if all(0 < t.size < 3000 for t in x.tensors)]
    cases = [x for x in cases if not (x.conditions.refusal or x.conditions.unbiased)]
    return [
        x.with_conditions(steered=False)
        for x in cases[:: max(len(cases) // (12 if IN_FULL else 3), 1)]
    ]


class Spoils(Backend):
    """The reference, but for one element in the middle of each output."""

    def __init__(self, drawn):
        self.estimates = drawn.estimates

    def run(self, call):
        for buffer, estimate in zip(call.outputs, self.estimates, strict=True):
            values = np.array(round_to(estimate.value, buffer.tensor.dtype))
            values.reshape(-1).view(np.uint8)[(values.size // 2 + 1) * values.itemsize - 1] ^= 0x21
            buffer.array[...] = values


@pytest.mark.parametrize("op", sampled(CUT, 8, lambda op: op.name), ids=lambda op: op.name)
def test_pieces_find_what_the_whole_does(op, monkeypatch):
    monkeypatch.setattr("opconform._judge.check_case.admit_dtypes", lambda *_: None)
    for case in (x for x in rows_of(op) if not any(t.is_encoded for t in x.tensors)):
        held = case.outputs if op.streams else case.tensors
        monkeypatch.setattr(cuts, "_LEAST_PIECE", sum(t.size for t in held) // 4 + 1)
        found = []
        for smallest in (2**30, 0):
            monkeypatch.setattr(pieces, "_SMALLEST_TO_CUT", smallest)
            evidence = check_case(case, op, Spoils(choose(case, op, 0)), Settings())
            keys = ("output", "wrong", "total")
            found.append([[f.detail.get(key) for key in keys] for f in evidence.findings])
            found[-1] += [
                f.detail["index"] for f in evidence.findings if f.detail.get("wrong") == 1
            ]
        assert found[0] == found[1], case.id


@pytest.mark.parametrize("op", STREAMED, ids=lambda op: op.name)
def test_a_streamed_reference_gives_the_same_results_and_bounds(op, monkeypatch):
    monkeypatch.setattr(_streamed, "BLOCK", 64)
    monkeypatch.setattr(_streamed, "_LEAST_DEPTH", 5)
    monkeypatch.setattr(_operator, "CannotStream", ())  # so that it cannot fall back
    for case in (x for x in rows_of(op) if "complex" not in x.tensors[0].dtype):
        drawn = choose(case, op, 0)
        whole = replace(op, streams=False).evaluate(drawn.call, drawn.inputs)
        with monkeypatch.context() as patch:
            patch.setattr(
                _operator,
                "is_large",
                lambda x, y=drawn.inputs[:2]: x.size > 8 and any(x is each for each in y),
            )
            streamed = op.evaluate(drawn.call, drawn.inputs)
        for a, b, output in zip(whole, streamed, case.outputs, strict=True):
            slack = margin(a, output.dtype)
            np.testing.assert_allclose(margin(b, output.dtype), slack, 1e-3, err_msg=case.id)
            with np.errstate(all="ignore"):
                same = (a.value == b.value) | (a.value != a.value) & (b.value != b.value)
                gap = np.abs(a.value.astype(float) - b.value)
            assert np.all(same | (gap <= slack / 2) | a.unspecified), case.id
            np.testing.assert_array_equal(a.unspecified, b.unspecified, case.id)


def test_a_cut_that_would_change_the_results_is_not_made(monkeypatch):
    monkeypatch.setattr(pieces, "_SMALLEST_TO_CUT", 0)
    monkeypatch.setattr(cuts, "_LEAST_PIECE", 20)
    op = opref.get("reduce_sum")
    op = replace(op, function=lambda x, *_, **__: np.cumsum(x.sum(1)), streams=False)
    case = row("reduce_sum", (40, 5), (1,), axes=[1])
    drawn = choose(case, op, 0)
    assert pieces.is_chunked(case, op, "bound")
    assert check_case(case, op, Spoils(drawn), Settings()).findings[0].detail["wrong"] == 1


@pytest.mark.parametrize(
    ("name", "shapes", "attrs", "open_axes"),
    [
        ("grouped_bias_add_grad", ((40, 60), (8,)), {}, {1}),
        ("dynamic_quant_v2", ((40, 60), (8, 60), (8,)), {}, set()),
        ("dynamic_quant_v2", ((40, 60), None, None), {}, {0}),
        (
            "conv2dv2",  # whose first three rows see no other row, so that a trial would agree
            ((2, 40, 9, 1), (3, 3, 1, 1), None, None),
            {"data_format": "NHWC", "strides": [1] * 4, "dilations": [1, 4, 4, 1], "pads": [4] * 4},
            {0},
        ),
    ],
)
def test_no_cut_parts_groups_or_windows(name, shapes, attrs, open_axes, monkeypatch):
    monkeypatch.setattr(cuts, "_LEAST_PIECE", 20)
    op = opref.get(name)
    call = plan(sample_case(op, "large", Sample(shapes, attrs), op.signatures[0]), op)
    cutting = cuts.cutting_of(op, call)
    assert {cut.axes[len(shapes)] for cut in (cutting.cuts if cutting else ())} == open_axes


def row(name, *shapes, dtype="float32", **values):
    op = opref.get(name)
    signature = next(x for x in op.signatures if x.inputs[0] == dtype)
    case = sample_case(op, "large", Sample(shapes, {}, values), signature)
    return case.with_conditions(steered=False)


@pytest.mark.parametrize(
    "case",
    [
        row("reduce_sum", (5_000_000,), (1,), axes=[0]),
        row("reduce_max", (3, 1_500_000), (1,), dtype="float16", axes=[0]),
        row("mat_mul_v3", (8, 400_000), (400_000, 4), None, None),
        row("mat_mul_v3", (2100, 16), (16, 2100), (2100,), None),
        row("rms_norm", (2100, 1024), (1024,)),
    ],
    ids=lambda case: case.op,
)
def test_a_large_row_takes_three_times_its_tensors_at_most(case):
    backend, limit = load_backend("cpu"), 3 * sum(tensor.nbytes for tensor in case.tensors)
    tracemalloc.start()
    try:
        assert check_case(case, opref.get(case.op), backend, Settings()).findings == []
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= limit
    assert 0.8 * peak <= footprint(case, "bound") <= limit


def test_a_wrong_result_is_graded_and_diagnosed_in_as_little_memory():
    class Zeros(Backend):
        def run(self, call):
            call.outputs[0].array[...] = 0

    case = row("reduce_max", (2048, 2100), (1,), dtype="float16", axes=[0])
    tracemalloc.start()
    try:
        finding, *_ = judge_case(case, opref.get(case.op), Zeros(), Settings()).findings
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert finding.detail["wrong"] == 2100
    assert peak <= 3 * sum(tensor.nbytes for tensor in case.tensors)


@pytest.mark.parametrize("shape", [(3_000_000,), (2, 1, 1_500_000), (1700, 1700)])
def test_a_diagnosis_draws_large_rising_data_in_little_memory(shape):
    source = Rising(Ordinary((-1, 1), (), 0), falls=False)
    tracemalloc.start()
    try:
        values = source.draw(shape, "float32", np.random.default_rng(0))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (values.shape, values.argmax()) == (shape, values.size - 1)
    assert peak <= 2.5 * values.nbytes
    for axis in range(len(shape)):
        np.testing.assert_array_equal(values.max(axis), values.take(-1, axis))


LONG_ROWS = """testcase_name,op_name,input_shapes,input_dtypes,attributes
sum,reduce_sum,"(500000,),(1,)","('float32','int32')",{'axes':[0]}
mean,reduce_mean,"(500000,),(1,)","('float32','int32')",{'axes':[0]}
dot,mat_mul_v3,"(1,500000),(500000,1)",float32,
"""
HALVES = """
def reduce_sum(x, axes):
    return x[:250_000].sum()
def reduce_mean(x, axes):
    return x[:250_000].mean() / 2
def mat_mul_v3(x1, x2, bias, offset_w):
    return x1[:, :250_000] @ x2[:250_000]
"""


@pytest.mark.parametrize(("backend", "status"), [("cpu", "pass"), ("py:halves.py", "fail")])
def test_a_sum_too_long_for_its_bound_is_tried_on_other_data(tmp_path, backend, status):
    (tmp_path / "rows.csv").write_text(LONG_ROWS)
    (tmp_path / "halves.py").write_text(HALVES)
    done = opconform(tmp_path, "run", "rows.csv", f"--backend={backend}")
    assert done.statuses() == dict.fromkeys(("sum", "mean", "dot"), status)
    assert ("judged on other data" in done.out) == (status == "fail")
    assert "zeros would pass too" not in done.out
