"""`arithmetic_in_own_dtype` admits kernels that round each step to 16 bits, and no worse ones."""

from functools import cache, partial

import numpy as np
import pytest

import opconform
import opref
from opconform._backends.base import Backend
from opconform._checks.profiled import under_profile
from opconform._data import draw
from opconform._data.declared_cases import sample_case
from opconform._judge.verdict import judge_case
from opconform._model.errors import UsageError
from opconform._model.settings import Settings
from opconform._probes import probes
from opref.bounds import margin, rejected
from opref.dtypes import round_to
from opref.spec import Sample, Spec
from support import stepwise_kernels as kernels
from support.stepwise_kernels import like

OPS = {**opref.operators(), **{op.name: op for op in kernels.PLAIN}}
KEY = "[profile]\narithmetic_in_own_dtype = "
NARROW = ("float16", "bfloat16")
STEPWISE = (
    *("sigmoid", "swish", "gelu", "leaky_relu", "tanh_grad", "sigmoid_grad", "addcmul", "add_n"),
    *("squared_difference", "softmax_v2", "softmax_grad", "rms_norm", "swiglu", "rope", "centred"),
)


class Kernel(Backend):
    def __init__(self, function):
        self.function = function

    def run(self, call):
        with np.errstate(all="ignore"):
            results = self.function(*(buffer.array for buffer in call.inputs), **call.attrs)
            results = results if isinstance(results, tuple) else [results]
            for buffer, result in zip(call.outputs, results, strict=True):
                buffer.array[...] = result


@cache
def cases_of(name, dtype):
    """Ordinary and special values, and some attributes'."""
    found = probes(OPS[name], ("value", "attribute"), in_full=[dtype])
    own = [c for c in found if {t.dtype for t in c.inputs} == {dtype} and c.inputs[0].shape]
    return own[:3] + own[3:][-6:]


def statuses(expectations, cases, function):
    admitted = (expectations.admit(case).with_options(diagnosed=False) for case in cases)
    return {str(judge_case(c, OPS[c.op], Kernel(function), Settings()).status) for c in admitted}


def admits(profile, op, dtype, inputs, result, **attrs):
    inputs = [round_to(np.asarray(x, float), dtype) for x in inputs]
    call = op.plan([Spec(x.shape, dtype) for x in inputs], attrs)
    (estimate,) = under_profile(op, profile).evaluate(call, inputs)
    return not rejected(estimate, round_to(np.asarray(result, float), dtype)).any()


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("name", STEPWISE)
def test_a_stepwise_kernel_passes_only_with_the_key(load, name, dtype):
    cases, kernel = cases_of(name, dtype), getattr(kernels, name)
    assert "fail" in statuses(load(""), cases, kernel)
    assert statuses(load(KEY + "true"), cases, kernel) - {"skipped", "inconclusive"} == {"pass"}


@pytest.mark.parametrize(("dtype", "factor"), [("float16", 1.02), ("bfloat16", 1.15)])
@pytest.mark.parametrize("name", STEPWISE)
def test_a_result_that_is_too_large_is_still_caught(load, name, dtype, factor):
    def kernel(*inputs, **attrs):
        results = getattr(kernels, name)(*inputs, **attrs)
        first, *rest = results if isinstance(results, tuple) else [results]
        return first * like(first, factor), *rest

    assert "fail" in statuses(load(KEY + "true"), cases_of(name, dtype)[:3], kernel)


@pytest.mark.parametrize("name", ["swish", "swiglu"])
def test_float32_tensors_get_no_allowance(load, name):
    def kernel(x, **attrs):
        return getattr(kernels, name)(x.astype(np.float16), **attrs)

    cases = cases_of(name, "float32")
    assert all("fail" in statuses(load(KEY + "true"), [case], kernel) for case in cases[:2])


def running_sum(x, axes):
    return np.add.accumulate(x, -1, dtype=x.dtype)[..., -1:]


