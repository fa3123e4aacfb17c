"""The records of foreign functions: their checks, and those that are assumed."""

import contextlib
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import opref
from opconform._backends import aclnn_arguments
from opconform._backends.aclnn import StandInBackend
from opconform._casefiles import read_cases
from opconform._casefiles.dialects import dispatch, pytorch
from opconform._judge.verdict import judge_case
from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.aclnn_call import arguments
from opconform._mappings.conversions import Inexpressible
from opconform._mappings.mxnet import MXNetOperator
from opconform._mappings.pytorch import TorchFunction
from opconform._mappings.records import RecordError
from opconform._mappings.registry import Registry, registry
from opconform._mappings.spellings import Spellings, Vendor
from opconform._model.result import Status
from opconform._model.settings import Settings
from opconform._probes import probes
from opnative.aclnn import AclFunction, AclParameter, Unavailable
from opref.spec import Attr, Input, Spec

UNARY = replace(opref.neg, name="turned_round")
BINARY = replace(opref.maximum, name="angle_of", inputs=(Input("y"), Input("x")))
SLOPED = replace(opref.leaky_relu, name="sloped")


def records(*written, operators=None):
    known = Registry(written, {op.name: op for op in operators} if operators else opref.operators())
    return [*known.aclnn, *known.pytorch, *known.mxnet]


def test_the_bundled_records_fit_their_contracts():
    known = registry()
    assert {"add", "swish"} <= {record.op for record in known.aclnn}
    assert {"add", "swish"} <= {record.op for record in known.pytorch}
    ops = [record.op for record in known.mxnet]
    assert "add" in ops
    assert len(ops) == len(set(ops)), "the backend would follow only one of an operator's records"


