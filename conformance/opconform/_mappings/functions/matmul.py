"""Matrix products."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.conversions import need
from opconform._mappings.mxnet import MXNetCall, MXNetOperator
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.respelling import one_dtype
from opconform._mappings.spellings import Spellings
from opref.dtypes import Array

_PRODUCT = [
    c.tensor("self", "x1"),
    c.tensor("mat2", "x2"),
    c.output("out"),
    c.cube_math_type(),
]


def _turned(matrices: TorchTensor, transposed: bool) -> TorchTensor:
    return matrices.mT if transposed else matrices


def _product(
    torch: Torch, a: TorchTensor, b: TorchTensor, extras: Sequence[Any], out: TorchTensor
) -> Prepared:
    bias, offset_w = extras
    need(offset_w is None, "takes no offset_w")
    one_dtype(a, b, bias, out)
    if bias is None:
        return partial(torch.matmul, a, b, out=out)
    if out.ndim == 2:
        return partial(torch.addmm, bias, a, b, out=out)
    stacks = a.ndim == b.ndim == 3 and len(a) == len(b)
    need(stacks, "adds a bias only to matrices, or to two stacks of one length")
    return partial(torch.baddbmm, bias, a, b, out=out)


def _of_rank(
    name: str, rank: int, torch: Torch, a: TorchTensor, b: TorchTensor, extras: Sequence[Any]
) -> Prepared:
    """`mm` and `bmm` are `matmul` without broadcasting."""
    need(all(extra is None for extra in extras), "takes no bias and no offset_w")
    fits = a.ndim == b.ndim == rank and a.shape[:-2] == b.shape[:-2]
    need(fits, f"takes two tensors of rank {rank}, and broadcasts neither")
    return partial(getattr(torch, name), a, b)


def _mxnet_product(
    name: str, a: Array, b: Array, extras: Sequence[Any], out: Array, turns: tuple[bool, bool]
) -> MXNetCall:
    need(all(extra is None for extra in extras), "adds no bias to a matrix product")
    need(a.dtype == out.dtype, "multiplies matrices in one dtype")
    if name == "batch_dot" and not (a.ndim > 2 and a.shape[:-2] == b.shape[:-2]):
        need(not any(turns), "transposes only stacks of one shape")
        return MXNetCall("_npi_matmul", a, b, out=out)
    return MXNetCall(name, a, b, out=out, transpose_a=turns[0], transpose_b=turns[1])


SPELLINGS = [
    # offset_x applies to int8 alone, so every function accepts and ignores it.
    Spellings(
        "mat_mul_v3",
        AclnnFunction("aclnnMatmul", _PRODUCT, library=OpApi.NN, irrelevant=["offset_x"]),
        AclnnFunction("aclnnMm", _PRODUCT, library=OpApi.NN, irrelevant=["offset_x"]),
        TorchFunction(
            "torch.mm",
            [py.tensor("x1"), py.tensor("x2")],
            method=Method.PLAIN,
            aten=["mm", "addmm", "matmul"],
            respell=lambda torch, a, b, *extras, out, transpose_x1, transpose_x2, offset_x: (
                _product(torch, _turned(a, transpose_x1), _turned(b, transpose_x2), extras, out)
            ),
            respell_as={
                "mm": lambda torch, a, b, *extras, transpose_x1, transpose_x2, offset_x: _of_rank(
                    "mm", 2, torch, _turned(a, transpose_x1), _turned(b, transpose_x2), extras
                )
            },
        ),
        MXNetOperator(
            "dot",
            respell=lambda name, a, b, *extras, out, transpose_x1, transpose_x2, offset_x: (
                _mxnet_product(name, a, b, extras, out, (transpose_x1, transpose_x2))
            ),
        ),
    ),
    Spellings(
        "batch_mat_mul_v3",
        AclnnFunction("aclnnMatmul", _PRODUCT, library=OpApi.NN, irrelevant=["offset_x"]),
        AclnnFunction(
            "aclnnBatchMatMul",
            _PRODUCT,
            header="batch_matmul",
            library=OpApi.NN,
            irrelevant=["offset_x"],
            only_if_named=True,
        ),
        TorchFunction(
            "torch.bmm",
            [py.tensor("x1"), py.tensor("x2")],
            aliases=["torch.matmul"],
            method=Method.PLAIN,
            aten=["bmm", "baddbmm"],
            respell=lambda torch, a, b, *extras, out, adj_x1, adj_x2, offset_x: _product(
                torch, _turned(a, adj_x1), _turned(b, adj_x2), extras, out
            ),
            respell_as={
                "bmm": lambda torch, a, b, *extras, adj_x1, adj_x2, offset_x: _of_rank(
                    "bmm", 3, torch, _turned(a, adj_x1), _turned(b, adj_x2), extras
                )
            },
        ),
        MXNetOperator(
            "batch_dot",
            aliases=["_npi_matmul"],
            respell=lambda name, a, b, *extras, out, adj_x1, adj_x2, offset_x: _mxnet_product(
                name, a, b, extras, out, (adj_x1, adj_x2)
            ),
        ),
    ),
]
