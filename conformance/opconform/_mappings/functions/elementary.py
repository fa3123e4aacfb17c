"""Functions of one tensor."""

from collections.abc import Mapping
from functools import partial

from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import need
from opconform._mappings.mxnet import MXNetCall, MXNetOperator, from_output
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import NEITHER, Spellings
from opref.dtypes import Array

# By the attribute `base`, in which -1 stands for e.
_EXPONENTIALS: Mapping[float, str] = {-1: "exp", 2: "exp2"}
_LOGARITHMS: Mapping[float, str] = {-1: "log", 2: "log2", 10: "log10"}


def _by_base(
    names: Mapping[float, str], torch: Torch, x: TorchTensor, *, out: TorchTensor, base: float
) -> Prepared:
    need(base in names, "has no function for this base")
    return partial(getattr(torch, names[base]), x, out=out)


def _mxnet_log(_: str, x: Array, *, out: Array, base: float) -> MXNetCall:
    need(base in _LOGARITHMS, "has no operator for this base")
    return MXNetCall(_LOGARITHMS[base], x, out=out)


def _round(torch: Torch, x: TorchTensor, *, out: TorchTensor, decimals: int) -> Prepared:
    if decimals:  # the keyword selects another kernel, even if it is 0
        return partial(torch.round, x, decimals=decimals, out=out)
    return partial(torch.round, x, out=out)


SPELLINGS = [
    Spellings("abs", TorchFunction("torch.abs", aliases=["torch.absolute"]), MXNetOperator("abs")),
    Spellings(
        "neg", TorchFunction("torch.neg", aliases=["torch.negative"]), MXNetOperator("negative")
    ),
    Spellings(
        "sign",
        AclnnFunction("aclnnSign", [c.tensor("self", "x"), c.output("result")]),
        MXNetOperator("sign"),
    ),
    Spellings("signbit", TorchFunction("torch.signbit", method=Method.PLAIN)),
    Spellings("square", MXNetOperator("square")),
    Spellings("sqrt", MXNetOperator("sqrt")),
    Spellings(
        "sqrt_grad",
        MXNetOperator("_backward_sqrt", respell=from_output),
        not_in=NEITHER,
    ),
    Spellings("rsqrt", MXNetOperator("rsqrt")),
    Spellings("rsqrt_grad", not_in=NEITHER),
    Spellings(
        "exp",
        AclnnFunction("aclnnExp"),
        TorchFunction(
            "torch.exp",
            [py.tensor("x")],
            aten=["exp", "exp2"],
            respell=partial(_by_base, _EXPONENTIALS),
        ),
        MXNetOperator("exp", [py.tensor("x")]),
    ),
    Spellings("expm1", MXNetOperator("expm1")),
    Spellings(
        "log",
        AclnnFunction("aclnnLog"),
        TorchFunction(
            "torch.log",
            [py.tensor("x")],
            aten=["log", "log2", "log10"],
            respell=partial(_by_base, _LOGARITHMS),
        ),
        MXNetOperator("log", aliases=["log2", "log10"], respell=_mxnet_log),
    ),
    Spellings("log1p", MXNetOperator("log1p")),
    Spellings("sin", MXNetOperator("sin")),
    Spellings(
        "cos",
        AclnnFunction("aclnnCos", [c.tensor("input", "x"), c.output("out")]),
        MXNetOperator("cos"),
    ),
    Spellings("asin", MXNetOperator("arcsin")),
    Spellings(
        "acos",
        AclnnFunction("aclnnAcos", [c.tensor("input", "x"), c.output("out")]),
        MXNetOperator("arccos"),
    ),
    Spellings(
        "atan",
        AclnnFunction("aclnnAtan", [c.tensor("input", "x"), c.output("out")]),
        MXNetOperator("arctan"),
    ),
    Spellings(
        "atanh",
        AclnnFunction("aclnnAtanh", [c.tensor("input", "x"), c.output("out")]),
        MXNetOperator("arctanh"),
    ),
    Spellings("erf", MXNetOperator("erf")),
    Spellings("ceil", MXNetOperator("ceil")),
    Spellings("floor", MXNetOperator("floor")),
    Spellings("trunc", MXNetOperator("trunc")),
    Spellings(
        "round",
        AclnnFunction("aclnnRound"),
        AclnnFunction(
            "aclnnRoundDecimals",
            [c.tensor("self", "x"), c.value(CType.INT64, "decimals", "decimals"), c.output("out")],
            header="round",
        ),
        TorchFunction("torch.round", respell=_round),
        MXNetOperator("_npi_around"),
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
        TorchFunction("torch.nan_to_num", rows=False),
        MXNetOperator("_npi_nan_to_num"),
    ),
    Spellings(
        "cast",
        AclnnFunction(
            "aclnnCast",
            [c.tensor("self", "x"), c.value(CType.DTYPE, "dtype", "dst_type"), c.output("out")],
        ),
        TorchFunction(
            "aten.copy_",
            aten=["_to_copy", "to", "copy"],
            respell=lambda torch, x, *, out, dst_type: partial(out.copy_, x),
            respell_as={
                "_to_copy": lambda torch, x, *, out, dst_type: partial(
                    torch.ops.aten._to_copy, x, dtype=out.dtype
                ),
                "to": lambda torch, x, *, out, dst_type: partial(torch.ops.aten.to, x, out.dtype),
                "copy": lambda torch, x, *, out, dst_type: partial(torch.ops.aten.copy, out, x),
            },
        ),
        MXNetOperator("Cast", [py.tensor("x"), py.keyword("dtype", "dst_type")]),
        other_names=["astype"],
    ),
]
