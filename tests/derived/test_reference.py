"""`opconform.reference`: what it makes of a function, and what it refuses."""

import pickle

import numpy as np
import pytest

import opconform
import opref
from opconform._probes import probes
from opref.declare import Indices, Lengths, Refused, Spec
from opref.derived import Untraceable
from support import llm
from support.harness import opconform as command


def dtypes_of(op):
    return [(*each.inputs, "->", *each.outputs) for each in op.signatures]


def shapes_of(op, *shapes, **attrs):
    specs = [Spec(*pair) for pair in zip(shapes, op.signatures[0].inputs, strict=True)]
    return [spec.shape for spec in op.plan(specs, attrs).outputs]


def test_it_is_an_operator_whose_call_gives_the_golden_result():
    x, cos, sin = (np.full(shape, 0.5, np.float16) for shape in ((3, 2, 4), (3, 2), (3, 2)))
    assert isinstance(llm.rope, opref.Operator)
    assert llm.rope(x, cos, sin).dtype == np.float16
    assert llm.rope(x, cos, sin)[0, 0].tolist() == [0, 0, 0.5, 0.5]
    with pytest.raises(Refused, match="R is 2"):
        llm.rope(x[..., :2], cos, sin)


def test_outputs_have_the_first_floats_dtype_their_own_or_a_named_one():
    assert dtypes_of(llm.norm_quant)[1] == (*["float16"] * 3, "->", "int8", "float32", "float16")
    op = opconform.reference(lambda x: (x.astype("float64"), x.argmax(), x > 0), shapes="N")
    assert dtypes_of(op)[2] == ("bfloat16", "->", "bfloat16", "int64", "bool")


def test_keywords_are_attributes_with_a_second_value_to_try():
    def function(x, bias=None, eps=1e-6, k=4, *, causal=True, mode="a", scale=None):
        return x

    op = opconform.reference(function, shapes="N, N", attrs={"mode": ["b"], "scale": [0.5]})
    assert [(part.name, part.optional) for part in op.inputs] == [("x", False), ("bias", True)]
    assert [(a.name, a.kind, a.samples) for a in op.attrs] == [
        ("eps", "float", (0.1,)),
        ("k", "int", (2,)),
        ("causal", "bool", ()),
        ("mode", "str", ("b",)),
        ("scale", "float", (0.5,)),
    ]


def test_the_trace_shows_reduced_dimensions_branch_points_and_loops():
    assert llm.norm_quant.pattern.roles == {"N": "reduced"}
    assert llm.attention.shapes.folded == {"K", "D"}
    op = opconform.reference(
        lambda x, top=6.0: np.where(abs(x) < 1, 0, np.minimum(x, top)), shapes="N"
    )
    assert (op.elementwise, op.boundaries) == (True, {"x": [1, -1, "top"]})
    assert not opconform.reference(lambda x: x[::-1], shapes="N").elementwise
    op = opconform.reference(lambda x: np.stack([row * 2 for row in x]), shapes="M N")
    assert op.pattern.largest == {"M": 300}
    op = opconform.reference(lambda x: np.stack([row * 2 for row in x]), shapes="... N")
    assert (
        max(
            case.inputs[0].shape[0]
            for case in probes(op, ["dimension"])
            if case.inputs[0].shape[1:]
        )
        == 300
    )


def test_indices_masks_and_positive_inputs_are_found_by_trial():
    op = opconform.reference(
        lambda table, at, keep, scale: np.where(keep, table[at] / np.sqrt(scale), 0),
        shapes="V D, T, T D, D",
    )
    assert op.signatures[0].inputs == ("float32", "int64", "bool", "float32")
    assert op.inputs[1].holds == Indices("V")
    assert [part.domain for part in op.inputs[::3]] == [None, (0.125, 2)]


def test_a_function_without_a_rule_is_not_taken_for_one_of_integers():
    with pytest.raises(Untraceable, match=r"numpy\.intersect1d has no rule"):
        opconform.reference(lambda x: np.intersect1d(x, x), shapes="N")


