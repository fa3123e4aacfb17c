"""Clipping, and the activations made of straight pieces, with their gradients."""

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.spellings import Spellings

SPELLINGS = [
    Spellings(
        "hardtanh",
        AclnnFunction(
            "aclnnHardtanh",
            [
                c.tensor("self", "x"),
                c.scalar("clipValueMin", "min_val"),
                c.scalar("clipValueMax", "max_val"),
                c.output("out"),
            ],
        ),
    ),
    Spellings(
        "hardtanh_grad",
        AclnnFunction(
            "aclnnHardtanhBackward",
            [
                c.tensor("gradOutput", "grad"),
                c.tensor("self", "result"),
                c.scalar("min", "min_val"),
                c.scalar("max", "max_val"),
                c.output("out"),
            ],
            library=OpApi.NN,
            strict_dtypes=True,
            checks_out_late=True,
        ),
    ),
    Spellings(
        "clip_by_value_v2",
        AclnnFunction(
            "aclnnClamp",
            [
                c.tensor("self", "x"),
                c.scalar("clipValueMin", "clip_value_min"),
                c.scalar("clipValueMax", "clip_value_max"),
                c.output("out"),
            ],
            nullable=["clip_value_min", "clip_value_max"],
        ),
        AclnnFunction(
            "aclnnHardtanh",
            [
                c.tensor("self", "x"),
                c.scalar("clipValueMin", "clip_value_min"),
                c.scalar("clipValueMax", "clip_value_max"),
                c.output("out"),
            ],
        ),
        AclnnFunction(
            "aclnnClampTensor",
            [
                c.tensor("self", "x"),
                c.tensor("clipValueMin", "clip_value_min"),
                c.tensor("clipValueMax", "clip_value_max"),
                c.output("out"),
            ],
            header="clamp",
            nullable=["clip_value_min", "clip_value_max"],
        ),
    ),
    Spellings("hard_sigmoid", AclnnFunction("aclnnHardsigmoid", library=OpApi.NN)),
    Spellings(
        "hard_sigmoid_grad",
        AclnnFunction(
            "aclnnHardsigmoidBackward",
            [c.tensor("gradOutput", "grads"), c.tensor("self", "input_x"), c.output("out")],
            library=OpApi.NN,
        ),
    ),
    Spellings("hard_swish", AclnnFunction("aclnnHardswish", library=OpApi.NN)),
    Spellings(
        "hard_swish_grad",
        AclnnFunction(
            "aclnnHardswishBackward",
            [c.tensor("gradOutput", "grad_output"), c.tensor("self", "self"), c.output("out")],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "hard_shrink",
        AclnnFunction(
            "aclnnHardshrink",
            [c.tensor("self", "self"), c.scalar("lambd", "lambd"), c.output("out")],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "hard_shrink_grad",
        AclnnFunction(
            "aclnnHardshrinkBackward",
            [
                c.tensor("gradOutput", "gradients"),
                c.tensor("self", "features"),
                c.scalar("lambd", "lambd"),
                c.output("gradInput"),
            ],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "softshrink",
        AclnnFunction(
            "aclnnSoftshrink",
            [c.tensor("self", "x"), c.scalar("lambd", "lambd"), c.output("out")],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "soft_shrink_grad",
        AclnnFunction(
            "aclnnSoftshrinkBackward",
            [
                c.tensor("gradOutput", "input_grad"),
                c.tensor("self", "input_x"),
                c.scalar("lambda", "lambd"),
                c.output("gradInput"),
            ],
            library=OpApi.NN,
        ),
    ),
]
