"""The normalisations and gates that have the names of CANN's kernels."""

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CParam, CType
from opconform._mappings.pytorch import TorchFunction
from opconform._mappings.spellings import NEITHER, Spellings, Vendor

_EPSILON = c.value(CType.DOUBLE, "epsilon", "epsilon")
_DIM = c.value(CType.INT64, "dim", "dim")
_GELU_ATTRS = (
    _DIM,
    c.value(CType.INT64, "approximate", "approximate"),
    c.value(CType.BOOL, "activateLeft", "activate_left"),
)


def _in_aclnn(op: str, name: str, *params: CParam, header: str = "") -> Spellings:
    function = AclnnFunction(name, params, header=header, library=OpApi.NN)
    return Spellings(op, function, not_in=[Vendor.PYTORCH])


def _tensors(*names: str) -> list[CParam]:
    return [c.tensor(name, name) for name in names]


def _outputs(*names: str, const: bool) -> list[CParam]:
    return [c.output(name, i, const=const) for i, name in enumerate(names)]


SPELLINGS = [
    _in_aclnn(
        "add_layer_norm",
        "aclnnAddLayerNorm",
        *_tensors("x1", "x2", "gamma", "beta"),
        c.tensor("biasOptional", "bias"),
        _EPSILON,
        c.value(CType.BOOL, "additionalOutput", "additional_output"),
        *_outputs("yOut", "meanOut", "rstdOut", "xOut", const=True),
    ),
    _in_aclnn(
        "add_rms_norm_cast",
        "aclnnAddRmsNormCast",
        *_tensors("x1", "x2", "gamma"),
        _EPSILON,
        *_outputs("y1Out", "y2Out", "rstdOut", "xOut", const=True),
    ),
    _in_aclnn(
        "inplace_add_rms_norm",
        "aclnnInplaceAddRmsNorm",
        c.updated("x1Ref", "x1", 0),
        c.updated("x2Ref", "x2", 2),
        c.tensor("gamma", "gamma"),
        _EPSILON,
        c.output("rstdOut", 1, const=True),
    ),
    _in_aclnn(
        "deep_norm",
        "aclnnDeepNorm",
        *_tensors("x", "gx", "beta", "gamma"),
        c.value(CType.DOUBLE, "alpha", "alpha"),
        _EPSILON,
        *_outputs("meanOut", "rstdOut", "yOut", const=True),
    ),
    _in_aclnn(
        "group_norm_silu",
        "aclnnGroupNormSiluV2",
        c.tensor("self", "x"),
        *_tensors("gamma", "beta"),
        c.value(CType.INT64, "group", "num_groups"),
        c.value(CType.DOUBLE, "eps", "eps"),
        c.value(CType.BOOL, "activateSilu", "activate_silu"),
        *_outputs("out", "meanOut", "rstdOut", const=False),
        header="group_norm_silu",
    ),
    _in_aclnn(
        "sync_batch_norm_gather_stats",
        "aclnnSyncBatchNormGatherStats",
        c.tensor("totalSum", "total_sum"),
        c.tensor("totalSquareSum", "total_square_sum"),
        c.tensor("sampleCount", "sample_count"),
        c.updated("mean", "mean", 2),
        c.updated("variance", "variance", 3),
        c.value(CType.FLOAT, "momentum", "momentum"),
        c.value(CType.FLOAT, "eps", "eps"),
        *_outputs("batchMean", "batchInvstd", const=False),
    ),
    _in_aclnn(
        "ge_glu_v2",
        "aclnnGeGluV3",
        c.tensor("self", "x"),
        *_GELU_ATTRS,
        *_outputs("out", "outGelu", const=False),
        header="geglu",
    ),
    _in_aclnn(
        "ge_glu_grad_v2",
        "aclnnGeGluV3Backward",
        c.tensor("gradOutput", "dy"),
        c.tensor("self", "x"),
        c.tensor("gelu", "gelu"),
        *_GELU_ATTRS,
        c.output("gradInput"),
        header="geglu_backward",
    ),
    Spellings(
        "glu",
        AclnnFunction(
            "aclnnGlu", [c.tensor("self", "x"), _DIM, c.output("out", const=True)], library=OpApi.NN
        ),
        TorchFunction("torch.nn.functional.glu", calls="aten.glu.out"),
    ),
    *(
        Spellings(op, not_in=NEITHER)
        for op in (
            "add_layer_norm_quant",
            "add_rms_norm_dynamic_quant",
            "batch_norm_grad_v3",
            "batch_norm_v3",
            "bn_training_update_v2",
            "bn_training_update_v3",
            "in_infer_v2",
            "in_training_update_grad",
            "l2_normalize_grad",
            "layer_norm_v1",
            "lp_norm_update",
            "lp_norm_v2",
            "mvnv2",
            "relu_grad_v2",
            "relu_v2",
            "softmax_grad_ext",
            "sync_batch_norm_backward_elemt",
            "sync_batch_norm_backward_reduce",
        )
    ),
]
