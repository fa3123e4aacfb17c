"""ReLU and its kin, with their gradients."""

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import NONZERO_THRESHOLD
from opconform._mappings.spellings import Spellings, Vendor

SPELLINGS = [
    Spellings("relu", AclnnFunction("aclnnRelu", library=OpApi.NN)),
    Spellings(
        "relu_grad",
        AclnnFunction(
            "aclnnThresholdBackward",
            [
                c.tensor("gradOutput", "gradients"),
                c.tensor("self", "features"),
                c.fixed(CType.SCALAR, "threshold", 0),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "threshold_v2",
        AclnnFunction(
            "aclnnThreshold",
            [
                c.tensor("self", "x"),
                c.scalar("threshold", "threshold"),
                c.scalar("value", "value"),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "threshold_grad_v2_d",
        AclnnFunction(
            "aclnnThresholdBackward",
            [
                c.tensor("gradOutput", "gradOutput"),
                c.tensor("self", "self"),
                c.scalar("threshold", "threshold", NONZERO_THRESHOLD),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "leaky_relu",
        AclnnFunction(
            "aclnnLeakyRelu",
            [c.tensor("self", "x"), c.scalar("negativeSlope", "negative_slope"), c.output("out")],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "leaky_relu_grad",
        AclnnFunction(
            "aclnnLeakyReluBackward",
            [
                c.tensor("gradOutput", "gradients"),
                c.tensor("self", "features"),
                c.scalar("negativeSlope", "negative_slope"),
                c.fixed(CType.BOOL, "selfIsResult", False),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
    ),
    Spellings("prelu", not_in=[Vendor.ACLNN]),
    Spellings(
        "elu",
        AclnnFunction(
            "aclnnElu",
            [
                c.tensor("self", "x"),
                c.scalar("alpha", "alpha"),
                c.scalar("scale", "scale"),
                c.scalar("inputScale", "input_scale"),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "elu_grad_v2",
        AclnnFunction(
            "aclnnEluBackward",
            [
                c.tensor("gradOutput", "grads"),
                c.scalar("alpha", "alpha"),
                c.scalar("scale", "scale"),
                c.scalar("inputScale", "input_scale"),
                c.value(CType.BOOL, "isResult", "is_result"),
                c.tensor("selfOrResult", "activations"),
                c.output("gradInput"),
            ],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "elu_grad",
        AclnnFunction(
            "aclnnEluBackward",
            [
                c.tensor("gradOutput", "grads"),
                c.fixed(CType.SCALAR, "alpha", 1),
                c.fixed(CType.SCALAR, "scale", 1),
                c.fixed(CType.SCALAR, "inputScale", 1),
                c.fixed(CType.BOOL, "isResult", True),
                c.tensor("selfOrResult", "activations"),
                c.output("gradInput"),
            ],
            library=OpApi.NN,
        ),
    ),
]
