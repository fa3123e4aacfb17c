"""Softmax and the normalisations, with their gradients."""

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import SINGLE_AXIS, TRAILING_SHAPE
from opconform._mappings.spellings import Spellings

SPELLINGS = [
    Spellings(
        "softmax_v2",
        AclnnFunction(
            "aclnnSoftmax",
            [
                c.tensor("self", "x"),
                c.value(CType.INT64, "dim", "axes", SINGLE_AXIS),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "softmax_grad",
        AclnnFunction(
            "aclnnSoftmaxBackward",
            [
                c.tensor("gradOutput", "grad_softmax"),
                c.tensor("output", "softmax"),
                c.value(CType.INT64, "dim", "axes", SINGLE_AXIS),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "log_softmax_v2",
        AclnnFunction(
            "aclnnLogSoftmax",
            [
                c.tensor("self", "logits"),
                c.value(CType.INT64, "dim", "axes", SINGLE_AXIS),
                c.output("out"),
            ],
            header="logsoftmax",
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "log_softmax_grad",
        AclnnFunction(
            "aclnnLogSoftmaxBackward",
            [
                c.tensor("gradOutput", "grad"),
                c.tensor("output", "x"),
                c.value(CType.INT64, "dim", "axis", SINGLE_AXIS),
                c.output("out"),
            ],
            header="logsoftmax_backward",
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "layer_norm_v4",
        AclnnFunction(
            "aclnnLayerNorm",
            [
                c.tensor("input", "x"),
                c.value(CType.INT_ARRAY, "normalizedShape", "normalized_shape", TRAILING_SHAPE),
                c.tensor("weightOptional", "gamma"),
                c.tensor("biasOptional", "beta"),
                c.value(CType.DOUBLE, "eps", "epsilon"),
                c.output("out"),
                c.output("meanOutOptional", 1),
                c.output("rstdOutOptional", 2),
            ],
            library=OpApi.NN,
        ),
        AclnnFunction(
            "aclnnFastLayerNorm",
            [
                c.tensor("input", "x"),
                c.value(CType.INT_ARRAY, "normalizedShape", "normalized_shape", TRAILING_SHAPE),
                c.tensor("weightOptional", "gamma"),
                c.tensor("biasOptional", "beta"),
                c.value(CType.DOUBLE, "eps", "epsilon"),
                c.output("out"),
                c.output("meanOutOptional", 1),
                c.output("rstdOutOptional", 2),
            ],
            header="layer_norm",
            library=OpApi.NN,
            only_if_named=True,
        ),
    ),
    Spellings(
        "rms_norm",
        AclnnFunction(
            "aclnnRmsNorm",
            [
                c.tensor("x", "x"),
                c.tensor("gamma", "gamma"),
                c.value(CType.DOUBLE, "epsilon", "epsilon"),
                c.output("yOut", 0),
                c.output("rstdOut", 1),
            ],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "rms_norm_grad",
        AclnnFunction(
            "aclnnRmsNormGrad",
            [
                c.tensor("dy", "dy"),
                c.tensor("x", "x"),
                c.tensor("rstd", "rstd"),
                c.tensor("gamma", "gamma"),
                c.output("dxOut", 0, const=True),
                c.output("dgammaOut", 1, const=True),
            ],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "add_rms_norm",
        AclnnFunction(
            "aclnnAddRmsNorm",
            [
                c.tensor("x1", "x1"),
                c.tensor("x2", "x2"),
                c.tensor("gamma", "gamma"),
                c.value(CType.DOUBLE, "epsilon", "epsilon"),
                c.output("yOut", 0, const=True),
                c.output("rstdOut", 1, const=True),
                c.output("xOut", 2, const=True),
            ],
            library=OpApi.NN,
        ),
    ),
]
