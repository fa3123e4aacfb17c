"""numpy kernels with one realistic defect each, and a way to judge them in this process."""

import math

import numpy as np

import opref
from opconform._backends.base import Ability, Backend
from opconform._data.declared_cases import sample_case
from opconform._judge.verdict import judge_case
from opconform._model.result import cause_of
from opconform._model.settings import Settings
from opconform._model.sources import Values
from opref.spec import Sample


class Function(Backend):
    """Calls a function on the inputs, and stores what it returns."""

    abilities = Ability.HOST_MEMORY

    def __init__(self, function):
        self.function = function

    def run(self, call):
        with np.errstate(all="ignore"):
            results = self.function(*(x and x.array for x in call.inputs), **call.attrs)
            results = results if isinstance(results, tuple) else (results,)
            for buffer, result in zip(call.outputs, results, strict=True):
                buffer.array[...] = np.reshape(result, buffer.array.shape)


def judged(op, function, sample, dtype="float32", *, output=None, data=(), seed=0):
    """One dense call. `data` has values for the first inputs, and the others are drawn."""
    op = opref.get(op) if isinstance(op, str) else op
    fitting = (s for s in op.signatures if s.inputs[0] == dtype and output in (None, s.outputs[0]))
    case = sample_case(op, f"{op.name}/{dtype}", sample, next(fitting))
    case = case.changed({i: {"source": Values(values)} for i, values in enumerate(data)})
    return judge_case(case, op, Function(function), Settings(seed=seed))


def of(*shapes, **attrs):
    return Sample(shapes, attrs)


def along_rows(shape, **attrs):
    return Sample((shape, (1,)), attrs, {"axes": [-1], "dimension": [len(shape) - 1]})


def product(m, k, n, transposed=False):
    return of((k, m) if transposed else (m, k), (k, n), None, None, transpose_x1=transposed)


def assert_cause(result, defect, words=""):
    assert result.status == "fail"
    assert not [finding for finding in result.findings if finding.kind == "warning"]
    cause = cause_of(result)
    assert cause.defect == defect, cause
    assert words in cause.message


def work(x):
    return x.astype(np.float64 if x.dtype == np.float64 else np.float32)


def tanh_by_quotient(x):
    e = np.exp(2 * work(x))
    return (e - 1) / (e + 1)


def online_log_sum_exp(x, axes, **_):
    """Rescales by exp(-inf + inf) when a row starts with -inf."""
    top, total = np.full(x.shape[:-1], -np.inf, np.float32), np.zeros(x.shape[:-1], np.float32)
    for column in np.moveaxis(work(x), -1, 0):
        new = np.maximum(top, column)
        top, total = new, total * np.exp(top - new) + np.exp(column - new)
    return top + np.log(total)


def arg_max_in_a_byte(x, axis, **_):
    return np.argmax(work(x), int(axis.flat[0])).astype(np.uint8)


def rms_norm_by(mean_square):
    def rms_norm(x, gamma, epsilon):
        rstd = 1 / np.sqrt(mean_square(x)[..., None] + np.float32(epsilon))
        return work(x) * rstd * work(gamma), rstd

    return rms_norm


def squares_with_padding(x):
    """The lanes past the end of a tile of 64 load 1."""
    return (np.square(work(x)).sum(-1) + -x.shape[-1] % 64) / x.shape[-1]


def squares_in_own_dtype(x):
    return work(x * x).mean(-1)


def layer_norm_centring_its_padding(x, gamma, beta, epsilon, **_):
    x, length = x.astype(np.float64), x.shape[-1]
    mean = x.mean(-1, keepdims=True)
    squares = np.square(x - mean).sum(-1, keepdims=True) + -length % 64 * mean**2
    rstd = (squares / length + epsilon) ** -0.5
    return (x - mean) * rstd * work(gamma) + work(beta), mean, rstd


def softmax_in_own_dtype(x, **_):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / work(e).sum(-1, keepdims=True).astype(x.dtype)


def softmax_summing_in_own_dtype(x, **_):
    e = np.exp(work(x) - work(x).max(-1, keepdims=True))
    return e / work(np.add.accumulate(e.astype(x.dtype), -1)[..., -1:])


def softmax_on_a_short_grid(x, **attrs):
    """A launch has at most 65,535 blocks, one for each row."""
    y = opref.softmax_v2(x, **attrs)
    y.reshape(math.prod(x.shape[:-1]), -1)[65_535:] = 0
    return y


def _operands(x1, x2, transpose_x1, transpose_x2):
    return work(x1.T if transpose_x1 else x1), work(x2.T if transpose_x2 else x2)


def matmul_with_a_wrong_last_band(x1, x2, bias, _, transpose_x1, transpose_x2, **more):
    """The rows of a partial band of 16 are all read from its first."""
    a, b = _operands(x1, x2, transpose_x1, transpose_x2)
    start = len(a) // 16 * 16
    a[start:] = a[start : start + 1] * 0.5
    return a.astype(np.float64) @ b + (0 if bias is None else work(bias))


def matmul_returning_early(x1, x2, bias, _, transpose_x1, transpose_x2, **more):
    a, b = _operands(x1, x2, transpose_x1, transpose_x2)
    y = np.empty((len(a), b.shape[1]), x1.dtype)
    if len(b):
        y[...] = a @ b
    return y
