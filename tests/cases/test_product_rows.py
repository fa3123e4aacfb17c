"""Rows that name aclnn's, PyTorch's and torch_npu's products and convolutions."""

import json

import ml_dtypes
import numpy as np
import pytest

import opref
from opconform._backends import aclnn_arguments
from opconform._backends.base import Backend
from opconform._judge.verdict import judge_case
from opconform._model.result import Status
from opconform._model.settings import Settings
from support.harness import opconform


def row(api, shapes, dtypes="fp32", **attrs):
    cells = {"tensor_view_shapes": str(shapes), "tensor_dtypes": dtypes, "attributes": str(attrs)}
    return {"api_name": api, **cells}


class Computing(Backend):
    """Keeps what aclnn would be given besides the tensors."""

    def __init__(self, function):
        self.function = function

    def run(self, call):
        (api, *_) = aclnn_arguments.candidates(call.op.name, call.api)
        pairs = zip(api.params, aclnn_arguments.by_record(api, call), strict=True)
        self.passed = {param.name: value for param, value in pairs if not param.is_tensor}
        call.outputs[0].array[...] = self.function(*(x and x.array for x in call.inputs))


def passes(case, backend):
    case = case.with_options(diagnosed=False)
    return judge_case(case, opref.get(case.op), backend, Settings()).status is Status.PASS


CUTS = {
    "float32": lambda x: x,
    "hf32": lambda x: (x.view(np.uint32) & 0xFFFFE000).view(np.float32),
    "float16": lambda x: x.astype(np.float16).astype(np.float32),
    "bfloat16": lambda x: x.astype(ml_dtypes.bfloat16).astype(np.float32),
}
STEPS = {"stride": [1], "padding": [0], "dilation": [1], "outputPadding": [0], "groups": 1}
PRODUCTS = {
    "aclnnMatmul": (((40, 2), (2, 40), (40, 40)), {}, lambda a, b: a @ b),
    "aclnnConvolution": (
        ((1, 2, 40), (40, 2, 1), None, (1, 40, 40)),
        STEPS | {"transposed": False},
        lambda x, weight: weight[..., 0] @ x,
    ),
}


@pytest.mark.parametrize("api", PRODUCTS)
@pytest.mark.parametrize(
    ("mode", "passing"),
    [
        (0, "float32"),
        (1, "float32 hf32 float16"),
        (2, "float32 float16"),
        (3, "float32 hf32 float16"),
        (4, "float32"),
    ],
)
def test_each_cube_math_type_has_the_bound_of_its_precision(read, api, mode, passing):
    shapes, attrs, product = PRODUCTS[api]
    case = read.case(**row(api, shapes, **attrs, cubeMathType=mode), input_data_ranges="(1,1.3)")
    for name, cut in CUTS.items():
        if (mode, name) == (2, "hf32"):  # two cuts are about as much as three roundings
            continue
        backend = Computing(lambda a, b, *_, cut=cut: product(cut(a), cut(b)))
        assert passes(case, backend) == (name in passing.split()), name
        assert backend.passed["cubeMathType"] == mode


def test_only_the_modes_that_allow_float16_excuse_its_range(read):
    shapes, _, _ = PRODUCTS["aclnnMatmul"]
    backend = Computing(lambda a, b, *_: CUTS["float16"](a) @ CUTS["float16"](b))
    cells = (row("aclnnMatmul", shapes, cubeMathType=mode) for mode in (1, 2, 3))
    cases = [read.case(**each, input_data_ranges="((1e-7,2e-7),(1,2))") for each in cells]
    assert [passes(case, backend) for case in cases] == [True, True, False]


def test_addmm_rounds_its_product_unless_the_mode_asks_for_float32_sums(read):
    def in_two_kernels(a, b, addend):
        return (a.astype(np.float32) @ b.astype(np.float32)).astype(np.float16) + addend

    shapes, backend = ((30, 30), (30, 9), (9, 30), (30, 30)), Computing(in_two_kernels)
    cells = (row("aclnnAddmm", shapes, "fp16", beta=1, alpha=1, cubeMathType=n) for n in (0, 4))
    assert [passes(read.case(**each), backend) for each in cells] == [True, False]


def test_an_unknown_mode_is_unsupported(read):
    failure = read.failure(**row("aclnnMatmul", PRODUCTS["aclnnMatmul"][0], cubeMathType=7))
    assert failure.endswith("only if cubeMathType is 0 or 1 or 2 or 3 or 4, not 7")


