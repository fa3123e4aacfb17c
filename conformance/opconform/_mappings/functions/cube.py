"""CANN's fused and quantised products and convolutions, which only aclnn and torch_npu have."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CParam, CType
from opconform._mappings.conversions import TORCH_DTYPE, Conversion, Inexpressible, only
from opconform._mappings.pytorch import TorchFunction
from opconform._mappings.records import Param
from opconform._mappings.spellings import NEITHER, Spellings, Vendor
from opconform._mappings.windows import has_axes
from opconform._model.dtype_names import NAMES
from opref.dtypes import Shape
from opref.spec import Spec

_aclnn = partial(AclnnFunction, library=OpApi.NN, only_if_named=True)
_TRANSPOSES = [c.value(CType.BOOL, f"transposeX{n}", f"transpose_x{n}") for n in (1, 2)]
_OPERANDS = [c.tensor("x1", "x1"), c.tensor("x2", "x2")]


def _npu(name: str, params: Sequence[Param], **dtypes: str) -> TorchFunction:
    """`dtypes` has the keywords that tell the dtype of an input, each with that input."""

    def check(values: Mapping[str, Any], tensors: Mapping[str, Spec]) -> Mapping[str, Any]:
        for keyword, part in dtypes.items():
            if values.get(keyword) is not None and part in tensors:
                told = str(TORCH_DTYPE.to_contract(values[keyword], ())).removeprefix("torch.")
                only(NAMES.get(told) == tensors[part].dtype, f"if {keyword} is the tensor's own")
        return {}

    told = [py.redundant(keyword, optional=True) for keyword in dtypes]
    return TorchFunction(f"torch_npu.{name}", [*params, *told], implies=check)


def _tensors(required: str, optional: str) -> list[Param]:
    return [
        *map(py.tensor, required.split()),
        *(py.tensor(x, optional=True) for x in optional.split()),
    ]


def _integers(value: Any, lengths: Sequence[int]) -> Shape:
    values = value if isinstance(value, tuple) else (value,)
    if len(values) not in lengths or not all(isinstance(x, int) for x in values):
        raise Inexpressible(f"{value!r:.60} is not {' or '.join(map(str, lengths))} integers")
    return values


def _group_size(sizes: Any, _: Shape) -> int:
    m, n, k = _integers(sizes or (0, 0, 0), (3,))
    return m << 32 | n << 16 | k


def _over_all_axes(steps: Any, image: Shape) -> Shape:
    rank = len(image) - 2
    given = _integers(steps, (1, rank))
    return (1, 1, *given * (rank // len(given)))


def _for_each_end(padding: Any, image: Shape) -> Shape:
    rank = len(image) - 2
    given = _integers(padding, (1, rank, 2 * rank))
    return tuple(value for value in given for _ in range(2 * rank // len(given)))


def _for_each_axis(pads: Shape, _: Shape) -> Shape:
    return pads[::2] if pads[::2] == pads[1::2] else pads


_STEPS = Conversion(_over_all_axes, lambda steps, _: steps[2:])
_PADS = Conversion(_for_each_end, _for_each_axis)
_GROUP_SIZES = Conversion(_group_size, lambda size, _: [size >> n & 0xFFFF for n in (32, 16, 0)])


def _quant_convolution(rank: int, scale: str) -> AclnnFunction:
    params = [
        *(c.tensor("input", "x"), c.tensor("weight", "filter"), c.tensor("bias", "bias")),
        *(c.tensor("scale", scale), c.unmapped(CType.TENSOR, "offset")),
        c.value(CType.INT_ARRAY, "stride", "strides", _STEPS),
        c.value(CType.INT_ARRAY, "padding", "pads", _PADS),
        c.value(CType.INT_ARRAY, "dilation", "dilations", _STEPS),
        c.fixed(CType.BOOL, "transposed", False),
        c.unmapped(CType.INT_ARRAY, "outputPadding"),
        c.value(CType.INT64, "groups", "groups"),
        c.value(CType.INT32, "offsetx", "offset_x"),
        c.unmapped(CType.STRING, "roundMode"),
        c.output("output"),
    ]
    return _aclnn("aclnnQuantConvolution", params, implies=has_axes(rank))


def _quant_matmul(version: int, *more: CParam) -> AclnnFunction:
    scales = c.tensor("scale", "scale"), c.tensor("offset", "offset"), *more
    params = [*_OPERANDS, *scales, c.tensor("bias", "bias"), *_TRANSPOSES]
    return _aclnn(f"aclnnQuantMatmulV{version}", [*params, c.output("out", const=True)])


def _quant_matmul_v5(**targets: str) -> AclnnFunction:
    """It runs one of two kernels, and `targets` has the tensors that this one takes."""
    tensors = [
        c.tensor(name, targets[name]) if name in targets else c.unmapped(CType.TENSOR, name)
        for name in ("x1Scale", "x2Scale", "yScale", "x1Offset", "x2Offset", "yOffset")
    ]
    params = [*_OPERANDS, *tensors, c.tensor("bias", "bias"), *_TRANSPOSES]
    params += [c.value(CType.INT64, "groupSize", "group_size"), c.output("out")]
    return _aclnn("aclnnQuantMatmulV5", params)


def _weight_quant(suffix: str, *more: CParam) -> AclnnFunction:
    params = [
        *(c.tensor("x", "x"), c.tensor("weight", "weight")),
        c.tensor("antiquantScale", "antiquant_scale"),
        c.tensor("antiquantOffsetOptional", "antiquant_offset"),
        c.tensor("quantScaleOptional", "quant_scale"),
        c.tensor("quantOffsetOptional", "quant_offset"),
        c.tensor("biasOptional", "bias"),
        c.value(CType.INT32, "antiquantGroupSize", "antiquant_group_size"),
        *more,
        c.output("y", const=True),
    ]
    return _aclnn(f"aclnnWeightQuantBatchMatmul{suffix}", params)


SPELLINGS = [
    Spellings(
        "fused_mat_mul",
        _aclnn(
            "aclnnFusedMatmul",
            [
                *_OPERANDS,
                c.tensor("bias", "bias"),
                c.tensor("x3", "x3"),
                c.value(CType.STRING, "fusedOpType", "fused_op_type"),
                c.cube_math_type(),
                c.output("y", const=True),
            ],
        ),
        _npu(
            "npu_fused_matmul",
            [*_tensors("x1 x2", "bias x3"), py.keyword("fused_op_type", default="")],
        ),
    ),
    Spellings(
        "quant_batch_matmul_v3",
        _quant_matmul(3),
        _quant_matmul(4, c.tensor("pertokenScaleOptional", "pertoken_scale")),
        _quant_matmul_v5(x1Scale="pertoken_scale", x2Scale="scale", x2Offset="offset"),
        _npu(
            "npu_quant_matmul",
            [
                *_tensors("x1 x2 scale", "offset pertoken_scale bias"),
                py.output_dtype("output_dtype", default="int8"),
                py.keyword("group_sizes", "group_size", _GROUP_SIZES, optional=True),
            ],
            x1_dtype="x1",
            x2_dtype="x2",
            scale_dtype="scale",
            pertoken_scale_dtype="pertoken_scale",
        ),
    ),
    Spellings(
        "quant_batch_matmul_v4",
        _quant_matmul_v5(
            x1Scale="x1_scale", x2Scale="x2_scale", yScale="y_scale", x2Offset="x2_offset"
        ),
        not_in=[Vendor.PYTORCH],
    ),
    Spellings(
        "weight_quant_batch_matmul_v2",
        _weight_quant("V2"),
        _weight_quant("V3", c.unmapped(CType.INT32, "innerPrecise")),
        _weight_quant("Nz"),
        _npu(
            "npu_weight_quant_batchmatmul",
            [
                *_tensors(
                    "x weight antiquant_scale", "antiquant_offset quant_scale quant_offset bias"
                ),
                py.keyword("antiquant_group_size", default=0),
                py.redundant("inner_precise", optional=True),
            ],
            weight_dtype="weight",
        ),
    ),
    Spellings(
        "extend_conv2d",
        _quant_convolution(2, "scale0"),
        _npu(
            "npu_quant_conv2d",
            [
                *_tensors("x filter scale0", "bias"),
                py.keyword("strides", conversion=_STEPS, default=1),
                py.keyword("pads", conversion=_PADS, default=0),
                py.keyword("dilations", conversion=_STEPS, default=1),
                py.keyword("groups", default=1),
                py.keyword("offset_x", default=0),
                py.keyword("round_mode", default="rint"),
                py.output_dtype("output_dtype"),
            ],
            input_dtype="x",
            weight_dtype="filter",
        ),
    ),
    Spellings("quant_conv3d", _quant_convolution(3, "scale"), not_in=[Vendor.PYTORCH]),
    Spellings(
        "conv3dv2",
        _quant_convolution(3, "scale"),
        not_in=[Vendor.PYTORCH],
        other_names=["conv3d_v2"],
    ),
    Spellings("conv2dv2", not_in=NEITHER, other_names=["conv2d_v2"]),
    *(
        Spellings(f"conv3d_{kind}_v2", not_in=NEITHER)
        for kind in ("backprop_filter", "backprop_input", "transpose")
    ),
]
