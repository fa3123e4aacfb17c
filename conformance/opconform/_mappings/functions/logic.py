"""Comparisons, tests, logic on bools and on bits, and selection."""

import math
from functools import partial

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.conversions import need
from opconform._mappings.mxnet import MXNetCall, MXNetOperator
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.respelling import with_trailing_axes
from opconform._mappings.spellings import NEITHER, Spellings, Vendor
from opref.dtypes import Array


def _select(
    torch: Torch, condition: TorchTensor, x1: TorchTensor, x2: TorchTensor, *, out: TorchTensor
) -> Prepared:
    return partial(torch.where, with_trailing_axes(condition, x1.ndim), x1, x2, out=out)


def _mxnet_select(name: str, condition: Array, x1: Array, x2: Array, *, out: Array) -> MXNetCall:
    need(condition.shape in (x1.shape, x1.shape[:1]), "picks elements or whole rows")
    return MXNetCall(name, condition, x1, x2, out=out)


# MXNet writes these three in Python, in mxnet.ndarray.contrib.
def _mxnet_isfinite(_: str, x: Array, *, out: Array) -> MXNetCall:
    not_infinite = MXNetCall("_not_equal_scalar", MXNetCall("abs", x), scalar=math.inf)
    not_nan = MXNetCall("broadcast_equal", x, x)
    return MXNetCall("broadcast_logical_and", not_infinite, not_nan, out=out)


def _mxnet_isinf(_: str, x: Array, *, out: Array) -> MXNetCall:
    return MXNetCall("_equal_scalar", MXNetCall("abs", x), out=out, scalar=math.inf)


def _mxnet_isnan(_: str, x: Array, *, out: Array) -> MXNetCall:
    return MXNetCall("broadcast_not_equal", x, x, out=out)


SPELLINGS = [
    Spellings(
        "equal",
        AclnnFunction("aclnnEqTensor"),
        TorchFunction("torch.eq"),
        MXNetOperator("_npi_equal"),
    ),
    Spellings(
        "not_equal",
        AclnnFunction("aclnnNeTensor"),
        TorchFunction("torch.not_equal", aliases=["torch.ne"]),
        MXNetOperator("_npi_not_equal"),
    ),
    Spellings(
        "greater",
        AclnnFunction("aclnnGtTensor"),
        TorchFunction("torch.greater", aliases=["torch.gt"]),
        MXNetOperator("_npi_greater"),
    ),
    Spellings(
        "greater_equal",
        AclnnFunction("aclnnGeTensor"),
        TorchFunction("torch.greater_equal", aliases=["torch.ge"]),
        MXNetOperator("_npi_greater_equal"),
    ),
    Spellings(
        "less",
        AclnnFunction("aclnnLtTensor"),
        TorchFunction("torch.less", aliases=["torch.lt"]),
        MXNetOperator("_npi_less"),
    ),
    Spellings(
        "less_equal",
        AclnnFunction("aclnnLeTensor"),
        TorchFunction("torch.less_equal", aliases=["torch.le"]),
        MXNetOperator("_npi_less_equal"),
    ),
    Spellings(
        "is_finite",
        AclnnFunction("aclnnIsFinite", header="isfinite"),
        TorchFunction("torch.isfinite", method=Method.PLAIN, out=None),
        MXNetOperator("_npi_isfinite"),
    ),
    Spellings(
        "is_inf",
        AclnnFunction("aclnnIsInf", [c.tensor("x", "x"), c.output("out")]),
        TorchFunction("torch.isinf", method=Method.PLAIN, out=None),
        MXNetOperator("_npi_isinf"),
    ),
    Spellings(
        "is_nan",
        TorchFunction("torch.isnan", method=Method.PLAIN, out=None),
        MXNetOperator("_npi_isnan"),
        not_in=[Vendor.ACLNN],
    ),
    Spellings(
        "is_pos_inf",
        AclnnFunction("aclnnIsPosInf", header="isposinf"),
        TorchFunction("torch.isposinf", method=Method.PLAIN),
        MXNetOperator("_npi_isposinf"),
    ),
    Spellings(
        "is_neg_inf",
        AclnnFunction("aclnnIsNegInf", header="isneginf"),
        TorchFunction("torch.isneginf", method=Method.PLAIN),
        MXNetOperator("_npi_isneginf"),
    ),
    # These three answer in the input's dtype, and so are not the functions of their names.
    Spellings(
        "isfinite",
        MXNetOperator("contrib.isfinite", respell=_mxnet_isfinite),
        not_in=NEITHER,
    ),
    Spellings(
        "isinf",
        MXNetOperator("contrib.isinf", respell=_mxnet_isinf),
        not_in=NEITHER,
    ),
    Spellings(
        "isnan",
        MXNetOperator("contrib.isnan", respell=_mxnet_isnan),
        not_in=NEITHER,
    ),
    Spellings("logical_not", MXNetOperator("_npi_logical_not")),
    Spellings(
        "bitwise_and",
        AclnnFunction("aclnnBitwiseAndTensor"),
        AclnnFunction("aclnnBitwiseAndTensorOut", header="bitwise_and_tensor", only_if_named=True),
        AclnnFunction(
            "aclnnBitwiseAndScalar",
            [c.tensor("self", "x1"), c.scalar("other", "x2"), c.output("out")],
            only_if_named=True,
        ),
        MXNetOperator("_npi_bitwise_and"),
    ),
    Spellings(
        "bitwise_or",
        AclnnFunction("aclnnBitwiseOrTensor"),
        AclnnFunction(
            "aclnnBitwiseOrScalar",
            [c.tensor("self", "x1"), c.scalar("other", "x2"), c.output("out")],
            only_if_named=True,
        ),
        MXNetOperator("_npi_bitwise_or"),
    ),
    Spellings(
        "bitwise_xor",
        AclnnFunction("aclnnBitwiseXorTensor"),
        AclnnFunction(
            "aclnnBitwiseXorScalar",
            [c.tensor("self", "x1"), c.scalar("other", "x2"), c.output("out")],
            only_if_named=True,
        ),
        MXNetOperator("_npi_bitwise_xor"),
    ),
    Spellings(
        "invert",
        AclnnFunction("aclnnBitwiseNot"),
        TorchFunction("torch.bitwise_not"),
        MXNetOperator("_npi_bitwise_not"),
    ),
    # Tensor.where takes the tensors in another order.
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
        TorchFunction("torch.where", method=Method.NONE),
        MXNetOperator("_npi_where"),
    ),
    Spellings(
        "select",
        TorchFunction("torch.where", borrowed=True, respell=_select),
        MXNetOperator("where", respell=_mxnet_select),
    ),
]
