"""The PyTorch and MXNet adapters themselves. `nox -s peers` runs the whole catalogue on them."""

import pkgutil
import re

import numpy as np
import pytest

import opref
from opconform._backends import load_backend
from opconform._backends.base import Ability
from opconform._casefiles import read_cases
from opconform._casefiles.dialects import pytorch as pytorch_rows
from opconform._data import draw
from opconform._judge.verdict import judge_case
from opconform._model.errors import UsageError
from opconform._model.result import Status
from opconform._model.settings import Settings
from opconform._probes import probes
from opnative.mxnet import installed_mxnet
from opref.dtypes import widen
from support.harness import opconform

pytestmark = pytest.mark.peers
torch = pytest.importorskip("torch")
from opconform._backends.torch import TABLE  # noqa: E402


def verdicts(backend, name, *groups):
    op = opref.get(name)
    return [judge_case(case, op, backend, Settings()) for case in probes(op, groups)]


def kinds(results):
    return {finding.kind for result in results for finding in result.findings}


@pytest.fixture(params=["in place", "by copies"])
def pytorch(request):
    """By copies, the CPU takes the path of a device: each allocation goes up and down whole."""
    backend = load_backend("torch")
    if request.param == "by copies":
        backend.abilities = Ability(0)
    return backend


def test_views_and_aliases_pass(pytorch):
    results = verdicts(pytorch, "add", "layout", "alias", "empty")
    others = {r.findings[0].message for r in results if r.status is not Status.PASS}
    unsigned = {text for text in others if text.startswith(("uint16 ", "uint32 ", "uint64 "))}
    assert all("is optional for add" in text for text in unsigned)
    assert others - unsigned == {"PyTorch has no negative strides"}
    assert sum(result.status is Status.PASS for result in results) > 30


def test_a_store_outside_the_view_comes_back(pytorch, monkeypatch):
    def overrunning(x, *, out):
        return lambda: (out.as_strided((1,), (1,), 0).zero_(), torch.neg(x, out=out))[1]

    monkeypatch.setitem(TABLE, "neg", overrunning)
    assert "out-of-bounds" in kinds(verdicts(pytorch, "neg", "dtype"))


@pytest.mark.parametrize(
    ("entry", "kind"),
    [
        (lambda x, *, out: lambda: out, "unwritten"),
        (lambda x: lambda: x.neg_(), "input-modified"),
        (lambda x: lambda: -x[:1], "rejected"),
        (lambda x, *, out: lambda: out.resize_(1), "rejected"),
        (lambda x: lambda: x.view(-7), "rejected"),
    ],
)
def test_nothing_is_repaired(pytorch, monkeypatch, entry, kind):
    monkeypatch.setitem(TABLE, "neg", entry)
    assert kind in kinds(verdicts(pytorch, "neg", "dtype")[:1])


def test_a_dtype_without_a_kernel_is_unsupported(pytorch):
    statuses = {result.dtype: result.status for result in verdicts(pytorch, "invert", "dtype")}
    assert (statuses["int32"], statuses["uint32"]) == (Status.PASS, Status.UNSUPPORTED)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("torch:cuda:99", "finds no cuda:99 device"),
        ("torch:tpu", "must be one of cpu, cuda, mps, npu"),
        ("mxnet:absent.so", "absent.so"),
        ("mxnet", "mxnet:FILE.so"),
    ],
)
def test_what_cannot_be_loaded_says_why(spec, cause):
    with pytest.raises(UsageError, match=cause):
        load_backend(spec)


