"""Operators that move elements and compute nothing."""

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CType
from opconform._mappings.spellings import Spellings

SPELLINGS = [
    Spellings(
        "concat_d",
        AclnnFunction(
            "aclnnCat",
            [
                c.value(CType.TENSOR_LIST, "tensors", "x"),
                c.value(CType.INT64, "dim", "concat_dim"),
                c.output("out"),
            ],
            irrelevant=["N"],
        ),
    ),
    Spellings(
        "gather_v2",
        AclnnFunction(
            "aclnnGatherV2",
            [
                c.tensor("self", "x"),
                c.value(CType.INT64, "dim", "axis"),
                c.tensor("index", "indices"),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
    ),
    Spellings(
        "transpose",
        AclnnFunction(
            "aclnnPermute",
            [c.tensor("self", "x"), c.value(CType.INT_ARRAY, "dims", "perm"), c.output("out")],
        ),
    ),
]
