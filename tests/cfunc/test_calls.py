"""Plain C functions get the calls that their bindings can express, and no others."""

import json
import shutil

import pytest

import opref
from opconform._backends import load_backend
from opconform._casefiles import read_cases
from opconform._judge.verdict import judge_case
from opconform._model.result import cause_of
from opconform._model.settings import Settings
from support.harness import ROOT, compile_library, opconform

HEAD = "testcase_name,op_name,input_shapes,input_dtypes,layout,attributes\n"
POINTERS = "const float *x, float *y, size_t n"


@pytest.fixture
def judged(bound, tmp_path):
    def judge(line, shapes, layout="dense", attrs="{}", dtypes="float32"):
        op = line.partition(":")[0]
        row = f'row,{op},"{shapes}","{dtypes}",{layout},"{attrs}"'
        (tmp_path / "row.csv").write_text(HEAD + row)
        (case,) = read_cases([tmp_path / "row.csv"], opref.operators(), note=print)
        return judge_case(case, opref.get(op), load_backend(bound(line)), Settings())

    return judge


ANY_LAYOUT = """relu: void relu_any_layout(const float *x, float *y, int r = rank(x),
    const int64_t *shape = shape(x), const int64_t *a = strides(x), const long *b = strides(y))"""
ADD_ROW = "add: void add_row(const float x1[R][C], const float x2[C], float *y, size_t R, size_t C)"
RMS = """rms_norm: void rms(const float x[rows][cols], const float gamma[cols], float *y,
    size_t rows, size_t cols, float epsilon)"""
SUMS = """reduce_sum: void row_sums(const float *x, float *y, size_t rows, size_t cols)
    where axes = -1, keep_dims = any"""
LEAKY = f"leaky_relu: void leaky_relu_f32({POINTERS}, float"
WITH_AXES = {"dtypes": "('float32', 'int32')"}


@pytest.mark.parametrize(
    ("line", "shapes", "others"),
    [
        ("relu: void dense_relu(const float*, float*, size_t);", "(3, 7)", {"layout": "offset"}),
        ("relu: void dense_relu(const float *src, float *dst, size_t blockSize)", "(0,)", {}),
        ("relu: void relu_in_place(float *x, size_t n)", "(3, 7)", {}),
        ("relu: void relu_in_place(float *x -> y, size_t n = dim(x, 0) * 7)", "(3, 7)", {}),
        (f"relu: int relu_answers({POINTERS}, int status = 0) where n % 8 == 0", "(2, 8)", {}),
        (f"relu: void relu_with_scratch({POINTERS}, char scratch[4 * n])", "(9,)", {}),
        (ANY_LAYOUT, "(3, 4, 5)", {"layout": "mixed"}),
        (f"{LEAKY} negative_slope)", "(9,)", {"attrs": "{'negative_slope': 0.3}"}),
        (f"{LEAKY} a = 0.3f) where negative_slope = 0.3", "(9,)",
         {"attrs": "{'negative_slope': 0.3}"}),
        (ADD_ROW, "((2, 3, 3), (3,))", {}),
        ("add_n: void add_all(const float **x, int k = len(x), float *y, size_t n)",
         "(((5,), (5,), (5,)),)", {"attrs": "{'N': 3}"}),
        ("add_n: void add_all(const float **x, int N, float *y, size_t n)", "(((5,), (5,)),)", {}),
        (RMS, "((2, 3, 8), (8,))", {"attrs": "{'epsilon': 0.5}"}),
        (SUMS, "((3, 8), (1,))", {"attrs": "{'axes': [1], 'keep_dims': True}", **WITH_AXES}),
        ("neg: uint16_t negated_f16(uint16_t)", "(9,)", {"dtypes": "float16"}),
        ("is_nan: int is_not_a_number(float x)", "(9,)", {}),
        ("leaky_relu: float leaky_value(float x, float negative_slope)", "(9,)",
         {"attrs": "{'negative_slope': 0.3}"}),
    ],
)  # fmt: skip
def test_a_right_function_passes(judged, line, shapes, others):
    result = judged(line, shapes, **others)
    assert result.status == "pass", result.findings


