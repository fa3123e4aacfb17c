"""Which contracts take float64, and that a detour through float32 never passes for it."""

import numpy as np
import pytest
from scipy import special

import opref
from opconform._data import draw
from opconform._probes.attributes import named_settings
from opconform._probes.builder import ProbeBuilder
from opref._families.float64 import with_float64
from opref.bounds import rejected
from opref.declare import FLOATS, elementwise, normalisation, reduction
from opref.spec import Spec

WIDENED = [op for op in opref.operators().values() if op.signatures[-1].optional]
# On ordinary data, float32 holds their results.
FEW_DIGITS = {"ceil", "floor", "trunc", "sign", "data_compare", "fills", "truncate_div"}


def test_optional_signatures_come_last_and_repeat_none():
    for op in opref.operators().values():
        flags = [signature.optional for signature in op.signatures]
        assert flags == sorted(flags)
        kinds = [(s.inputs, s.outputs, repr(s.attrs)) for s in op.signatures]
        assert all(kinds.count(kind) == 1 for kind, flag in zip(kinds, flags, strict=True) if flag)


def test_hardtanh_grad_keeps_its_three_dtypes():
    assert [s.inputs[0] for s in opref.hardtanh_grad.signatures] == list(FLOATS)
    with pytest.raises(opref.Refused, match="float64"):
        opref.hardtanh_grad(np.ones(2), np.ones(2))


@pytest.mark.parametrize("declare", [elementwise("x"), reduction(), normalisation("x")])
def test_a_users_declaration_gains_no_dtype(declare):
    def own(x, *_):
        return x

    assert {s.inputs[0] for s in declare(own).signatures} == {"float32", "float16", "bfloat16"}


def test_a_function_without_a_wider_form_is_judged_in_float64():
    @elementwise("x", roundings=8)
    def log_gamma(x):
        return special.gammaln(x)

    x = np.array([0.3, 7.1])
    np.testing.assert_array_equal(with_float64(log_gamma)(x), special.gammaln(x))


def test_by_products_are_float64():
    x, gamma = np.arange(6.0).reshape(2, 3), np.ones(3)
    results = (*opref.layer_norm_v4(x, np.array([3])), *opref.rms_norm(x, gamma))
    assert {each.dtype.name for each in results} == {"float64"}


def test_a_float64_call_leaves_the_next_one_its_own_bound():
    x = np.float32([3e38, 3e38])
    call = opref.reduce_sum.plan([Spec((2,), "float32"), Spec((), "int64", np.array(0))], {})
    opref.reduce_sum(x.astype(np.float64), 0)
    (estimate,) = opref.reduce_sum.evaluate(call, [x, np.array(0)])
    assert np.isinf(estimate.alternatives[0])


@pytest.mark.parametrize("op", WIDENED, ids=lambda op: op.name)
def test_each_result_fails_once_it_has_been_through_float32(op):
    builder, signature = ProbeBuilder(op), op.signatures[-1]
    if not builder.samples(builder.shape):
        builder = ProbeBuilder(op, fitting=True)
    floats = [i for i, dtype in enumerate(signature.outputs) if dtype == "float64"]
    caught = set()
    for attrs in ({}, *named_settings(op).values()):
        for draft in builder.call(signature, builder.shape, 0, attrs):
            # Not from the ends of a range alone, which are round numbers.
            call, inputs = draw(draft.case, op, seed=0)
            inputs = [
                x if x is None or x.dtype != np.float64 else np.asarray(x * 0.99) for x in inputs
            ]
            names, found = [part.name for part in op.outputs], op.evaluate(call, inputs)
            given = zip(call.outputs.parts, found, strict=True)
            estimates = {names.index(part.name): estimate for part, estimate in given}
            for i in estimates.keys() & floats:
                value = np.array(estimates[i].value, np.float64)
                with np.errstate(over="ignore"):
                    narrow = value.astype(np.float32).astype(np.float64)
                assert not rejected(estimates[i], value).any()
                moved = (narrow != value) & np.isfinite(value)
                if (moved := moved & ~np.asarray(estimates[i].unspecified)).any():
                    assert rejected(estimates[i], narrow)[moved].mean() > 0.5, attrs
                    caught.add(i)
    assert op.name in FEW_DIGITS or caught == set(floats)
