"""Ways of writing a row that CANN's libraries use and TTK's documentation does not show."""

import pytest

import opref
from opconform._backends.aclnn_arguments import candidates
from opconform._data import draw
from opconform._mappings.aclnn_call import Tensors, arguments
from opconform._mappings.registry import aclnn_functions
from opconform._model.tensor import View
from support.harness import opconform


@pytest.mark.parametrize(
    ("written", "op"),
    [("SoftShrinkGrad", "soft_shrink_grad"), ("PRelu", "prelu"), ("IsNan", "is_nan")],
)
def test_an_operator_by_its_name_in_a_graph(read, written, op):
    assert read.case(op_name=written, input_shapes="(3,)").op == op


def test_a_name_that_is_no_spelling_of_an_operator_stays_unknown(read):
    assert read.failure(op_name="ReluGradient").startswith("unknown-op")


def test_bracketed_cells_without_their_quotes(read):
    header = "testcase_name,op_name,input_shapes,input_dtypes,attributes,remark\n"
    (case,) = read.text(header + "a,elu,((2,9),),('fp16',),{'alpha':2,'scale':3},odd (slow), too")
    assert (case.inputs[0].shape, case.attrs) == ((2, 9), {"alpha": 2, "scale": 3})
    assert not case.origin.warnings
    (unclosed,) = read.text(header + "a,elu,((2,9),('fp16',),{},x,y")
    assert unclosed.status == "invalid"


@pytest.mark.parametrize(("declared", "warnings"), [("(1,1,1)", 0), ("(1,2,1)", 1)])
def test_a_scalar_result_may_be_declared_as_any_single_element(read, declared, warnings):
    case = read.case(op_name="l2_loss", input_shapes="(1,2,1)", output_shapes=declared)
    assert (case.outputs[0].shape, len(case.origin.warnings)) == ((), warnings)


def test_empty_strides_and_storage_are_the_default(read):
    case = read.case(
        api_name="aclnnNeg",
        tensor_view_shapes="((2,5),(2,5))",
        tensor_dtypes="fp32",
        tensor_view_strides="((9,1),())",
        tensor_storage_shapes="((14,),())",
    )
    assert [tensor.view for tensor in case.tensors] == [View((9, 1), 0, 14), None]


@pytest.mark.parametrize(("second", "status"), [("(5,)", "unsupported"), ("(4,)", "invalid")])
def test_a_function_may_broadcast_where_its_kernel_does_not(read, second, status):
    failure = read.failure(
        api_name="aclnnHardshrinkBackward",
        tensor_view_shapes=f"((2,5),{second},(2,5))",
        tensor_dtypes="fp32",
    )
    assert failure.startswith(status)


def test_an_in_place_function_passes_its_first_tensor_once(read):
    case = read.case(
        api_name="aclnnInplaceLeakyRelu",
        tensor_view_shapes="(2,5)",
        tensor_dtypes="fp32",
        tensor_view_strides="(1,2)",
        attributes="{'negative_slope':0.25}",  # the kernel's name for negativeSlope
    )
    assert (case.op, case.aliases, case.origin.warnings) == ("leaky_relu", {0: 0}, ())
    assert case.outputs[0].view == case.inputs[0].view == View((1, 2), 0, 10)
    (api,) = candidates(case.op, case.api)
    op = opref.get(case.op)
    assert arguments(api, op, *draw(case, op, 0)) == [Tensors("inputs", (0,)), 0.25]


def test_a_row_that_names_no_function_never_gets_an_in_place_one():
    assert [api.name for api in candidates("leaky_relu", None)] == ["aclnnLeakyRelu"]
    named = {api.name for api in aclnn_functions() if api.only_if_named and not api.borrowed}
    assert not named & {api.name for api in aclnn_functions() if not api.only_if_named}


NAMED = """\
testcase_name;api_name;tensor_view_shapes;tensor_dtypes;scalar_dtypes;attributes
bmm;aclnnBatchMatMul;((2,3,5),(2,5,4),(2,3,4));fp16;;{'cubeMathType':0}
mask;aclnnBitwiseAndScalar;((9,),(9,));u8;u8;{'other':129}
or;aclnnBitwiseOrScalar;((9,),(9,));s16;s16
flip;aclnnInplaceBitwiseXorScalar;(9,);s32;s32;{'other':-1}
and;aclnnInplaceBitwiseAndTensorOut;((3,9),(9,));u64
sum;aclnnInplaceAdd;((3,9),(9,));bf16;;{'alpha':1}
norm;aclnnFastLayerNorm;((3,9),(9,),None,(3,9),(3,1),(3,1));fp32;;{'normalizedShape':[9],'eps':1e-4}
none;aclnnMaxV2;((3,9),(3,9));fp32;;{'dims':[],'keepDims':False,'noopWithEmptyDims':True}
all;aclnnMaxV2;((3,9),());fp32;;{'dims':[],'keepDims':False,'noopWithEmptyDims':False}
"""


def test_functions_that_only_a_row_can_name(tmp_path):
    (tmp_path / "rows.csv").write_text(NAMED)
    run = opconform(tmp_path, "run", "rows.csv")
    assert list(run.statuses().values()) == ["pass"] * 9, run.out
    assert "warning" not in run.out + run.err


@pytest.mark.parametrize(
    ("written", "shape"), [("33x65", (33, 65)), ("2 X 3 \u00d7 4", (2, 3, 4)), ("0x5", (0, 5))]
)
def test_a_shape_as_ids_write_it(read, written, shape):
    assert read.case(input_shapes=written).inputs[0].shape == shape


@pytest.mark.parametrize("written", ["torch.float16", "(np.float16, 'numpy.float16')"])
def test_a_dtype_with_its_package(read, written):
    assert [tensor.dtype for tensor in read.case(input_dtypes=written).inputs] == ["float16"] * 2


def test_attributes_as_keywords_are_shown_the_dict(read):
    assert "expected a dict such as" in read.failure(attributes="min_val=0.5")
