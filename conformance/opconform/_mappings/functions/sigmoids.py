"""The sigmoid, tanh and softplus, with their gradients."""

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.spellings import Spellings, Vendor

SPELLINGS = [
    Spellings("sigmoid", AclnnFunction("aclnnSigmoid", library=OpApi.NN)),
    Spellings(
        "sigmoid_grad",
        AclnnFunction(
            "aclnnSigmoidBackward",
            [c.tensor("gradOutput", "dy"), c.tensor("output", "y"), c.output("gradInput")],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "tanh_grad",
        AclnnFunction(
            "aclnnTanhBackward",
            [c.tensor("gradOutput", "dy"), c.tensor("output", "y"), c.output("gradInput")],
        ),
    ),
    Spellings("log_sigmoid", AclnnFunction("aclnnLogSigmoid", library=OpApi.NN)),
    Spellings("log_sigmoid_grad", not_in=[Vendor.ACLNN]),
    Spellings(
        "softplus_v2",
        AclnnFunction(
            "aclnnSoftplus",
            [
                c.tensor("self", "x"),
                c.scalar("beta", "beta"),
                c.scalar("threshold", "threshold"),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "softplus_v2_grad",
        AclnnFunction(
            "aclnnSoftplusBackward",
            [
                c.tensor("gradOutput", "input_gradients"),
                c.tensor("self", "input_features"),
                c.scalar("beta", "beta"),
                c.scalar("threshold", "threshold"),
                c.output("gradInput"),
            ],
            library=OpApi.NN,
        ),
    ),
    Spellings("softplus", not_in=[Vendor.ACLNN]),
]
