"""The records of PyTorch's and MXNet's functions, against the libraries."""

import pkgutil
from dataclasses import replace

import pytest

import opref
from opconform._backends import load_backend
from opconform._judge.verdict import judge_case
from opconform._mappings.registry import Registry, registry
from opconform._model.result import Status
from opconform._model.settings import Settings
from opconform._probes import probes
from opnative.mxnet import installed_mxnet
from opref.spec import Attr

pytestmark = pytest.mark.peers
torch = pytest.importorskip("torch")
from opconform._backends.torch import TABLE  # noqa: E402
from opconform._backends.torch.entries import entries  # noqa: E402


def test_pytorch_has_every_name_that_is_written_down():
    written = [record for record in registry().pytorch if not (record.assumed or record.is_npu)]
    assert [name for r in written for name in r.aten if not hasattr(torch.ops.aten, name)] == []
    for record in written:
        for name in filter(None, (*record.names, *record.row_names(), record.calls)):
            path = f"torch.ops.{name}" if name.startswith("aten.") else name
            assert callable(pkgutil.resolve_name(f"torch:{path.removeprefix('torch.')}")), name


def first_result(op, monkeypatch):
    """As if `op` were bundled, with no record."""
    monkeypatch.delitem(TABLE, op.name, raising=False)
    for name, entry in entries(Registry([], {op.name: op})).items():
        monkeypatch.setitem(TABLE, name, entry)
    case = next(iter(probes(op, ["dtype"])))
    return judge_case(case, op, load_backend("torch"), Settings())


@pytest.mark.parametrize(
    "op",
    [
        replace(opref.neg, name="negative"),
        replace(opref.sub, name="subtract"),
        replace(opref.hard_shrink, name="hardshrink"),  # with an attribute
        opref.relu,  # torch.relu takes no `out`
    ],
    ids=repr,
)
def test_an_assumed_function_runs(op, monkeypatch):
    assert first_result(op, monkeypatch).status is Status.PASS


def test_an_assumed_function_that_computes_something_else_fails(monkeypatch):
    assert first_result(replace(opref.neg, name="absolute"), monkeypatch).status is Status.FAIL


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        (replace(opref.neg, name="turned_round"), "has no single function"),
        (replace(opref.neg, name="special"), "has no single function"),  # a module
        (replace(opref.neg, name="compile"), "has no single function"),  # not an operator
        (replace(opref.neg, name="subtract"), "does not take the inputs and attributes"),
        (replace(opref.leaky_relu, name="negative"), "does not take the inputs and attributes"),
    ],
    ids=repr,
)
def test_an_assumed_function_that_pytorch_lacks_is_unsupported(op, cause, monkeypatch):
    result = first_result(op, monkeypatch)
    assert result.status is Status.UNSUPPORTED
    assert cause in result.findings[0].message


def test_a_plug_ins_operator_is_not_matched_by_its_name():
    assert load_backend("torch").lacks(replace(opref.neg, name="positive"))


def test_mxnet_declines_an_attribute_that_is_left_out():
    op = replace(
        opref.leaky_relu,
        attrs=(Attr("negative_slope", "float", optional=True),),
        function=lambda x, negative_slope: x,
    )
    case = next(iter(probes(op, ["dtype"])))
    result = judge_case(case, op, load_backend(f"mxnet:{installed_mxnet()}"), Settings())
    assert result.status is Status.UNSUPPORTED
    assert "without negative_slope" in result.findings[0].message
