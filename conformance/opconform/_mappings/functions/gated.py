"""Activations that multiply a value by a gate, with their gradients."""

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import numbered
from opconform._mappings.spellings import Spellings

SPELLINGS = [
    Spellings("gelu", AclnnFunction("aclnnGelu", library=OpApi.NN)),
    Spellings(
        "gelu_grad",
        AclnnFunction(
            "aclnnGeluBackward",
            [c.tensor("gradOutput", "dy"), c.tensor("self", "x"), c.output("gradInput")],
            library=OpApi.NN,
            fillers={"y": "x"},
        ),
    ),
    Spellings(
        "gelu_v2",
        AclnnFunction(
            "aclnnGeluV2",
            [
                c.tensor("x", "x"),
                c.value(CType.INT64, "approximate", "approximate", numbered("none", "tanh")),
                c.output("y"),
            ],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "gelu_grad_v2",
        AclnnFunction(
            "aclnnGeluBackwardV2",
            [
                c.tensor("gradOutput", "dy"),
                c.tensor("self", "x"),
                c.value(CType.STRING, "approximate", "approximate"),
                c.output("gradInput"),
            ],
            library=OpApi.NN,
        ),
    ),
    Spellings("fast_gelu", AclnnFunction("aclnnFastGelu", library=OpApi.NN)),
    Spellings(
        "fast_gelu_grad",
        AclnnFunction(
            "aclnnFastGeluBackward",
            [c.tensor("gradOutput", "dy"), c.tensor("self", "x"), c.output("gradInput")],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "swish",
        AclnnFunction("aclnnSilu", library=OpApi.NN),
        AclnnFunction(
            "aclnnSwish",
            [c.tensor("self", "x"), c.scalar("betaOptional", "scale"), c.output("out")],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "silu_grad",
        AclnnFunction(
            "aclnnSiluBackward",
            [c.tensor("gradOutput", "dy"), c.tensor("self", "x"), c.output("gradInput")],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "swish_grad",
        AclnnFunction(
            "aclnnSwishBackward",
            [
                c.tensor("gradOutput", "grad"),
                c.tensor("self", "x"),
                c.scalar("betaOptional", "scale"),
                c.output("gradInput"),
            ],
            library=OpApi.NN,
            fillers={"y": "x"},
        ),
    ),
    Spellings("mish", AclnnFunction("aclnnMish", library=OpApi.NN)),
    Spellings(
        "mish_grad",
        AclnnFunction(
            "aclnnMishBackward",
            [c.tensor("gradOutput", "grad"), c.tensor("self", "x"), c.output("gradInput")],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "swi_glu",
        AclnnFunction(
            "aclnnSwiGlu",
            [c.tensor("x", "x"), c.value(CType.INT64, "dim", "dim"), c.output("out", const=True)],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "swi_glu_grad",
        AclnnFunction(
            "aclnnSwiGluGrad",
            [
                c.tensor("yGrad", "y_grad"),
                c.tensor("x", "x"),
                c.value(CType.INT64, "dim", "dim"),
                c.output("out", const=True),
            ],
            library=OpApi.NN,
        ),
    ),
]
