"""Single calls on the `py:` faults: what exposes them, and what the diagnosis makes of it."""

import pytest

import opref
from mutants.catalogue import PYTHON_FAULTS, RIGHT_BACKEND
from opconform._backends import load_backend
from opconform._data.declared_cases import sample_case
from opconform._judge.verdict import judge_case
from opconform._model.layouts import view_of
from opconform._model.result import cause_of
from opconform._model.settings import Settings
from opref.spec import Sample

BY_NAME = {fault.name: fault for fault in PYTHON_FAULTS}


def judged(name, sample, strides=None, dtype="float32", backend=None):
    """The result of one call on a fault. `strides` are those of the first input."""
    fault = BY_NAME[name]
    op = opref.get(fault.op)
    signature = next(each for each in op.signatures if each.inputs[0] == dtype)
    case = sample_case(op, name, sample, signature)
    if strides:
        case = case.changed({0: {"view": view_of(sample.shapes[0], strides)}})
    return judge_case(case, op, load_backend(backend or fault.backend), Settings())


def along(axis, shape, **attrs):
    return Sample((shape, (1,)), attrs, {"axes": [axis], "axis": [axis], "dimension": [axis]})


@pytest.mark.parametrize(
    ("name", "sample", "strides"),
    [
        ("rows-past-grid", Sample(((65_536, 1), (1,), (1,), (1,))), None),
        ("outputs-in-int16", along(1, (32_768, 1)), None),
        (
            "one-transposed-column",
            Sample(((3, 4), (1, 4), None, None), {"transpose_x2": True}),
            None,
        ),
        ("merges-outer-axes", Sample(((2, 2, 2), (2,))), (6, 2, 1)),
        ("long-reversed-column", along(1, (2, 1024, 1)), (-1024, -1, -1)),
    ],
)
def test_the_smallest_telling_call_fails_on_the_fault_alone(name, sample, strides):
    assert judged(name, sample, strides).status == "fail"
    assert judged(name, sample, strides, backend=RIGHT_BACKEND).status == "pass"


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        ("pair-ignores-reverse", along(0, (2, 5), reverse=True)),  # is no stale-cache
        ("pair-ignores-reverse", along(3, (2, 3, 2, 2, 5), reverse=True)),  # nor a rank-edge
        ("two-channels-interleaved", Sample(((3, 2, 5), (2,)), {"data_format": "NCDHW"})),
    ],
)
def test_a_control_that_changes_a_dimension_by_the_way_names_no_false_cause(name, sample):
    result = judged(name, sample)
    assert result.status == "fail"
    assert {f.detail["class"] for f in result.findings if f.kind == "cause"} <= {None, "attr-path"}


def test_a_narrow_accumulator_on_a_strided_path_is_no_misread_stride():
    result = judged("strided-total-in-dtype", along(1, (9, 300)), (600, 2), "bfloat16")
    assert cause_of(result).defect == "narrow-acc"


def test_a_misread_stride_in_16_bits_is_still_one():
    result = judged("batch-innermost", along(1, (3, 9, 5)), (1, 15, 3), "bfloat16")
    assert cause_of(result).defect == "strided-in"


def test_zeros_for_slices_of_both_signs_are_no_seed():
    result = judged("rows-in-int16", Sample(((32_800, 1), (1,))))
    assert cause_of(result).defect == "size-limit"
