"""The losses that have the names of CANN's kernels."""

from functools import partial

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CParam, CType
from opconform._mappings.conversions import numbered
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import NEITHER, Spellings, Vendor

_MODES = ("none", "mean", "sum")
_REDUCTION = c.value(CType.INT64, "reduction", "reduction", numbered(*_MODES))
_KL_ATTRS = (
    c.value(CType.INT64, "reduction", "reduction", numbered(*_MODES, "batchmean")),
    c.value(CType.BOOL, "logTarget", "log_target"),
)
_PAIR = c.tensor("self", "predict"), c.tensor("target", "label")
_BETA = c.value(CType.FLOAT, "beta", "sigma")


def _in_aclnn(op: str, name: str, *params: CParam, library: OpApi = OpApi.NN) -> Spellings:
    """PyTorch's function of the same meaning runs the contract that has PyTorch's name."""
    return Spellings(op, AclnnFunction(name, params, library=library), not_in=[Vendor.PYTORCH])


def _cdist(torch: Torch, x1: TorchTensor, x2: TorchTensor, *, p: float) -> Prepared:
    """By default it expands the squares of more than 25 points into a matrix product."""
    return partial(torch.ops.aten.cdist, x1, x2, p, 2)  # the compute_mode that never does


SPELLINGS = [
    _in_aclnn("lp_loss", "aclnnL1Loss", *_PAIR, _REDUCTION, c.output("out")),
    _in_aclnn(
        "smooth_l1_loss_v2", "aclnnSmoothL1Loss", *_PAIR, _REDUCTION, _BETA, c.output("result")
    ),
    _in_aclnn(
        "smooth_l1_loss_grad_v2",
        "aclnnSmoothL1LossBackward",
        c.tensor("gradOut", "dout"),
        *_PAIR,
        _REDUCTION,
        _BETA,
        c.output("gradInput"),
    ),
    _in_aclnn(
        "kl_div_v2",
        "aclnnKlDiv",
        c.tensor("self", "x"),
        c.tensor("target", "target"),
        *_KL_ATTRS,
        c.output("out"),
        library=OpApi.MATH,
    ),
    _in_aclnn(
        "kl_div_loss_grad",
        "aclnnKlDivBackward",
        c.tensor("gradOutput", "grad"),
        c.tensor("self", "input"),
        c.tensor("target", "target"),
        *_KL_ATTRS,
        c.output("out"),
    ),
    _in_aclnn(
        "cross_entropy_sum_exp_and_index_logit",
        "aclnnCrossEntropySumExpAndIndexLogit",
        c.tensor("vocabParallelLogits", "vocab_parallel_logits"),
        c.tensor("target", "target"),
        c.tensor("globalLogitsMax", "global_logits_max"),
        c.value(CType.INT64, "vocabStartIndex", "vocab_start_index"),
        c.value(CType.INT64, "vocabEndIndex", "vocab_end_index"),
        c.output("predictedLogitsOut", 0, const=True),
        c.output("sumExpLogitsOut", 1, const=True),
        c.output("expLogitsOut", 2, const=True),
        c.output("targetOffsetOut", 3, const=True),
        c.output("targetMaskOut", 4, const=True),
    ),
    _in_aclnn(
        "fused_cross_entropy_loss_with_max_sum",
        "aclnnFusedCrossEntropyLossWithMaxSum",
        c.tensor("logitsMax", "logits_max"),
        c.tensor("sumExpLogits", "sum_exp_logits"),
        c.tensor("predictedLogits", "predicted_logits"),
        c.fixed(CType.FLOAT, "labelSmoothing", 0),
        c.tensor("inputOptional", "input"),
        c.tensor("weightOptional", "weight"),
        c.tensor("vocabParallelLogitsOptional", "vocab_parallel_logits"),
        c.output("lossOut", 0),
        c.output("softMaxOutOptional", 1),
    ),
    Spellings(
        "cdist",
        TorchFunction("torch.cdist", method=Method.NONE, respell=_cdist),
        not_in=[Vendor.ACLNN],
    ),
    *(
        Spellings(op, not_in=NEITHER)
        for op in (
            "chamfer_distance",
            "cross_entropy_loss",
            "cross_entropy_loss_grad",
            "ctc_loss_v2",
            "softmax_cross_entropy_with_logits",
            "sparse_softmax_cross_entropy_with_logits",
        )
    ),
]
