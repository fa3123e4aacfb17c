import pytest

from opconform._model.tensor import View

ADD = {"api_name": "torch.add", "tensor_view_shapes": "((4,2),(2,))", "tensor_dtypes": "fp32"}
ONE = ADD | {"tensor_view_shapes": "((4,2),)"}


def test_a_keyword_that_is_left_out_takes_pytorchs_default_not_the_contracts(read):
    case = read.case(**ONE | {"api_name": "torch.nn.functional.leaky_relu"})
    assert (case.op, case.attrs) == ("leaky_relu", {"negative_slope": 0.01})
    assert case.api == "torch.nn.functional.leaky_relu"


@pytest.mark.parametrize(
    ("cells", "op"),
    [
        (ADD, "add"),
        (ADD | {"attributes": "{'alpha':1}"}, "add"),
        (ADD | {"attributes": "{'alpha':2}"}, "axpy"),
        (ONE | {"attributes": "{'other':2}"}, "adds"),
        (ADD | {"api_name": "torch.div", "attributes": "{'rounding_mode':None}"}, "real_div"),
        (ADD | {"api_name": "torch.div", "attributes": "{'rounding_mode':'floor'}"}, "floor_div"),
    ],
)
def test_tensors_and_keywords_choose_the_contract(read, cells, op):
    case = read.case(**cells)
    assert (case.op, case.outputs[0].shape, case.origin.warnings) == (op, (4, 2), ())


def test_an_out_tensor_keeps_its_view(read):
    cells = {
        "tensor_view_shapes": "((4,2),)*3",
        "tensor_view_strides": "((2,1),(2,1),(1,4))",
        "output_tensor_indexes": "(2,)",
    }
    case = read.case(**ADD | cells)
    assert (len(case.inputs), case.outputs[0].view) == (2, View((1, 4), 0, 8))


@pytest.mark.parametrize(
    "cells",
    [
        {"api_name": "torch.Tensor.neg_"},
        {"api_name": "torch.Tensor.neg_", "output_tensor_indexes": "(0,)"},
        {"api_name": "torch.nn.functional.relu", "attributes": "{'inplace':True}"},
    ],
)
def test_in_place_forms_write_over_the_first_tensor(read, cells):
    case = read.case(**ONE | cells | {"tensor_view_strides": "((1,4),)"})
    assert (case.aliases, case.outputs[0].view, case.origin.warnings) == (
        {0: 0},
        View((1, 4), 0, 8),
        (),
    )


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (ADD | {"api_name": "torch.div", "attributes": "{'rounding_mode':'trunc'}"}, "rounding_m"),
        (ONE | {"api_name": "torch.sum", "attributes": "{'dtype':'float64'}"}, "without 'dtype'"),
        (ONE | {"api_name": "torch.sum", "tensor_dtypes": "int32"}, "for floats"),
        (ONE | {"api_name": "torch.argmax"}, "only if dim is given"),
        (ONE | {"api_name": "torch.clamp", "attributes": "{'min':0}"}, "torch.clamp is"),
        (ADD | {"api_name": "torch.neg"}, "for the tensors (x)"),
        (ADD | {"api_name": "torch.Tensor.gt_"}, "cannot replace its first tensor by bool"),
    ],
)
def test_a_call_that_no_contract_expresses_is_unsupported(read, cells, cause):
    failure = read.failure(**cells)
    assert failure.startswith("unsupported: ")
    assert cause in failure


@pytest.mark.parametrize("function", ["max_pool2d", "max_pool2d_with_indices"])
def test_the_name_of_a_pool_fixes_its_number_of_axes(read, function):
    cells = ONE | {"api_name": f"torch.nn.functional.{function}", "attributes": "{'kernel_size':2}"}
    assert read.case(**cells | {"tensor_view_shapes": "((1,3,8,8),)"}).outputs[0].shape[2:] == (
        4,
        4,
    )
    for shape, status in (("((3,8,8),)", "unsupported"), ("((1,1,3,8,8),)", "invalid")):
        (result,) = read.rows(cells | {"tensor_view_shapes": shape})
        assert result.status == status
