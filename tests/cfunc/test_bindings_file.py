"""A binding is read as people write C, and a bad one is refused with its place and its cause."""

import re

import pytest

import opref
from opconform._backends import load_backend
from opconform._model.errors import UsageError
from support.harness import opconform

GOOD = "relu: void relu_in_place(float *x, size_t n)"


def load(spec):
    backend = load_backend(spec)
    backend.bind(opref.operators(), ())
    return backend


@pytest.mark.parametrize(
    "text",
    [
        'extern "C" void neg_f32(const float* __restrict in, float* out, unsigned long int n);',
        "#include <stddef.h>\n/* two\nlines */ relu : void dense_relu(float const x[], // in\n"
        "  float32_t y[n], size_t n)  # done",
        "relu: void dense_relu(float *y, const float *x, size_t n)",
        "relu: float *dense_relu(float *dst, const float *src, int len)\n  where n > 0 && n < 0x10",
    ],
)
def test_other_ways_to_write_a_prototype(bound, text):
    backend = load(bound(text))
    # The first line takes the place of what would be assumed.
    assert "taking" not in backend.describe() if "neg" in text else not backend.lacks(opref.relu)


def test_a_file_from_windows(library, tmp_path):
    text = f"\ufefflibrary {library}\r\n\r\n{GOOD}\r\n"
    (tmp_path / "mine.cfunc").write_bytes(text.encode())
    assert "bound by" in load(f"cfunc:{tmp_path}/mine.cfunc").describe()
    (tmp_path / "mine.cfunc").write_bytes(text.encode("utf-16"))
    with pytest.raises(UsageError, match=r"mine\.cfunc:1:1: this is not UTF-8"):
        load(f"cfunc:{tmp_path}/mine.cfunc")


# A ^ marks the place that the message must name.
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("^rleu: void dense_relu(const float*, float*, size_t)", "did you mean relu?"),
        ("^silu: void dense_relu(const float*, float*, size_t)", "its contract is swish"),
        ("void ^add_all(const float*, float*, size_t)", "start the line with the operator"),
        ("relu ^= dense_relu", "expected ':'"),
        ("relu: ^dense_relu(x, y, n)", "whole prototype"),
        ("^relu void dense_relu(const float*, float*, size_t)", "put ':' after it"),
        ("relu: void ^relu_f64(const double*, double*, size_t)", "exports no relu_f64"),
        ("exp: float ^expf(float)", "only links against"),
        ("relu: void dense_relu^(const float *x, float *y", "never closed"),
        ("relu: void dense_relu(const ^flaot *x, float *y, size_t n)", "did you mean float?"),
        ("relu: void dense_relu(const float *x ^float *y, size_t n)", "expected ','"),
        (f"{GOOD} ^{{", "without a body"),
        ("relu: void dense_relu(const float *x, const float *^y, size_t n)", "no const"),
        ("relu: void ^dense_relu(const float *x, size_t n)", "is the output y"),
        ("relu: void dense_relu(const float *x, float *y, size_t n, int ^step)", "give it a value"),
        ("relu: void dense_relu(const float *x, float *y, size_t n = ^x)", "write size(x)"),
        (
            "relu: void dense_relu(const float *x, float *y, size_t n = ^__import__('os'))",
            "no function",
        ),
        ("relu: void dense_relu(const float *x, float *y, int n = stride(^x, 1))", "no stride 1"),
        ("relu: void dense_relu(const float *x, float *y, size_t n, void *^scratch)", "its size"),
        ("relu: void ^dense_relu(const uint16_t *x, uint16_t *y, size_t n)", "write the dtype"),
        ("relu: double ^dense_relu(const float *x, float *y, size_t n)", "no integer status"),
        ("neg: float16 negated_f16(float16 ^x)", "cannot be passed by value"),
        (f"{GOOD} where ^n = 8", "with '=='"),
        ("leaky_relu: float leaky_value(float x, float ^negative_slop)", "mean negative_slope?"),
        ("add: void add_row(const float *^a, const float *b, float *y, size_t n)", "inputs x1, x2"),
        ("rms_norm: void rms(const float *^x, const float *gamma, float *y)", "x[rows][cols]"),
        ("reduce_sum: void ^row_sums(const float *x, float *y, size_t n)", "is not given axes"),
        ("add_n: void add_all(const float *^x, float *y, size_t n)", "array of pointers"),
        ("^library other.so", "its second"),
        ("relu: void dense_relu^(int n = " + "(" * 999, "too long"),
    ],
)
def test_a_bad_binding_is_refused_at_its_place(bound, text, cause):
    place = f"mine.cfunc:2:{text.index('^') + 1}: "
    with pytest.raises(UsageError, match=f"{re.escape(place)}.*{re.escape(cause)}"):
        load(bound(text.replace("^", "")))


def test_a_run_stops_at_a_bad_binding_of_any_operator(bound, tmp_path):
    backend = bound(f"{GOOD}\nadd: void add_row(const float *x1, float *y, size_t n)")
    run = opconform(tmp_path, "run", "--op=relu", "--jobs=1", "--backend", backend)
    assert run.code == 2
    assert "mine.cfunc:3:11: add_row is not given x2" in run.err


def test_a_library_with_nothing_to_call_says_what_to_write(tmp_path):
    run = opconform(tmp_path, "run", "--op=exp", "--jobs=1", "--backend=cfunc:libm.so.6")
    assert run.code == 2
    assert "write libm.cfunc" in run.err