def running_mean(x, axes):
    return running_sum(x, axes) / like(x, x.shape[-1])


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize(
    ("name", "shapes", "part"),
    [
        ("softmax_v2", [(2, 60000)], {"total": running_sum}),
        ("rms_norm", [(2, 16384), (16384,)], {"mean": running_mean}),
    ],
)
def test_a_narrow_accumulator_is_still_caught(load, name, shapes, part, dtype):
    signature = next(s for s in OPS[name].signatures if set(s.inputs) == {dtype})
    cases = [sample_case(OPS[name], "long", Sample(tuple(shapes)), signature)]
    kernel = getattr(kernels, name)
    assert statuses(load(KEY + "true"), cases, kernel) == {"pass"}
    assert statuses(load(KEY + "true"), cases, partial(kernel, **part)) == {"fail"}


def test_so_is_that_of_a_plain_reference(load):
    x, profile = round_to(np.linspace(1, 2, 4096)[None], "bfloat16"), load(KEY + "true").profile
    op = OPS["centred"]
    assert admits(profile, op, "bfloat16", [x], kernels.centred(x))
    assert not admits(profile, op, "bfloat16", [x], kernels.centred(x, running_mean))


@pytest.mark.parametrize("name", ["reduce_sum", "cumsum", "mat_mul_v3", "l2_loss"])
def test_plain_sums_keep_their_bounds(load, name):
    op = OPS[name]
    case = next(c for c in probes(op, ["value"]) if c.inputs[0].dtype == "float16")
    call, inputs = draw(case, op, 0)
    (usual,), (under,) = (
        each.evaluate(call, inputs) for each in (op, under_profile(op, load(KEY + "true").profile))
    )
    assert np.array_equal(margin(usual, "float16"), margin(under, "float16"))
    assert not under.others


def test_the_key_holds_only_within_its_scope_and_is_in_the_head(load):
    expectations = load(KEY + '{ op = "swish", dtype = "fp16" }')
    assert "profile: arithmetic in the tensors' own float16 for swish" in expectations.headline()
    assert statuses(expectations, cases_of("swish", "float16"), kernels.swish) == {"pass"}
    assert "fail" in statuses(expectations, cases_of("swish", "bfloat16"), kernels.swish)
    assert "fail" in statuses(expectations, cases_of("gelu", "float16"), kernels.gelu)
    assert load(KEY + "false").profile.own_dtype is None


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ('"float16"', r"x.toml:3:\d+: .* must be true, false or a table such as"),
        ("{}", "must be true, false or a table"),
        ('{ dtype = "float32" }', r"x.toml:3:\d+: .* is for float16 and bfloat16 only"),
        ('{ op = "swich" }', "unknown operator 'swich'"),
        ('{ ops = "swish" }', "has no key 'ops'"),
    ],
)
def test_a_slip_is_named(load, value, message):
    with pytest.raises(UsageError, match=message):
        load(KEY + value)


def test_a_plain_reference_may_flush_an_intermediate_where_the_profile_says_so(load):
    op = opconform.reference(lambda x, y: x * x * y, shapes="N, N")
    for dtype, x, y, key in (("float32", 1e-20, 1e30, "false"), ("float16", 4e-3, 1e4, "true")):
        plain = load(KEY + key).profile
        flushing = load(f'{KEY}{key}\nflushes_subnormals = "{dtype}"').profile
        assert not admits(plain, op, dtype, [[x], [y]], [0])
        assert admits(flushing, op, dtype, [[x], [y]], [0])
        assert not admits(flushing, op, dtype, [[1000 * x], [1]], [0])
    assert type(under_profile(op, flushing)) is type(op)


def test_a_budget_widens_both_sides_of_a_close_call(load):
    op = opconform.reference(lambda x: np.where(x * 0.1 > 0.3, 5.0, 1.0), shapes="N", name="abs")
    entry = '[[profile.approximate]]\nop = "abs"\nabsolute = 0.25\nreason = "a table"'
    profile = load(entry).profile
    assert not admits(None, op, "float32", [[3]], [5.2])
    assert all(admits(profile, op, "float32", [[3]], [y]) for y in (0.8, 5.2))
    assert not any(admits(profile, op, "float32", [[3]], [y]) for y in (0.7, 5.3))