def prefix_sums(x, lengths):
    return np.stack([row[: int(n)].sum() for row, n in zip(x, lengths, strict=True)])


def test_lengths_must_be_stated():
    with pytest.raises(ValueError, match=r'uses lengths as a length.*Lengths\(most="N"\)'):
        opconform.reference(prefix_sums, shapes="B N, B", inputs={"lengths": "int32"})
    op = opconform.reference(
        prefix_sums, shapes="B N, B", inputs=[None, ("int32", Lengths(most="N"))]
    )
    opconform.verify(prefix_sums, op, cases=["*/structure/*B=2,*"], isolate=False).assert_ok()


def test_nested_loops_share_one_budget():
    def function(x):
        return np.array([[value * 2 for value in row] for row in x])

    op = opconform.reference(function, shapes="M N")
    cases = list(probes(op, ["dtype", "dimension"]))
    assert any(case.id.endswith("float32/ordinary") for case in cases)
    assert 300 < max(case.inputs[0].size for case in cases) <= 1200


def test_trials_leave_room_for_distinct_indices():
    inputs = {"at": Indices("V", distinct=True)}
    assert (
        opconform.reference(lambda x, at: x[at], shapes="V, T", inputs=inputs).pattern.where
        == "V >= T"
    )


def test_an_example_gives_shapes_dtypes_and_one_probe():
    x, at = np.ones((5, 8), np.float16), np.array([1, 3], np.int32)
    op = opconform.reference(lambda x, at: x[at].sum(1), example=[x, at])
    assert dtypes_of(op) == [("float16", "int32", "->", "float16")]
    assert op.inputs[1].holds == Indices("5")
    ids = [case.id for case in probes(op)]
    assert any(name.endswith("/example") for name in ids)
    assert any("rise-and-fall" in name for name in ids)


@pytest.mark.parametrize(
    ("function", "shape", "expected"),
    [
        (lambda x: x[:, ::2].T, (100_001, 77_777), (38_889, 100_001)),
        (lambda x: np.concatenate([x, x, x[:1]]).ravel(), (3000, 5000), None),
        (lambda x: x[:, :20], (70, 7000), (70, 20)),
        (lambda x: x.squeeze(), (1, 7000), (7000,)),
    ],
)
def test_the_shapes_of_a_large_call_follow_from_small_ones(function, shape, expected):
    expected = expected or function(np.empty(shape, bool)).shape
    assert shapes_of(opconform.reference(function, shapes="M N"), shape) == [expected]


def test_shapes_on_which_the_function_fails_are_refused():
    op = opconform.reference(lambda x: x.reshape(-1, 4).sum(1), shapes="N")
    assert shapes_of(op, (8000,)) == [(2000,)]
    with pytest.raises(Refused, match="cannot reshape"):
        shapes_of(op, (8001,))


def test_so_is_a_result_whose_shape_depends_on_the_values():
    with pytest.raises(ValueError, match="depends on the values"):
        opconform.reference(lambda x: x[x > 0], shapes="M N")


def test_so_are_shapes_that_work_only_where_two_dimensions_are_equal():
    with pytest.raises(ValueError, match="runs only where K == N"):
        opconform.reference(lambda a, b: a @ b, shapes="M K, N K")


def test_a_kernel_may_use_an_attribute_as_it_is_given_or_as_it_was_written():
    op = opconform.reference(lambda g, beta=0.999: (1 - beta) * g, shapes="N")
    verdicts = [
        opconform.verify(kernel, op, cases="*/dtype/float32/*", isolate=False).ok
        for kernel in (lambda g, beta: (1 - beta) * g, lambda g: 0.001 * g, lambda g: 0.0010001 * g)
    ]
    assert verdicts == [True, True, False]