def test_the_records_import_no_framework():
    program = (
        "import sys; from opconform._mappings.names import other_names; other_names('add');"
        "print(*{'torch', 'mxnet', 'opnative'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_a_misspelt_field_is_an_error():
    with pytest.raises(TypeError, match="float_only"):
        AclnnFunction("aclnnElu", float_only=True)
    with pytest.raises(TypeError, match="other_name"):
        Spellings("elu", other_name=["celu"])


@pytest.mark.parametrize(
    ("record", "fault"),
    [
        (AclnnFunction("aclnnElu", [c.tensor("self", "y")]), "names the input y, which the"),
        (AclnnFunction("aclnnElu", [c.tensor("self", "alpha")]), "names the input alpha"),
        (AclnnFunction("aclnnElu", [c.scalar("a", "alpah")]), "did you mean alpha"),
        (AclnnFunction("aclnnElu", [c.output("out", 1)]), "names output 1"),
        (AclnnFunction("aclnnElu", nullable=["z"]), "names the input z"),
        (AclnnFunction("aclnnElu", fillers={"x": "z"}), "names the input z"),
        (AclnnFunction("aclnnElu", all_axes="axes"), "names the input axes"),
        (AclnnFunction("aclnnElu", irrelevant=["N"]), "names the attribute N"),
        (TorchFunction("torch.elu", [py.keyword("slope")]), "names the input or attribute slope"),
        (TorchFunction("F.elu"), "starts with neither"),
        (TorchFunction("torch.elu", respell=lambda torch, x, *, beta: 0), "the attribute beta"),
        (TorchFunction("torch.elu", respell=lambda torch, x, y: 0), r"take the inputs \(x\)"),
        (TorchFunction("torch.elu", respell_as={"elu": lambda torch: 0}), r"the inputs \(x\)"),
        (TorchFunction("torch.elu", respell_as={"celu": lambda torch, x: 0}), "as celu, which is"),
        (MXNetOperator("elu", [py.tensor("data")]), "names the input data"),
        (MXNetOperator("elu", respell=lambda x: 0), r"take the inputs \(x\)"),
    ],
)
def test_a_record_must_fit_its_contract(record, fault):
    with pytest.raises(RecordError, match=f"the record of {record.name} for elu .*{fault}"):
        records(Spellings("elu", record), operators=[opref.elu])


@pytest.mark.parametrize(
    ("written", "fault"),
    [
        ([Spellings("rellu")], "rellu, which is no operator; did you mean relu"),
        ([Spellings("relu"), Spellings("relu")], "relu are in two places"),
        ([Spellings("lerp", AclnnFunction("aclnnLerp"))], "aclnnLerp for lerp must list its"),
    ],
)
def test_spellings_that_cannot_be_used(written, fault):
    with pytest.raises(RecordError, match=fault):
        records(*written)


def test_the_same_name_and_order_are_assumed():
    found = {record.name: record for record in records(operators=[UNARY, BINARY, SLOPED])}
    assert found.keys() == {
        "aclnnTurnedRound", "aclnnInplaceTurnedRound", "aclnnAngleOf", "aclnnInplaceAngleOf",
        "torch.turned_round", "torch.angle_of", "torch.sloped",
    }  # fmt: skip
    assert found["aclnnAngleOf"].header == "angle_of"
    assert [(p.declaration, p.target) for p in found["aclnnAngleOf"].params] == [
        ("const aclTensor* self", "y"), ("const aclTensor* other", "x"), ("aclTensor* out", None),
    ]  # fmt: skip
    assert [p.target for p in found["torch.sloped"].params] == ["x", "negative_slope"]


def test_nothing_is_assumed_against_what_is_written():
    assert not records(
        Spellings(UNARY.name, not_in=[Vendor.ACLNN, Vendor.PYTORCH]), operators=[UNARY]
    )
    taken = Spellings("neg", AclnnFunction("aclnnTurnedRound"), TorchFunction("torch.turned_round"))
    assert {record.op for record in records(taken, operators=[opref.neg, UNARY])} == {"neg"}


@pytest.fixture
def bundled(monkeypatch):
    """As if the three operators were bundled, and alone."""
    known = Registry([], {op.name: op for op in (UNARY, BINARY, SLOPED)})
    for module in (dispatch, aclnn_arguments):
        monkeypatch.setattr(module, "aclnn_functions", lambda: known.aclnn)
    monkeypatch.setattr(pytorch, "registry", lambda: known)
    monkeypatch.setattr(pytorch, "functions", pytorch.functions.__wrapped__)
    monkeypatch.setattr(aclnn_arguments, "candidates", aclnn_arguments.candidates.__wrapped__)
    return known


ROWS = """\
testcase_name;api_name;tensor_view_shapes;tensor_dtypes;attributes
a;aclnnAngleOf;((2,3),(3,),(2,3));fp32;
b;torch.angle_of;((2,3),(3,));fp32;
c;torch.Tensor.turned_round_;((4,),);fp32;
d;torch.sloped;((4,),);fp32;{'negative_slope': 0.25}
"""


def read_rows(folder, operators):
    (folder / "rows.csv").write_text(ROWS)
    return list(read_cases([folder / "rows.csv"], operators, note=print))


def test_rows_may_name_an_assumed_function(bundled, tmp_path):
    a, b, c, d = read_rows(tmp_path, bundled.operators)
    for case in (a, b):
        assert (case.op, [x.shape for x in case.inputs]) == ("angle_of", [(2, 3), (3,)])
    assert (c.op, c.aliases) == ("turned_round", {0: 0})
    assert (d.op, d.attrs) == ("sloped", {"negative_slope": 0.25})


def test_nothing_is_assumed_of_a_plug_ins_operator(tmp_path):
    plugged = {**opref.operators(), **{op.name: op for op in (UNARY, BINARY, SLOPED)}}
    assert {row.status for row in read_rows(tmp_path, plugged)} == {Status.UNKNOWN_OP}
    with contextlib.closing(StandInBackend()) as backend:
        assert backend.lacks(UNARY) == "no aclnn function is known to run turned_round"


def test_an_assumed_function_that_is_not_installed_is_unsupported(bundled):
    with contextlib.closing(StandInBackend()) as backend:
        result = judge_case(next(iter(probes(UNARY, ["dtype"]))), UNARY, backend, Settings())
    assert result.status is Status.UNSUPPORTED
    assert result.findings[0].message == "the installation has no aclnnTurnedRound"


@pytest.mark.parametrize(
    ("names", "agrees"),
    [("x y z", True), ("input other result", True), ("other self out", False), ("x out", False)],
)
def test_an_assumed_function_against_its_header(bundled, names, agrees):
    (api,) = aclnn_arguments.candidates("angle_of", None)
    declared = tuple(AclParameter("aclTensor*", name) for name in names.split())
    function = AclFunction(api.name, declared, Path("x.h"), None)
    with contextlib.nullcontext() if agrees else pytest.raises(Unavailable, match="not called"):
        aclnn_arguments.check_signature(api, function)


def passed(name, op, inputs, **keywords):
    (api,) = (record for record in registry().aclnn if record.name == name)
    call = op.plan(inputs, {}, **keywords)
    return arguments(api, op, call, [x and np.ones(x.shape, x.dtype) for x in call.inputs])


X = Spec((3,), "float32")


def test_aclnn_cannot_leave_out_an_output():
    y, rstd = opref.rms_norm.outputs
    op = replace(opref.rms_norm, outputs=(y, replace(rstd, optional=True)))
    assert len(passed("aclnnRmsNorm", op, [X, X])) == 5
    with pytest.raises(Inexpressible, match="without the output rstd"):
        passed("aclnnRmsNorm", op, [X, X], omit=["rstd"])


def test_aclnn_takes_null_only_for_an_optional_pointer():
    swish = replace(opref.swish, attrs=(Attr("scale", "float", optional=True),))
    assert passed("aclnnSwish", swish, [X])[1] is None
    leaky = replace(opref.leaky_relu, attrs=(Attr("negative_slope", "float", optional=True),))
    with pytest.raises(Inexpressible, match="leaves out negative_slope"):
        passed("aclnnLeakyRelu", leaky, [X])


def test_aclnn_is_not_given_uneven_lists():
    lists = (Input("x1", many=True), Input("x2", many=True, length="M"))
    op = replace(opref.maximum, inputs=lists, shapes=lambda x1, x2: [x1[0].shape])
    with pytest.raises(Inexpressible, match="lists of different lengths"):
        passed("aclnnMaximum", op, [[X, X], [X]])
