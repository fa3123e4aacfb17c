"""Operators that move elements and compute nothing."""

from functools import partial

from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import need
from opconform._mappings.mxnet import MXNetCall, MXNetOperator
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.respelling import integers, number, one_axis
from opconform._mappings.spellings import Spellings
from opref.dtypes import Array


def _gather(
    torch: Torch, x: TorchTensor, indices: TorchTensor, axis: TorchTensor, *, out: TorchTensor
) -> Prepared:
    dim = number(axis) % x.ndim
    if indices.ndim != 1:
        dense = indices.is_contiguous() and out.is_contiguous()
        need(dense, "takes a vector of indices")
        indices = indices.view(-1)
        out = out.view(*x.shape[:dim], len(indices), *x.shape[dim + 1 :])
    return partial(torch.index_select, x, dim, indices, out=out)


def _mxnet_gather(
    name: str, x: Array, indices: Array, axis: Array, *, out: Array, negative_index_support: bool
) -> MXNetCall:
    mode = "wrap" if negative_index_support else "clip"
    return MXNetCall(name, x, indices, out=out, axis=one_axis(x, integers(axis)), mode=mode)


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
        TorchFunction(
            "torch.cat",
            [py.tensor_list("x"), py.keyword("dim", "concat_dim", default=0)],
            irrelevant=["N"],
            method=Method.NONE,
        ),
        MXNetOperator(
            "Concat",
            respell=lambda name, x, *, out, concat_dim, N: MXNetCall(
                name, *x, out=out, dim=concat_dim, num_args=len(x)
            ),
        ),
        other_names=["concatenate"],
    ),
    # PyTorch's diagonal and permute are views, so the kernel at work is the copy.
    Spellings(
        "diagonal",
        TorchFunction(
            "torch.diagonal",
            [
                py.tensor("data"),
                py.keyword("offset", default=0),
                py.keyword("dim1", "axis1", default=0),
                py.keyword("dim2", "axis2", default=1),
            ],
            method=Method.PLAIN,
            respell=lambda torch, x, *, out, offset, axis1, axis2: partial(
                out.copy_, x.diagonal(offset, axis1, axis2)
            ),
            respell_as={
                "diagonal": lambda torch, x, *, offset, axis1, axis2: partial(
                    torch.diagonal, x, offset, axis1, axis2
                )
            },
        ),
        MXNetOperator("_np_diagonal"),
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
        TorchFunction(
            "torch.index_select",
            [py.tensor("x"), py.tensor("indices"), py.keyword("dim", "axis")],
            method=Method.PLAIN,
            respell=_gather,
        ),
        MXNetOperator("take", respell=_mxnet_gather),
    ),
    Spellings(
        "transpose",
        AclnnFunction(
            "aclnnPermute",
            [c.tensor("self", "x"), c.value(CType.INT_ARRAY, "dims", "perm"), c.output("out")],
        ),
        TorchFunction(
            "torch.permute",
            [py.tensor("x"), py.keyword("dims", "perm")],
            method=Method.PLAIN,
            respell=lambda torch, x, perm, *, out: partial(out.copy_, x.permute(integers(perm))),
            respell_as={
                "permute": lambda torch, x, perm: partial(torch.permute, x, integers(perm))
            },
        ),
        MXNetOperator(
            "_np_transpose",
            respell=lambda name, x, perm, *, out: MXNetCall(
                name, x, out=out, axes=tuple(integers(perm))
            ),
        ),
    ),
]
