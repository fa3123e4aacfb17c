"""CANN's operators that stack, slice, pad or make tensors, and those on diagonals."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import need
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.respelling import number
from opconform._mappings.spellings import NEITHER, Spellings, Vendor

_ON_A_DIAGONAL = [
    c.tensor("self", "x"),
    c.value(CType.INT64, "diagonal", "diagonal"),
    c.output("out"),
]
_MASKS = {
    "beginMask": "begin_mask",
    "endMask": "end_mask",
    "ellipsisMask": "ellipsis_mask",
    "newAxisMask": "new_axis_mask",
    "shrinkAxisMask": "shrink_axis_mask",
}
# PyTorch has none of these as one function with the contract's tensors.
_COMPOSED = (
    *("batch_to_space_nd", "diag", "diag_part", "get_shape", "im2col", "matrix_set_diag_v2"),
    *("mirror_pad", "pad_v2", "pad_v3", "pad_v3_grad", "space_to_batch_nd"),
    *("strided_slice_assign_v2", "strided_slice_v2"),
)


def _only_pytorch(op: str, name: str, **fields: Any) -> Spellings:
    function = TorchFunction(name, **{"method": Method.NONE, **fields})
    return Spellings(op, function, not_in=[Vendor.ACLNN])


def _eye(
    torch: Torch, *, out: TorchTensor, num_rows: int, num_columns: int, dtype: str
) -> Prepared:
    return partial(torch.eye, *out.shape, out=out)


def _fills(torch: Torch, x: TorchTensor, *, value: float) -> Prepared:
    if not x.is_floating_point():
        limits = torch.iinfo(x.dtype)
        need(limits.min <= value <= limits.max, "refuses a value that the dtype cannot hold")
    return partial(torch.full_like, x, value)


def _linspace(
    torch: Torch, start: TorchTensor, stop: TorchTensor, num: TorchTensor, *, out: TorchTensor
) -> Prepared:
    ends = (end[(0,) * end.ndim] for end in (start, stop))
    return partial(torch.linspace, *ends, number(num), out=out)


def _unbind(torch: Torch, x: TorchTensor, *, out: Sequence[Any], num: int, axis: int) -> Prepared:
    def call() -> tuple[TorchTensor, ...]:
        torch.unbind_copy(x, axis, out=list(out))
        return tuple(out)

    return call


SPELLINGS = [
    _only_pytorch("zeros_like", "torch.zeros_like", out=None),
    _only_pytorch("ones_like", "torch.ones_like", out=None),
    _only_pytorch("tensor_move", "torch.clone", method=Method.PLAIN, out=None),
    _only_pytorch("fills", "torch.full_like", rows=False, respell=_fills),
    _only_pytorch("eye", "torch.eye", rows=False, respell=_eye),
    _only_pytorch("unpack", "torch.unbind", rows=False, respell=_unbind),
    _only_pytorch(
        "broadcast_to",
        "torch.broadcast_to",
        borrowed=True,
        respell=lambda torch, x, _, *, out: partial(out.copy_, x.broadcast_to(out.shape)),
    ),
    _only_pytorch(
        "matrix_set_diag",
        "torch.diagonal_scatter",
        borrowed=True,
        respell=lambda torch, x, diagonal: partial(torch.diagonal_scatter, x, diagonal, 0, -2, -1),
    ),
    Spellings(
        "lin_space",
        AclnnFunction(
            "aclnnLinspace",
            [
                c.scalar("start", "start"),
                c.scalar("end", "stop"),
                c.value(CType.INT64, "steps", "num"),
                c.output("out"),
            ],
        ),
        TorchFunction("torch.linspace", method=Method.NONE, rows=False, respell=_linspace),
    ),
    Spellings(
        "diag_v2",
        AclnnFunction("aclnnDiag", _ON_A_DIAGONAL),
        TorchFunction("torch.diag", method=Method.PLAIN),
    ),
    Spellings(
        "diag_flat",
        AclnnFunction("aclnnDiagFlat", _ON_A_DIAGONAL),
        TorchFunction(
            "torch.diagflat",
            [py.tensor("x"), py.keyword("offset", "diagonal", default=0)],
            method=Method.PLAIN,
            out=None,
        ),
    ),
    Spellings(
        "pack",
        AclnnFunction(
            "aclnnStack",
            [
                c.value(CType.TENSOR_LIST, "tensors", "x"),
                c.value(CType.INT64, "dim", "axis"),
                c.output("out"),
            ],
            irrelevant=["N"],
        ),
        TorchFunction(
            "torch.stack",
            [py.tensor_list("x"), py.keyword("dim", "axis", default=0)],
            method=Method.NONE,
            irrelevant=["N"],
        ),
    ),
    Spellings(
        "confusion_transpose_d",
        AclnnFunction(
            "aclnnConfusionTranspose",
            [
                c.tensor("x", "x"),
                c.value(CType.INT_ARRAY, "perm", "perm"),
                c.value(CType.INT_ARRAY, "shape", "shape"),
                c.value(CType.BOOL, "transpose_first", "transpose_first"),
                c.output("out"),
            ],
        ),
        not_in=[Vendor.PYTORCH],
    ),
    Spellings(
        "strided_slice",
        AclnnFunction(
            "aclnnStridedSlice",
            [
                c.tensor("self", "x"),
                *(c.value(CType.INT_ARRAY, name, name) for name in ("begin", "end", "strides")),
                *(c.value(CType.INT64, name, mask) for name, mask in _MASKS.items()),
                c.output("out"),
            ],
        ),
        not_in=[Vendor.PYTORCH],
    ),
    *(Spellings(name, not_in=NEITHER) for name in _COMPOSED),
]
