"""Functions of one tensor."""

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.c_params import CType
from opconform._mappings.spellings import Spellings, Vendor

SPELLINGS = [
    Spellings("sign", AclnnFunction("aclnnSign", [c.tensor("self", "x"), c.output("result")])),
    Spellings("sqrt_grad", not_in=[Vendor.ACLNN]),
    Spellings("rsqrt_grad", not_in=[Vendor.ACLNN]),
    Spellings("exp", AclnnFunction("aclnnExp")),
    Spellings("log", AclnnFunction("aclnnLog")),
    Spellings("cos", AclnnFunction("aclnnCos", [c.tensor("input", "x"), c.output("out")])),
    Spellings("acos", AclnnFunction("aclnnAcos", [c.tensor("input", "x"), c.output("out")])),
    Spellings("atan", AclnnFunction("aclnnAtan", [c.tensor("input", "x"), c.output("out")])),
    Spellings("atanh", AclnnFunction("aclnnAtanh", [c.tensor("input", "x"), c.output("out")])),
    Spellings(
        "round",
        AclnnFunction("aclnnRound"),
        AclnnFunction(
            "aclnnRoundDecimals",
            [c.tensor("self", "x"), c.value(CType.INT64, "decimals", "decimals"), c.output("out")],
            header="round",
        ),
    ),
    Spellings(
        "nan_to_num",
        AclnnFunction(
            "aclnnNanToNum",
            [
                c.tensor("self", "x"),
                c.value(CType.FLOAT, "nan", "nan"),
                c.value(CType.FLOAT, "posinf", "posinf"),
                c.value(CType.FLOAT, "neginf", "neginf"),
                c.output("out"),
            ],
        ),
    ),
    Spellings(
        "cast",
        AclnnFunction(
            "aclnnCast",
            [c.tensor("self", "x"), c.value(CType.DTYPE, "dtype", "dst_type"), c.output("out")],
        ),
    ),
]