@pytest.mark.parametrize(
    ("line", "shapes", "others", "reason"),
    [
        (f"relu: void dense_relu({POINTERS})", "(3, 7)", {"layout": "step"}, "takes no strides"),
        (f"relu: void dense_relu({POINTERS})", "(7,)", {"dtypes": "float16"}, "has float16 as x"),
        ("relu: void dense_relu(const float *, float *, int8_t)", "(200,)", {}, "cannot take"),
        (f"relu: void dense_relu({POINTERS}) where n % 8 == 0", "(7,)", {}, "mine.cfunc:2:71"),
        (f"relu: void dense_relu({POINTERS} = 1 / n)", "(0,)", {}, "no value here"),
        (f"relu: int relu_answers({POINTERS}, int s = 561003)", "(0,)", {}, "answered 561003"),
        (f"{LEAKY} a = 0)", "(9,)", {"attrs": "{'negative_slope': 0.3}"}, "negative_slope = 0.0"),
        (ADD_ROW, "((3, 3), (3, 1))", {}, "needs one C"),
        ("add: void add_row(const float *x1, const float *x2, float *y, size_t r = 1, size_t n)",
         "((3, 3), (3,))", {}, "does not broadcast x2"),
        (RMS, "((2, 3, 8), (3, 8))", {}, "needs one cols"),
        (SUMS, "((8, 8), (1,))", {"attrs": "{'axes': [0]}", **WITH_AXES}, "axes = -1 only"),
        ("softplus: float naive_softplus(float)", "(9,)", {"layout": "step"}, "sees no layout"),
    ],
)  # fmt: skip
def test_what_a_binding_cannot_express_is_unsupported(judged, line, shapes, others, reason):
    result = judged(line, shapes, **others)
    assert result.status == "unsupported"
    assert reason in result.findings[0].message


@pytest.mark.parametrize(
    ("line", "layout", "kind", "cause"),
    [
        (f"void relu_overruns({POINTERS})", "dense", "out-of-bounds", "oob-write"),
        (f"void relu_drops_tail({POINTERS})", "dense", "unwritten", "last-tile"),
        (f"void relu_with_scratch({POINTERS}, float scratch[n - 1])",
         "dense", "out-of-bounds", "oob-write"),
        (f"int relu_answers({POINTERS}, int status = -22)", "dense", "rejected", None),
        ("void relu_ignores_stride(const float *x, long s = stride(x), float *y, size_t n)",
         "broadcast", "dirty-read", "strided-in"),
    ],
)  # fmt: skip
def test_a_faulty_function_fails(judged, line, layout, kind, cause):
    result = judged(f"relu: {line}", "(71,)", layout)
    assert (result.status, result.findings[0].kind) == ("fail", kind)
    assert cause is None or cause_of(result).defect == cause


def test_the_obvious_prototype_needs_no_binding(library, tmp_path):
    shutil.copy(library, tmp_path / "libmine.so")
    options = ("--backend=cfunc:libmine.so", "--quick", "--jobs=1", "--max-elements=999")
    run = opconform(tmp_path, "run", "--op=neg", "--op=leaky_relu", "--op=exp", *options)
    assert "taking neg_f32" in run.header["runtime"]
    ran = {(x["op"], x["status"]) for x in run.results.values() if x["status"] != "skipped"}
    # An attribute could stand anywhere, and libm's functions are not this library's.
    assert ran - {("neg", "unsupported")} == {
        ("neg", "pass"),
        *((op, "unsupported") for op in ("leaky_relu", "exp")),
    }
    draft = f"leaky_relu: void leaky_relu_f32({POINTERS}, float negative_slope)"
    assert f"libmine.cfunc, perhaps this: {draft}" in json.dumps(run.results["probe/leaky_relu"])


def test_a_crash_costs_one_case_and_the_bindings_are_part_of_the_build(bound, tmp_path):
    (tmp_path / "rows.csv").write_text(f'{HEAD}r,relu,"(7,)|(8,)",float32,dense,')
    backend = bound(f"relu: void relu_crashes({POINTERS})")
    run = opconform(tmp_path, "run", "rows.csv", "--backend", backend, "--jobs=1")
    assert list(run.statuses().values()) == ["crash", "pass"]
    assert f"--backend {backend}" in run.out
    assert len(run.header["contents"]) == 2


def test_an_overflow_is_diagnosed_in_a_function_of_values(bound, tmp_path):
    backend = bound("softplus: float naive_softplus(float x)")
    words = ("--backend", backend, "--jobs=1", "--case=probe/softplus/value/float32/*")
    run = opconform(tmp_path, "run", *words)
    assert run.code == 1
    assert "exp-overflow: wrong for x between 88.7 and" in run.out


def test_the_example_passes(tmp_path):
    example = ROOT / "examples/c_functions"
    compile_library(example / "kernels.c", tmp_path).rename(tmp_path / "kernels.so")
    shutil.copy(example / "kernels.cfunc", tmp_path)
    ops = ("relu", "neg", "leaky_relu", "softmax_v2", "mat_mul_v3", "reduce_sum")
    words = ("--backend=cfunc:kernels.so", "--probes=none", "--jobs=1", "--max-elements=20000")
    run = opconform(tmp_path, "run", *(f"--op={op}" for op in ops), *words)
    assert run.code == 0, run.out + run.err


def test_the_systems_libm_is_judged(tmp_path):
    backend = f"--backend=cfunc:{ROOT / 'examples/libm/libm.cfunc'}"
    run = opconform(tmp_path, "run", "--op=sqrt", "--op=mod", "--probes=none", "--jobs=1", backend)
    assert run.code == 0, run.out + run.err
