"""CANN's own quantisers, and its conversion between formats."""

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.conversions import DTYPE_NUMBER
from opconform._mappings.spellings import NEITHER, Spellings, Vendor

_KERNELS_ONLY = (
    "ascend_quant",
    "ascend_quant_v2",
    "dequant_swiglu_quant",
    "dynamic_block_mx_quant",
    "dynamic_block_quant",
    "dynamic_mx_quant",
    "dynamic_mx_quant_with_dual_axis",
    "dynamic_quant_update_scatter",
    "dynamic_quant_update_scatter_v2",
    "dynamic_quant_v2",
    "gelu_quant",
    "grouped_dynamic_block_quant",
    "grouped_dynamic_mx_quant",
    "mx_to_block_mx_quant",
    "quant_max",
    "quant_update_scatter",
    "trans_data",
)
_TOKENS = (
    c.tensor("x", "x"),
    c.tensor("weightOptional", "weight"),
    c.tensor("groupIndexOptional", "group_index"),
)
_LIMIT = c.value(c.CType.DOUBLE, "clampLimit", "clamp_limit")

SPELLINGS = [
    *(Spellings(name, not_in=NEITHER) for name in _KERNELS_ONLY),
    Spellings(
        "swiglu_group",
        AclnnFunction(
            "aclnnSwigluGroup", [*_TOKENS, _LIMIT, c.output("out", const=True)], library=OpApi.NN
        ),
        not_in=[Vendor.PYTORCH],
    ),
    Spellings(
        "swiglu_group_quant",
        AclnnFunction(
            "aclnnSwigluGroupQuant",
            [
                *_TOKENS,
                c.tensor("scaleOptional", "scale"),
                c.value(c.CType.INT64, "dstType", "dst_type", DTYPE_NUMBER),
                c.value(c.CType.INT64, "quantMode", "quant_mode"),
                c.value(c.CType.INT64, "blockSize", "block_size"),
                c.value(c.CType.BOOL, "roundScale", "round_scale"),
                _LIMIT,
                c.value(c.CType.DOUBLE, "dstTypeMax", "dst_type_max"),
                c.value(c.CType.BOOL, "outputOrigin", "output_origin"),
                c.output("yOut", const=True),
                c.output("yScaleOut", 1, const=True),
                c.output("yOriginOut", 2, const=True),
            ],
            library=OpApi.NN,
        ),
        not_in=[Vendor.PYTORCH],
    ),
]
