"""Matrix products."""

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CType
from opconform._mappings.spellings import Spellings

SPELLINGS = [
    Spellings(
        "mat_mul_v3",
        AclnnFunction(
            "aclnnMatmul",
            [
                c.tensor("self", "x1"),
                c.tensor("mat2", "x2"),
                c.output("out"),
                c.fixed(CType.INT8, "cubeMathType", 0),
            ],
            library=OpApi.NN,
            irrelevant=["offset_x"],
        ),
        AclnnFunction(
            "aclnnMm",
            [
                c.tensor("self", "x1"),
                c.tensor("mat2", "x2"),
                c.output("out"),
                c.fixed(CType.INT8, "cubeMathType", 0),
            ],
            library=OpApi.NN,
            irrelevant=["offset_x"],
        ),
    ),
    Spellings(
        "batch_mat_mul_v3",
        AclnnFunction(
            "aclnnMatmul",
            [
                c.tensor("self", "x1"),
                c.tensor("mat2", "x2"),
                c.output("out"),
                c.fixed(CType.INT8, "cubeMathType", 0),
            ],
            library=OpApi.NN,
            irrelevant=["offset_x"],
        ),
        AclnnFunction(
            "aclnnBatchMatMul",
            [
                c.tensor("self", "x1"),
                c.tensor("mat2", "x2"),
                c.output("out"),
                c.fixed(CType.INT8, "cubeMathType", 0),
            ],
            header="batch_matmul",
            library=OpApi.NN,
            irrelevant=["offset_x"],
            only_if_named=True,
        ),
    ),
]
