"""Products of vectors, tolerances, bit masks, and reductions with two results."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import need
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.respelling import one_dtype
from opconform._mappings.spellings import NEITHER, Spellings, Vendor

# PyTorch has none of these as one function with the contract's tensors.
_COMPOSED = (
    *("ada_cast", "adjacent_difference", "bernoulli_mask", "bias_add_grad", "data_compare"),
    *("drop_out_do_mask", "drop_out_do_mask_v3_d", "eltwise", "population_count", "power"),
)


def _with_value(name: str) -> Spellings:
    def respell(
        torch: Torch,
        x: TorchTensor,
        *,
        out: Any,
        dimension: int,
        keep_dims: bool,
        indice_dtype: str,
    ) -> Prepared:
        need(indice_dtype == "int64", "gives only int64 indices")
        need(x.numel() or x.shape[dimension], "searches no empty axis")
        search = partial(getattr(torch, name), x, dimension, keep_dims, out=tuple(out[::-1]))
        return lambda: tuple(search())[::-1]

    return Spellings(
        f"arg_{name}_with_value",
        AclnnFunction(
            f"aclnn{name.title()}Dim",
            [
                c.tensor("self", "x"),
                c.value(CType.INT64, "dim", "dimension"),
                c.value(CType.BOOL, "keepdim", "keep_dims"),
                c.output("out", 1),
                c.output("indices", 0),
            ],
            irrelevant=["indice_dtype"],
        ),
        TorchFunction(f"torch.{name}", borrowed=True, respell=respell),
    )


def _with_mean(name: str) -> TorchFunction:
    def respell(
        torch: Torch,
        x: TorchTensor,
        *,
        out: Any,
        dim: Sequence[int],
        correction: int,
        keepdim: bool,
    ) -> Prepared:
        need(len(out) == 2 and out[1] is not None, "always gives the mean")
        count = math.prod(x.shape[axis] for axis in dim or range(x.ndim) if x.ndim)
        need(x.numel() and count > correction, "needs more elements")  # it would warn
        function = getattr(torch, name)
        return partial(function, x, list(dim) or None, correction=correction, keepdim=keepdim)

    return TorchFunction(f"torch.{name}", method=Method.NONE, rows=False, respell=respell)


def _truncated(torch: Torch, x1: TorchTensor, x2: TorchTensor, *, out: TorchTensor) -> Prepared:
    one_dtype(x1, x2)
    if not x1.is_floating_point():
        need(x2.all(), "refuses to divide an integer by zero")
        wraps = (x1 == torch.iinfo(x1.dtype).min) & (x2 == -1)
        need(not wraps.any(), "may crash on the most negative integer divided by -1")
    return partial(torch.div, x1, x2, rounding_mode="trunc", out=out)


SPELLINGS = [
    _with_value("max"),
    _with_value("min"),
    Spellings(
        "reduce_var",
        AclnnFunction(
            "aclnnVarMean",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dim", "dim"),
                c.value(CType.INT64, "correction", "correction"),
                c.value(CType.BOOL, "keepdim", "keepdim"),
                c.output("varOut", 0),
                c.output("meanOut", 1),
            ],
        ),
        _with_mean("var_mean"),
    ),
    Spellings("reduce_std_v2", _with_mean("std_mean"), not_in=[Vendor.ACLNN]),
    Spellings(
        "grouped_bias_add_grad",
        AclnnFunction(
            "aclnnGroupedBiasAddGradV2",
            [
                c.tensor("gradY", "grad_y"),
                c.tensor("groupIdxOptional", "group_idx"),
                c.value(CType.INT64, "groupIdxType", "group_idx_type"),
                c.output("out"),
            ],
            header="grouped_bias_add_grad",
        ),
        not_in=[Vendor.PYTORCH],
    ),
    Spellings(
        "dot",
        AclnnFunction(
            "aclnnDot",
            [c.tensor("self", "input_x"), c.tensor("tensor", "input_y"), c.output("out")],
        ),
        TorchFunction("torch.dot", method=Method.PLAIN),
    ),
    Spellings(
        "ger",
        AclnnFunction(
            "aclnnGer", [c.tensor("self", "x1"), c.tensor("vec2", "x2"), c.output("out")]
        ),
        TorchFunction("torch.outer", aliases=["torch.ger"], method=Method.PLAIN),
    ),
    Spellings(
        "logdet",
        AclnnFunction("aclnnLogdet", only_if_named=True),  # experimental, so a toolkit may lack it
        TorchFunction("torch.logdet", method=Method.PLAIN, out=None),
    ),
    Spellings(
        "is_close",
        AclnnFunction(
            "aclnnIsClose",
            [
                c.tensor("self", "x1"),
                c.tensor("other", "x2"),
                c.value(CType.DOUBLE, "rtol", "rtol"),
                c.value(CType.DOUBLE, "atol", "atol"),
                c.value(CType.BOOL, "equalNan", "equal_nan"),
                c.output("out"),
            ],
            header="isclose",
        ),
        TorchFunction("torch.isclose", method=Method.PLAIN, out=None),
    ),
    Spellings("tensor_equal", AclnnFunction("aclnnEqual"), not_in=[Vendor.PYTORCH]),
    Spellings(
        "masked_scale",
        AclnnFunction(
            "aclnnMaskedScale",
            [
                c.tensor("self", "x"),
                c.tensor("mask", "mask"),
                c.value(CType.FLOAT, "scale", "value"),
                c.output("out"),
            ],
        ),
        not_in=[Vendor.PYTORCH],
    ),
    Spellings(
        "sign_bits_pack",
        AclnnFunction(
            "aclnnSignBitsPack",
            [c.tensor("self", "x"), c.value(CType.INT64, "size", "size"), c.output("out")],
        ),
        not_in=[Vendor.PYTORCH],
    ),
    Spellings(
        "truncate_div",
        TorchFunction("torch.div", borrowed=True, respell=_truncated),
        not_in=[Vendor.ACLNN],
    ),
    Spellings("truncate_mod", not_in=NEITHER),
    *(Spellings(name, not_in=NEITHER) for name in _COMPOSED),
]