def test_without_pytorch_there_is_one_line(tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    done = opconform(tmp_path, "run", "--op", "neg", "--backend", "torch", "--jobs", 1)
    assert done.code == 2
    assert done.err.count("\n") == 1
    assert "PyTorch is not installed" in done.err


def test_mxnet_runs_dense_tensors_only():
    results = verdicts(load_backend(f"mxnet:{installed_mxnet()}"), "neg", "layout", "dtype")
    by_name = {result.id.removeprefix("probe/neg/layout/"): result.status for result in results}
    assert by_name["float32/out-offset"] is Status.PASS
    assert by_name["float32/out-transposed"] is Status.UNSUPPORTED
    assert set(by_name.values()) == {Status.PASS, Status.UNSUPPORTED}


KEYWORDS = {
    "other": 0.5, "min": -0.5, "max": 0.25, "threshold": 0.5, "value": 3.0, "dim": 1, "eps": 0.25,
    "dims": (1, 0), "normalized_shape": (4,), "kernel_size": 3, "output_size": 3, "size": (2, 4, 4),
    "shifts": 3,
}  # fmt: skip
# By contract: the tensors' shapes and further keywords, where two matrices will not do.
CALLS = {
    "affine_grid": ([(2, 2, 3)], {"size": (2, 1, 4, 5), "align_corners": False}),
    "col2im": ([(2, 18, 6)], {"output_size": (4, 5), "kernel_size": 3}),
    "grid_sample": ([(2, 3, 4, 5), (2, 6, 7, 2)], {"align_corners": False}),
    "prelu": ([(4, 4), (4,)], {}),
    "dot": ([(4,), (4,)], {}),
    "ger": ([(4,), (3,)], {}),
    # With an alpha of 1, the row is one of add or sub.
    "axpy": (None, {"alpha": 3}),
    "axpy_v2": (None, {"alpha": 3}),
}
VECTORS = ("gamma", "beta", "indices", "targets", "weights")
# Tensors that follow a parameter that is none, and so go by keyword.
LATER = {"layer_norm_v4": ("weight", "bias"), "rms_norm": ("weight",), "gather_v2": ("index",)}


def is_checkable(name, function):
    op = opref.get(function.op)
    if function.is_npu:  # torch_npu needs a device
        return False
    # In place, a comparison gives floats, which no contract does.
    if name.endswith("_") and op.signatures[0].outputs == ("bool",):
        return False
    if not function.assumed:
        return True
    # PyTorch may lack an assumed function or method, and the contract may need other arguments.
    owner, _, attribute = name.rpartition(".")
    exists = op.name in TABLE and hasattr(pkgutil.resolve_name(owner), attribute)
    return exists and op.elementwise and all(attr.default is not None for attr in op.attrs)


def shapes_and_keywords(name, op, tensors):
    is_generic = name.endswith(".convolution")  # it serves every rank, and has no defaults
    if found := re.search(r"(conv|conv_transpose|pool)(\d)d", op.name if is_generic else name):
        kind, rank = found[1], int(found[2])
        image = (2, 4, *(5, 6, 7)[:rank])
        steps = {} if "adaptive" in name else {"stride": 2, "padding": (1, 0, 1)[:rank]}
        if kind == "pool":
            return [image], steps
        if is_generic:
            steps |= {"stride": (2,) * rank, "dilation": (1,) * rank}
            steps |= {"output_padding": (int(kind != "conv"),) * rank}
        weight = (6, 2) if kind == "conv" else (4, 3)
        return [image, (*weight, *(3, 2, 2)[:rank]), (6,)], steps | {"groups": 2}
    main = (2, 4, 4) if name.endswith(("bmm", "bmm_")) else (4, 4)
    shapes, further = CALLS.get(op.name, (None, {}))
    return shapes or [(4,) if each in VECTORS else main for each in tensors], further


E2E = [
    pytest.param(name, function, id=f"{name}-{function.op}")
    for name, functions in pytorch_rows.functions().items()
    for function in functions
    if is_checkable(name, function)
]


@pytest.mark.parametrize(("name", "function"), E2E)
def test_an_e2e_row_means_what_the_function_does(tmp_path, name, function):
    op = opref.get(function.op)
    signature = next((s for s in op.signatures if "float32" in s.inputs[:2]), op.signatures[0])
    if op.name == "axpy_v2":  # rows of floats are read as axpy
        signature = next(s for s in op.signatures if s.inputs[0] == "int32")
    dtype_of = dict(zip((part.name for part in op.inputs), signature.inputs, strict=True))
    names = [param.target for param in function.params if param.is_tensor]
    shapes, further = shapes_and_keywords(name, op, names)
    needed = [p for p in function.params if not p.is_tensor and p.default is None]
    needed = [p for p in needed if p.name not in further]
    keywords = {p.name: KEYWORDS[p.name] if p.fixed is None else p.fixed for p in needed}
    keywords |= further
    written = (tuple(shapes * 2),) if op.inputs[0].many else tuple(shapes)
    cells = [name, written, tuple(dtype_of[each] for each in names), keywords]
    path = tmp_path / "rows.csv"
    header = "testcase_name,api_name,tensor_view_shapes,tensor_dtypes,attributes\nt,"
    path.write_text(header + ",".join(f'"{cell}"' for cell in cells))
    (case,) = read_cases([path], opref.operators(), note=print)
    assert case.op == op.name
    assert not hasattr(case, "findings"), case.findings

    call, inputs = draw(case, op, seed=0)
    if op.inputs[0].many:
        tensors = [list(map(torch.from_numpy, inputs))]
    else:
        by_name = dict(zip(dtype_of, inputs, strict=True))
        tensors = [torch.from_numpy(np.array(by_name[each])) for each in names]
    keywords |= dict(zip(LATER.get(op.name, ()), tensors[1:], strict=False))
    target = pkgutil.resolve_name(name)
    result = target(*tensors[: 1 if op.name in LATER else None], **keywords)
    results = result if isinstance(result, tuple) else (result,)
    # Python's norms keep their statistics to themselves.
    for found, output, expected in zip(
        results, call.outputs, op.evaluate(call, inputs), strict=False
    ):
        assert (found.dtype, found.shape) == (getattr(torch, output.dtype), output.shape)
        np.testing.assert_allclose(widen(found.numpy()), expected.value, rtol=1e-5, atol=1e-5)
