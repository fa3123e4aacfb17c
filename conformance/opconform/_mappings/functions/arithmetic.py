"""Elementwise arithmetic on several tensors."""

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.c_params import CType
from opconform._mappings.spellings import Spellings, Vendor

SPELLINGS = [
    Spellings(
        "add",
        AclnnFunction(
            "aclnnAdd",
            [
                c.tensor("self", "x1"),
                c.tensor("other", "x2"),
                c.fixed(CType.SCALAR, "alpha", 1),
                c.output("out"),
            ],
        ),
    ),
    Spellings(
        "adds",
        AclnnFunction(
            "aclnnAdds",
            [
                c.tensor("self", "x"),
                c.scalar("other", "value"),
                c.fixed(CType.SCALAR, "alpha", 1),
                c.output("out"),
            ],
            header="add",
            floats_only=True,
        ),
    ),
    Spellings(
        "add_n",
        AclnnFunction(
            "aclnnSum",
            [c.value(CType.TENSOR_LIST, "tensors", "x"), c.output("out")],
            irrelevant=["N"],
        ),
    ),
    Spellings(
        "sub",
        AclnnFunction(
            "aclnnSub",
            [
                c.tensor("self", "x1"),
                c.tensor("other", "x2"),
                c.fixed(CType.SCALAR, "alpha", 1),
                c.output("out"),
            ],
        ),
    ),
    Spellings(
        "muls",
        AclnnFunction(
            "aclnnMuls",
            [c.tensor("self", "x"), c.scalar("other", "value"), c.output("out")],
            header="mul",
            floats_only=True,
        ),
    ),
    Spellings("real_div", AclnnFunction("aclnnDiv")),
    Spellings("div", AclnnFunction("aclnnDiv", floats_only=True)),
    Spellings("floor_div", AclnnFunction("aclnnFloorDivide")),
    Spellings("div_no_nan", not_in=[Vendor.ACLNN]),
    Spellings("floor_mod", AclnnFunction("aclnnRemainderTensorTensor", header="remainder")),
    Spellings("mod", AclnnFunction("aclnnFmodTensor")),
    Spellings(
        "pow",
        AclnnFunction(
            "aclnnPowTensorTensor",
            [c.tensor("self", "x1"), c.tensor("exponent", "x2"), c.output("out")],
        ),
    ),
    Spellings("squared_difference", not_in=[Vendor.ACLNN]),
    Spellings(
        "lerp",
        AclnnFunction(
            "aclnnLerp",
            [
                c.tensor("self", "start"),
                c.tensor("end", "end"),
                c.tensor("weight", "weight"),
                c.output("out"),
            ],
            header="lerp_tensor",
        ),
    ),
    Spellings(
        "addcmul",
        AclnnFunction(
            "aclnnAddcmul",
            [
                c.tensor("self", "input_data"),
                c.tensor("tensor1", "x1"),
                c.tensor("tensor2", "x2"),
                c.scalar("value", "value"),
                c.output("out"),
            ],
        ),
    ),
    Spellings(
        "addcdiv",
        AclnnFunction(
            "aclnnAddcdiv",
            [
                c.tensor("self", "input_data"),
                c.tensor("tensor1", "x1"),
                c.tensor("tensor2", "x2"),
                c.scalar("value", "value"),
                c.output("out", const=True),
            ],
        ),
    ),
]
