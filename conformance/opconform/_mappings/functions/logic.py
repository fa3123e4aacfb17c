"""Comparisons, tests, logic on bools and on bits, and selection."""

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.spellings import Spellings, Vendor

SPELLINGS = [
    Spellings("equal", AclnnFunction("aclnnEqTensor")),
    Spellings("not_equal", AclnnFunction("aclnnNeTensor")),
    Spellings("greater", AclnnFunction("aclnnGtTensor")),
    Spellings("greater_equal", AclnnFunction("aclnnGeTensor")),
    Spellings("less", AclnnFunction("aclnnLtTensor")),
    Spellings("less_equal", AclnnFunction("aclnnLeTensor")),
    Spellings("is_finite", AclnnFunction("aclnnIsFinite", header="isfinite")),
    Spellings("is_inf", AclnnFunction("aclnnIsInf", [c.tensor("x", "x"), c.output("out")])),
    Spellings("is_nan", not_in=[Vendor.ACLNN]),
    Spellings("is_pos_inf", AclnnFunction("aclnnIsPosInf", header="isposinf")),
    Spellings("is_neg_inf", AclnnFunction("aclnnIsNegInf", header="isneginf")),
    Spellings("isfinite", not_in=[Vendor.ACLNN]),
    Spellings("isinf", not_in=[Vendor.ACLNN]),
    Spellings("isnan", not_in=[Vendor.ACLNN]),
    Spellings(
        "bitwise_and",
        AclnnFunction("aclnnBitwiseAndTensor"),
        AclnnFunction(
            "aclnnBitwiseAndTensorOut",
            header="bitwise_and_tensor",
            only_if_named=True,
        ),
        AclnnFunction(
            "aclnnBitwiseAndScalar",
            [c.tensor("self", "x1"), c.scalar("other", "x2"), c.output("out")],
            only_if_named=True,
        ),
    ),
    Spellings(
        "bitwise_or",
        AclnnFunction("aclnnBitwiseOrTensor"),
        AclnnFunction(
            "aclnnBitwiseOrScalar",
            [c.tensor("self", "x1"), c.scalar("other", "x2"), c.output("out")],
            only_if_named=True,
        ),
    ),
    Spellings(
        "bitwise_xor",
        AclnnFunction("aclnnBitwiseXorTensor"),
        AclnnFunction(
            "aclnnBitwiseXorScalar",
            [c.tensor("self", "x1"), c.scalar("other", "x2"), c.output("out")],
            only_if_named=True,
        ),
    ),
    Spellings("invert", AclnnFunction("aclnnBitwiseNot")),
    Spellings(
        "select_v2",
        AclnnFunction(
            "aclnnSWhere",
            [
                c.tensor("condition", "condition"),
                c.tensor("self", "x1"),
                c.tensor("other", "x2"),
                c.output("out"),
            ],
        ),
    ),
]
