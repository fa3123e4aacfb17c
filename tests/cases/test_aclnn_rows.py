import dataclasses
from math import inf, nan
from types import SimpleNamespace

import numpy as np
import pytest

import opref
from opconform._casefiles import read_cases
from opconform._data import draw
from opconform._mappings.aclnn_call import Tensors, arguments
from opconform._mappings.conversions import Inexpressible
from opconform._mappings.registry import aclnn_functions
from opconform._model.sources import Range, Values
from opconform._model.tensor import View

BACKWARD = {
    "api_name": "aclnnHardtanhBackward",
    "tensor_view_shapes": "((4,2),)*3",
    "tensor_dtypes": "fp32",
    "attributes": "{'min':0.1,'max':2}",
}
ADD = BACKWARD | {"api_name": "aclnnAdd", "attributes": "{'alpha':1}"}
CLAMP = {"api_name": "aclnnHardtanh", "tensor_view_shapes": "((4,),(4,))", "tensor_dtypes": "fp32"}
APIS = [api for api in aclnn_functions() if not api.only_if_named]


def test_the_inputs_swap_places_and_keep_their_views(read):
    case = read.paths(read.samples / "ttk_aclnn.csv")[1]
    assert (case.op, case.api) == ("hardtanh_grad", "aclnnHardtanhBackward")
    assert case.attrs == {"min_val": -0.7, "max_val": 0.7}
    assert [t.view for t in case.tensors] == [
        View((20, 2), 21, 120), View((1, 5), 0, 45), View((19, 2), 1, 95),
    ]  # fmt: skip
    assert [t.source for t in case.inputs] == [Range(-1, 1, (nan,)), Range(-4, 4, (inf,))]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"api_name": "aclnnHardTanhBackwards"}, "unknown-op: *mean aclnnHardtanhBackward?"),
        ({"api_name": "torch.fft.fft"}, "unknown-op: column api_name: *framework function"),
        ({"api_name": "torch.fft.fft", "tensor_dtypes": "f31"}, "invalid: column tensor_dtypes"),
        ({"tensor_view_shapes": "((4,),(4,))"}, "invalid: column tensor_view_shapes: 2 shapes"),
        ({"tensor_view_shapes": "((4,),(5,),(4,))"}, "invalid: column tensor_view_shapes: the"),
        ({"tensor_view_strides": "(4,1)"}, "invalid: column tensor_storage_shapes"),
        ({"tensor_view_strides": "(-2,1)"}, "invalid: column tensor_view_strides"),
        ({"tensor_view_offsets": "(0,0)"}, "invalid: column tensor_view_offsets: 2 entries"),
        ({"output_tensor_indexes": "3"}, "invalid: column output_tensor_indexes"),
        ({"attributes": "{'mix':0,'maxx':1}"}, "invalid: column attributes: *did you mean max?"),
        ({"tensor_formats": "FRACTAL_ZN_RNN"}, "unsupported: column tensor_formats"),
        (
            ADD | {"attributes": "{'alpha':2}", "tensor_dtypes": "bool"},
            "unsupported: column attributes: *alpha is 1, not 2",
        ),
        (ADD | {"tensor_dtypes": "i8,f32,f32"}, "unsupported: column tensor_dtypes"),
        (CLAMP | {"attributes": "{'clipValueMin':1,'clipValueMax':0}"}, "invalid: *refuses"),
        (CLAMP | {"api_name": "aclnnSoftmax", "attributes": ""}, "invalid: *a value for dim"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_rows_that_yield_no_case(read, cells, expected):
    start, _, rest = expected.partition("*")
    failure = read.failure(**BACKWARD | cells)
    assert failure.startswith(start)
    assert rest in failure


def test_scalars_are_drawn_by_the_id_and_held_in_their_dtype(read):
    rows = [CLAMP | {"testcase_name": f"t{i}", "scalar_data_ranges": "(3,9)"} for i in range(12)]
    drawn = [case.attrs for case in read.rows(*rows)]
    assert all(3 <= attrs["min_val"] <= attrs["max_val"] <= 9 for attrs in drawn)
    assert len(set(map(str, drawn))) > 4
    assert [case.attrs for case in read.rows(*rows[::-1])] == drawn[::-1]
    assert read.case(**BACKWARD, scalar_dtypes="fp16").attrs["min_val"] == float(np.float16(0.1))


def test_a_file_holds_the_whole_storage(read):
    np.arange(12, dtype=np.float32).tofile(read.folder / "x.bin")
    case = read.case(
        **BACKWARD, manual_tensor_binaries="('x.bin',None,None)", tensor_storage_shapes="(4,3)",
        tensor_view_strides="(3,1)", tensor_view_offsets="1",
    )  # fmt: skip
    assert case.inputs[1].source.draw((4, 2), "float32").tolist() == [
        [1, 2],
        [4, 5],
        [7, 8],
        [10, 11],
    ]


def test_an_entry_without_its_operator_is_inert(read):
    path = read.write(read.table(ADD))
    (result,) = read_cases([path], {"hardtanh": opref.get("hardtanh")}, note=print)
    assert result.status == "unknown-op"


def test_a_fallback_takes_a_functions_tensors_in_order(read):
    op = dataclasses.replace(opref.get("hardtanh_grad"), name="mine")
    cells = {"api_name": "aclnnMine", "output_tensor_indexes": "0", "attributes": "{'min_val':0}"}
    (case,) = read.rows(
        BACKWARD | cells | {"input_data_ranges": "((0,0),(1,1),(2,2))"},
        fallback=lambda _: SimpleNamespace(scalars={}, operator=lambda: op),
    )
    assert ([t.source.low for t in case.inputs], case.attrs) == ([1, 2], {"min_val": 0})


VALUES = {
    "aclScalar*": 0.25, "aclIntArray*": (1,), "int64_t": 1, "bool": False, "double": 0.5,
    "float": 0.5, "char*": "tanh", "aclDataType": "float32", "aclScalarList*": [0.25],
}  # fmt: skip
# The inputs that cannot be matrices.
SHAPES = {
    "bucketize_v2": {"boundaries": (3,)},
    "dot": {"input_x": (3,), "input_y": (3,)},
    "foreach_non_finite_check_and_unscale": {"found_inf": (1,)},
    "ger": {"x1": (3,), "x2": (3,)},
    "grouped_bias_add_grad": {"group_idx": (3,)},
    "index_fill": {"indices": (3,)},
    "repeat_interleave_grad": {"y_grad": (3, 2), "repeats": (1,)},
    "scatter": {"indices": (3,)},
    "sign_bits_pack": {"x": (8,)},
}


def valid_arguments(api, op, tensors):
    values = {
        p.name: VALUES[p.type] if p.fixed is None else p.fixed
        for p in api.params
        if not p.is_tensor
    }
    scalars = {part.name for part in op.inputs if part.scalar}
    special = dict.fromkeys(scalars, (1,)) | SHAPES.get(api.op, {})
    shapes = [special.get(p.target, (3, 3)) for p in tensors]
    if api.name == "aclnnLayerNorm":
        values["normalizedShape"], shapes[1:3] = (3,), [(3,), (3,)]
    if {"glu", "swiglu"} & set(api.op.split("_")):
        by_token = dict.fromkeys(("weight", "group_index", "scale"), (3,))
        shapes = [{"x": (3, 6), **by_token}.get(p.target, (3, 3)) for p in tensors]
        values |= {"quantMode": 2} if "quantMode" in values else {}
    if api.op == "add_layer_norm":
        values["additionalOutput"] = True
    if api.op == "cross_entropy_sum_exp_and_index_logit":
        values["vocabEndIndex"], shapes[1:3] = 4, [(3,), (3,)]
    if api.op == "fused_cross_entropy_loss_with_max_sum":
        shapes[:3] = [(3,)] * 3
    if api.op == "group_norm_silu":
        shapes[1:3] = [(3,), (3,)]
    if api.op == "sync_batch_norm_gather_stats":
        shapes[2:] = [(3,)] * 5
    if api.op == "rms_norm_grad":
        shapes[2:4] = [(3, 1), (3,)]
    if api.op == "transpose":
        values["dims"] = (1, 0)
    if api.op == "confusion_transpose_d":
        values |= {"perm": (1, 0), "shape": (9, 1)}
    return values, shapes


@pytest.mark.parametrize("api", APIS, ids=lambda api: f"{api.name}-{api.op}")
def test_every_entry_leads_to_the_contract_and_back(read, api, monkeypatch):
    monkeypatch.setattr("opconform._casefiles.dialects.dispatch.aclnn_functions", lambda: [api])
    op = opref.get(api.op)
    tensors = [param for param in api.params if param.is_tensor]
    values, shapes = valid_arguments(api, op, tensors)
    taken = dict(zip((part.name for part in op.inputs), op.signatures[0].inputs, strict=True))
    taken |= {"x": "float16"} if api.op == "cast" else {}
    taken |= {None: "float32"} if api.op == "lin_space" else {}  # whose only tensor is its output
    case = read.case(
        api_name=api.name,
        tensor_view_shapes=repr(shapes),
        tensor_dtypes=repr([taken.get(p.target) for p in tensors]),
        attributes=repr(values),
        input_data_ranges=repr([(i + 1, i + 1) for i in range(len(tensors))]),
    )
    call, inputs = draw(case, op, 0)
    passed = dict(zip(api.params, arguments(api, op, call, inputs), strict=True))
    assert {p.name: value for p, value in passed.items() if not p.is_tensor} == values
    for i, param in enumerate(tensors):
        if param.target:
            source = case.inputs[passed[param].positions[0]].source
            if isinstance(source, Values):  # a constant, which is drawn as the row is read
                assert source.array.tolist() == [i + 1]
            else:
                assert source == Range(i + 1, i + 1)
        else:
            assert passed[param] == Tensors("outputs", (param.output,))


def test_empty_dims_mean_all_axes(read):
    case = read.case(
        api_name="aclnnReduceSum", tensor_view_shapes="((3,4),())", tensor_dtypes="fp32",
        attributes="{'dims':[],'keepDims':False,'dtype':0}",
    )  # fmt: skip
    assert (case.inputs[1].source.array.tolist(), case.origin.warnings) == ([0, 1], ())


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("aclnnExp", {"op_name": "exp", "attributes": "{'scale':2}"}),
        ("aclnnSoftmax", {"op_name": "softmax_v2", "attributes": "{'axes':[0,1]}"}),
        ("aclnnAmax", {"op_name": "reduce_max", "attributes": "{'axes':[]}"}),
        ("aclnnMax", {"op_name": "reduce_max", "attributes": "{'axes':[0]}"}),
        ("aclnnDiv", {"op_name": "div", "input_dtypes": "int32"}),
        ("aclnnMm", {"op_name": "mat_mul_v3", "input_shapes": "((3,3),(3,3),(3,))"}),
    ],
)
def test_calls_that_an_api_cannot_make(read, name, cells):
    case = read.case(**{"input_shapes": "(3,3)"} | cells)
    op = opref.get(case.op)
    (api,) = (api for api in APIS if (api.name, api.op) == (name, case.op))
    with pytest.raises(Inexpressible):
        arguments(api, op, *draw(case, op, 0))