@pytest.mark.parametrize(("mode", "status"), [(0, "fail"), (2, "pass")])
def test_stored_data_keeps_the_mode(read, mode, status):
    read.write(read.table(row("aclnnMatmul", PRODUCTS["aclnnMatmul"][0], cubeMathType=mode)))
    assert opconform(read.folder, "gen-data", "cases.csv", "--out", "data", results=False).code == 0
    manifest = json.loads((read.folder / "data/manifest.json").read_text())
    ((output,),) = (case["outputs"] for case in manifest["cases"])
    golden = np.fromfile(read.folder / "data" / output["golden"], np.float32)
    CUTS["float16"](golden).tofile(read.folder / "data" / output["file"])
    assert opconform(read.folder, "compare-data", "data").statuses() == {"t": status}


def test_a_convolution_is_told_by_its_rank_and_gets_its_own_arguments_back(read):
    attrs = {"stride": [1, 2], "padding": [1, 0, 2, 3], "dilation": [1, 1], "groups": 1}
    attrs |= {"transposed": False, "outputPadding": [0, 0], "cubeMathType": 0}
    shapes = (1, 2, 5, 6), (3, 2, 2, 2), None, (1, 3, 5, 5)
    case = read.case(**row("aclnnConvolution", shapes, **attrs))
    assert (case.op, case.attrs["padding"], case.origin.warnings) == ("conv2d", (1, 2, 0, 3), ())
    passes(case, backend := Computing(lambda *_: 0))
    assert backend.passed == {k: tuple(x) if type(x) is list else x for k, x in attrs.items()}
    flipped = row("aclnnConvolution", ((1, 2, 5), (2, 3, 2), None, None), **STEPS, transposed=True)
    assert read.case(**flipped).op == "conv_transpose1d"


def test_a_quantised_convolution_gets_its_own_arguments_back(read):
    attrs = {"stride": (2, 1), "padding": (1, 0), "dilation": (1, 1), "groups": 1, "offsetx": 5}
    attrs |= {"transposed": False, "outputPadding": (0, 0), "roundMode": ""}
    shapes = (1, 2, 5, 6), (3, 2, 2, 2), None, (3,), None, (1, 3, 3, 5)
    case = read.case(**row("aclnnQuantConvolution", shapes, "i8,i8,i32,i64,f32,f16", **attrs))
    assert (case.op, case.attrs["pads"]) == ("extend_conv2d", (1, 1, 0, 0))
    passes(case, backend := Computing(lambda *_: 0))
    assert backend.passed == attrs


def test_a_depthwise_convolution_has_a_group_for_each_channel(read):
    steps = dict.fromkeys(("stride", "padding", "dilation"), (1, 1))
    cells = ("aclnnConvDepthwise2d", ((1, 3, 5, 5), (6, 1, 3, 3), None, (1, 6, 5, 5)))
    assert read.case(**row(*cells, **steps, kernelSize=(3, 3))).attrs["groups"] == 3
    assert "if kernelSize is the weight's" in read.failure(
        **row(*cells, **steps, kernelSize=(2, 2))
    )


def test_addmm_in_place_replaces_the_tensor_to_add(read):
    shapes = (4, 5), (4, 3), (3, 5)
    for api in ("torch.Tensor.addmm_", "aclnnInplaceAddmm"):
        case = read.case(**row(api, shapes, beta=0.5, alpha=2))
        assert (case.op, case.aliases, case.attrs) == (
            "blas_gemm",
            {0: 2},
            {"beta": 0.5, "alpha": 2},
        )


def test_torch_npu_numbers_its_dtypes(read):
    cells = ("torch_npu.npu_quant_matmul", ((4, 3), (3, 5), (5,)), "i8,i8,f32")
    assert read.case(**row(*cells, output_dtype=15, x1_dtype=258)).outputs[0].dtype == "bfloat16"
    assert read.case(**row(*cells)).outputs[0].dtype == "int8"
    assert read.failure(**row(*cells, x1_dtype=290)).endswith("if x1_dtype is the tensor's own")


def test_a_build_script_that_names_a_column_is_no_case_file(read):
    read.write('file(APPEND list "OP_CATEGORY;x;OP_NAME;y")\nadd_sources()\n', "op/CMakeLists.txt")
    read.write(read.table({}), "op/rows.txt")
    assert [case.op for case in read.paths(read.folder)] == ["hardtanh_grad"]
