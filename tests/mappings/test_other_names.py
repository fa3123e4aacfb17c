"""Finding a contract by what other libraries call it."""

import json
import subprocess
import sys

import pytest

import opref
from opconform._cli.docs import _page_names
from opconform._mappings.names import contracts_named, name_hint, other_names
from opconform._mappings.spellings import Vendor
from opconform._model.errors import UsageError
from opconform._site.model import Options, Site
from opconform._suite.catalogue import catalogue
from opconform._suite.selection import Selection
from support.harness import opconform

NAMES = {
    "swish": [
        "silu", "SiLU", "Swish", "F.silu", "torch.nn.functional.silu", "torch.nn.SiLU",
        "aten::silu", "torch.ops.aten.silu.default", "aclnnSilu",
    ],
    "mat_mul_v3": ["mm", "torch.mm", "torch.Tensor.mm", "aten.addmm", "MatMulV3", "mx.nd.dot"],
    "select_v2": ["where", "aclnnSWhere", "_npi_where"],
    "select": ["select", "mx.nd.where"],
    "layer_norm_v4": ["LayerNorm", "layer_norm", "aclnnLayerNormGetWorkspaceSize"],
    "add": ["add", "Add", "aclnnInplaceAdd", "broadcast_add"],
    "softmax_v2": ["softmax", "aten._softmax.default"],
    "reduce_sum": ["sum"],
    "is_nan": ["IsNan", "torch.isnan"],
    "isnan": ["isnan", "mx.nd.contrib.isnan"],
    "leaky_relu": ["LeakyReLU"],
    "attention": ["sdpa", "FlashAttentionScore"],
    "tanh": ["torch.Tensor.tanh_"],
}  # fmt: skip


@pytest.mark.parametrize(("op", "names"), NAMES.items())
def test_a_name_finds_its_contract(op, names):
    found = {name: contracts_named(name, opref.operators()) for name in names}
    assert found == {name: [op] for name in names}


@pytest.mark.parametrize(
    ("name", "ops"),
    [
        ("matmul", ["batch_mat_mul_v3", "mat_mul_v3"]),
        ("aten.native_layer_norm", ["layer_norm_v3", "layer_norm_v4"]),
        ("aten.silu_backward", ["silu_grad", "swish_grad"]),
        # PyTorch's functions of these names mean something else than the contracts do.
        ("torch.equal", []),
        ("torch.select", []),
        ("torch.sparse.mm", []),
        ("", []),
    ],
)
def test_a_name_with_several_contracts_or_none(name, ops):
    assert contracts_named(name, opref.operators()) == ops


def test_every_name_that_is_shown_leads_back():
    operators = opref.operators()
    for op in operators:
        for vendor, names in other_names(op).items():
            for name in names:
                typed = {Vendor.MXNET: "mx.nd.", Vendor.ONNX: "onnx::"}.get(vendor, "") + name
                assert op in contracts_named(typed, operators) or typed in operators, name


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("sillu", "silu"),
        ("reluu", "relu"),
        ("F.sillu", "F.silu"),
        ("aclnnLayrNorm", "aclnnLayerNorm"),
        ("torch.nn.functional.zzz", None),
    ],
)
def test_did_you_mean(typed, meant):
    assert name_hint(typed, opref.operators()) == (f"; did you mean {meant}?" if meant else "")


DECLARED = "import dataclasses, opref\nsilu = dataclasses.replace(opref.neg, name='silu')\n"
GOLDEN = """\
__golden__ = {"kernel": {"silu": "f"}, "e2e": {"torch.nan_to_num": "f"}, "aclnn": {"aclnnMm": "f"}}
def f(x, **kwargs):
    return [x]
"""


def test_a_plug_ins_name_wins(tmp_path):
    def selected(source, *names):
        path = tmp_path / f"plugin{len(source)}.py"
        path.write_text(source)
        return list(Selection(ops=names, plugin=(str(path),)).ops)

    assert selected(DECLARED, "silu", "Silu", "F.silu") == ["silu", "swish"]
    # A row that names aclnnMm is judged by the contract, whatever golden there is.
    names = ["silu", "torch.nan_to_num"]
    assert selected(GOLDEN, *names, "aclnnMm") == [*names, "mat_mul_v3"]


def test_each_contract_is_taken_once():
    assert catalogue().require(["mm", "matmul"]) == ["mat_mul_v3", "batch_mat_mul_v3"]
    with pytest.raises(UsageError, match=r"^--op sillu: no such operator; did you mean silu\?"):
        catalogue().require(["sillu"], "--op")


def test_ops_shows_the_other_names(tmp_path):
    done = opconform(tmp_path, "ops", "silu", "aclnnLayerNorm")
    assert list(done.results) == ["swish", "layer_norm_v4"]
    assert (
        "PyTorch: torch.nn.functional.silu, aten.silu\n  aclnn: aclnnSilu, aclnnSwish" in done.out
    )


ROWS = "testcase_name,op_name,input_shapes,input_dtypes\na,swish,3,fp32\nb,silu,3,fp32\n"


def test_a_run_records_contract_names_and_rows_keep_theirs(tmp_path):
    (tmp_path / "rows.csv").write_text(ROWS)
    done = opconform(tmp_path, "run", "rows.csv", "--op", "F.silu", "--jobs", 1)
    assert (done.code, done.statuses()) == (0, {"a": "pass"})
    assert done.header["filters"]["op"] == ["swish"]
    assert "F.silu" not in json.dumps(done.header)
    assert opconform(tmp_path, "check", "rows.csv").statuses() == {"a": "ok", "b": "unknown-op"}
    assert opconform(tmp_path, "check", "rows.csv", "--op", "SiLU").statuses() == {"a": "ok"}


def test_fuzz_takes_another_name(tmp_path):
    done = opconform(tmp_path, "fuzz", "--op", "negative", "--examples", 3, "--jobs", 1)
    assert done.code == 0
    assert {result["op"] for result in done.results.values()} == {"neg"}


def test_gen_data_needs_one_contract(tmp_path):
    (tmp_path / "silu").mkdir()
    assert opconform(tmp_path, "gen-data", "silu", "3", "--out", "silu", results=False).code == 0
    assert '"swish"' in (tmp_path / "silu/manifest.json").read_text()
    done = opconform(tmp_path, "gen-data", "matmul", "3,3", results=False)
    assert done.code == 2
    assert "choose batch_mat_mul_v3 or mat_mul_v3" in done.err


def test_docs_finds_the_pages():
    site = Site(Options())
    names = list(_page_names(["silu", "hard*", "matmul"], site))
    assert names == ["swish", "hard*", "batch_mat_mul_v3", "mat_mul_v3"]
    with pytest.raises(UsageError, match="did you mean silu"):
        list(_page_names(["sillu"], site))


def test_pytest_takes_another_name(tmp_path):
    command = [sys.executable, "-m", "pytest", "-v", "--opconform-probes", "silu", "-k", "dtype"]
    assert "probe/swish/dtype/" in subprocess.check_output(command, cwd=tmp_path, text=True)
