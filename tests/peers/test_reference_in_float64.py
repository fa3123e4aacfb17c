"""Every contract has an independent implementation that runs against it.

Wherever PyTorch can, it checks the reference in float64, on ordinary values. Edges are for the
probes. Here the question is whether a reference computes the right function, to far more digits
than any bound relies on. For any other contract a bundled kernel must stand in.
"""

import dataclasses
import json

import numpy as np
import pytest

import opref
from opconform._backends import load_backend
from opconform._backends.base import Unsupported
from opconform._data import draw
from opconform._judge.verdict import judge_case
from opconform._model.result import Status
from opconform._model.settings import Settings
from opconform._probes import probes
from opconform._probes.attributes import named_settings
from opconform._probes.builder import ProbeBuilder
from opref.dtypes import is_complex, is_float, widen
from opref.spec import Slots
from released.pin import RELEASES

pytestmark = pytest.mark.peers
torch = pytest.importorskip("torch")
from opconform._backends.torch import TABLE, prepare  # noqa: E402
from peers.composed import COMPOSED  # noqa: E402

# All of the first release but its samplers has the float64 check, and must not lose it.
FIRST_RELEASE = json.loads((RELEASES[0] / "written/surface.json").read_text())
# Where PyTorch follows a variant on ordinary values.
VARIANTS = {"hard_swish_grad": "open", "lrn": "earlier_window"}
# The contract's alpha is 1 / 6 in float32, as every float attribute is.
SINGLE_PRECISION = {"hard_sigmoid", "hard_sigmoid_grad"}


def drafts(op):
    builder = ProbeBuilder(op)
    # arg_max_v2 and its kin choose their output by an attribute.
    for signature in [s for s in op.signatures if s.inputs == builder.main.inputs][:2]:
        if op.name == "weight_quant_batch_matmul_v2" and signature.outputs == ("int8",):
            continue  # only its output's dtype asks for codes, and COMPOSED is not told that
        for shape in (builder.shape, (2, 3, 4)):
            yield from builder.calls(signature, shape, most=8)
        for name, attrs in named_settings(op).items():
            if op.name not in COMPOSED or not name.endswith(("=0", "=-0.75")):
                yield from builder.call(
                    signature, (6, 6) if len(builder.shape) == 2 else builder.shape, 0, attrs
                )


def widest(dtype):
    return "float64" if is_float(dtype) else "complex128" if is_complex(dtype) else dtype


def by_pytorch(op, call, inputs):
    tensors = [None if x is None else torch.from_numpy(np.array(widen(x))) for x in inputs]
    if op.name in COMPOSED:
        found = COMPOSED[op.name](*call.inputs.like(tensors).nested, **call.attrs)
        return Slots(op.outputs, found if len(op.outputs) > 1 else [found])
    outputs = [torch.empty(x.shape, dtype=getattr(torch, widest(x.dtype))) for x in call.outputs]
    found = prepare(op, tensors, outputs, call.attrs)()
    return list(found) if isinstance(found, tuple) else [found]


def compared_in_float64(op):
    """How many finite elements PyTorch confirmed. Any that it contradicts fails the test."""
    compared, tolerance = 0, 1e-7 if op.name in SINGLE_PRECISION else 1e-11
    for draft in drafts(op):
        call, inputs = draw(draft.case, op, seed=0)
        try:
            results = by_pytorch(op, call, inputs)
        except Unsupported:
            continue
        if op.joint and op.name not in COMPOSED:  # so that PyTorch's choice among ties counts
            call = dataclasses.replace(call, observed=tuple(x.numpy() for x in results))
        estimates = op.evaluate(call, inputs, VARIANTS.get(op.name))
        for estimate, result in zip(estimates, results, strict=True):
            settled = ~np.broadcast_to(estimate.unspecified, estimate.value.shape)
            wide = np.complex128 if result.is_complex() else np.float64
            ours = estimate.value[settled].astype(wide)
            theirs = result.numpy().reshape(settled.shape)[settled].astype(wide)
            where = f"{draft.case.id} {call.attrs}"
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=where)
            compared += np.count_nonzero(np.isfinite(ours))
    return compared


def passes_on_a_kernel(op):
    """One case is enough here, since `nox -s conformance` lets a kernel decline no other."""
    cpu = load_backend("cpu")
    results = (judge_case(case, op, cpu, Settings()) for case in probes(op, ["dtype"]))
    return any(result.status is Status.PASS for result in results)


def check_independently(op):
    if not op.random:  # a sample has no values to compare
        if compared_in_float64(op) >= 2:
            return
        assert op.name not in COMPOSED, f"{op.name} in tests/peers/composed/ executed no case"
        assert f"opref.{op.name}" not in FIRST_RELEASE, f"PyTorch executed no case of {op.name}"
    assert passes_on_a_kernel(op), (
        f"no independent implementation executed a case of {op.name}. Give it one of these: a "
        "PyTorch record under conformance/opconform/_mappings/, a kernel under "
        "native/src/kernels/, or a second implementation in tests/peers/composed/"
    )


@pytest.mark.parametrize("name", opref.operators())
def test_reference(name):
    check_independently(opref.get(name))


def declines(*inputs, **attrs):
    raise Unsupported("declines everything")


@pytest.fixture
def unknown():
    """A contract that nothing implements."""
    return dataclasses.replace(opref.neg, name="turned_round")


def test_a_contract_that_nothing_implements_is_refused(unknown):
    with pytest.raises(AssertionError, match=r"no independent implementation .* Give it one of"):
        check_independently(unknown)


@pytest.mark.parametrize("table", [TABLE, COMPOSED], ids=["pytorch", "composed"])
def test_an_implementation_that_declines_everything_is_none(unknown, table, monkeypatch):
    monkeypatch.setitem(table, unknown.name, declines)
    with pytest.raises(AssertionError, match=r"executed (a|no) case"):
        check_independently(unknown)


def test_a_second_implementation_is_enough_if_it_agrees(unknown, monkeypatch):
    monkeypatch.setitem(COMPOSED, unknown.name, lambda x: 0 - x)
    check_independently(unknown)
    monkeypatch.setitem(COMPOSED, unknown.name, lambda x: 1e-9 - x)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        check_independently(unknown)


def test_a_kernel_is_enough_unless_the_contract_had_the_float64_check(monkeypatch):
    monkeypatch.setitem(TABLE, "neg", declines)
    with pytest.raises(AssertionError, match="PyTorch executed no case of neg"):
        check_independently(opref.neg)
    monkeypatch.delitem(FIRST_RELEASE, "opref.neg")
    check_independently(opref.neg)