def test_a_value_that_indices_are_compared_with_is_probed():
    def picked(x, labels, ignored=-100):
        return np.where(labels == ignored, 0, x[np.where(labels == ignored, 0, labels)])

    op = opconform.reference(picked, shapes="V, T", dtypes=["float32"])
    options = {"cases": "*/structure/*", "isolate": False}
    assert opconform.verify(picked, op, **options).ok
    report = opconform.verify(lambda x, labels: x[labels % len(x)], op, **options)
    assert {failure.id[-7:] for failure in report.failures} == {"ignored"}
    assert not opconform.reference(lambda x, at: x[at] * (at != 0), shapes="V, T").sentinels


def test_a_call_that_is_refused_only_with_every_dimension_at_1_is_no_probe():
    op = opconform.reference(lambda x: x * (1 / (x.size - 1)), shapes="M N")
    with pytest.raises(Refused, match="ZeroDivisionError"):
        shapes_of(op, (1, 1))


def accumulate(total, x):
    total += x * x


def test_a_function_that_returns_nothing_has_what_it_writes_as_its_output():
    op = opconform.reference(accumulate, shapes="N, N", dtypes=["float32"])
    assert [part.updates for part in op.outputs] == ["total"]
    opconform.verify(accumulate, op, quick=True, isolate=False).assert_ok()
    assert not opconform.verify(lambda total, x: None, op, quick=True, isolate=False).ok


@opconform.reference(shapes="N")
def with_a_later_helper(x):
    return later_helper(x)


def later_helper(x):
    return x + 1


def test_it_may_call_a_later_function_or_another_reference_and_be_pickled():
    op = opconform.reference(lambda x: with_a_later_helper(x) * 2, shapes="N")
    assert pickle.loads(pickle.dumps(op))(np.ones(2, "float32")).tolist() == [4, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either shapes="),
        ({"shapes": "M N, N"}, "are for 2 inputs, but the function takes x; spaces part"),
        ({"shapes": "M (N"}, "column 3: this bracket is never closed"),
        ({"shapes": "M N", "where": "K > 1"}, "K is neither"),
        ({"shapes": "M N", "where": "M > N and N > M"}, "no sizes were found"),
        ({"shapes": "N"}, r"test_reference.py:\d+: .* fails on the shapes 'N', with AxisError"),
        ({"shapes": "M N", "outputs": ["int8", None]}, "outputs= has 2 entries"),
        ({"shapes": "M N", "outputs": "int7"}, "'int7' is not a dtype"),
        ({"shapes": "M N", "products": "fast"}, "products= is one of .*tf32"),
        ({"shapes": "M N", "arrays": "jax"}, '"numpy" or "torch"'),
        ({"shapes": "M N", "inputs": {"z": "int8"}}, "names z, but there are only x"),
        ({"shape": "M N"}, "no keyword shape; there are"),
        ({"example": [np.empty((4096, 4096), bool)]}, "more than 8,388,608 elements"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        opconform.reference(lambda x: x.sum(1), **options)


PLUGIN = """
import numpy as np
import opconform

@opconform.reference(shapes="M N")
def normalised(x, eps=1e-6):
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + eps)
"""
KERNEL = """
import numpy as np
def normalised(x, eps):
    return x * (np.square(x).mean(-1, keepdims=True) + np.float32(min(eps, 0.25))) ** -0.5
"""


def test_in_a_plugin_file_it_takes_rows(tmp_path):
    (tmp_path / "ops.py").write_text(PLUGIN)
    (tmp_path / "kernel.py").write_text(KERNEL)
    rows = [
        f"{name},normalised,\"(5,70)\",float32,{{'eps':{eps}}}"
        for name, eps in (("a", 0.1), ("b", 0.5))
    ]
    head = "testcase_name,op_name,input_shapes,input_dtypes,attributes"
    (tmp_path / "rows.csv").write_text("\n".join([head, *rows]))
    run = command(tmp_path, "run", "rows.csv", "--plugin=ops.py", "--backend=py:kernel.py")
    assert list(run.statuses().values()) == ["pass", "fail"]
