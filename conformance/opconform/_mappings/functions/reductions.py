"""Reductions and scans along axes."""

from collections.abc import Sequence
from functools import partial

from opconform._mappings import c_params as c
from opconform._mappings import py_params as py
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import EMPTY_MEANS_ALL, need
from opconform._mappings.mxnet import MXNetCall, MXNetOperator
from opconform._mappings.pytorch import Method, Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.respelling import integers, number, one_axis, reduced, single
from opconform._mappings.spellings import Spellings, Vendor
from opref.dtypes import Array

# PyTorch's parameters for axes that may be left out.
_OVER_AXES = [
    py.tensor("x"),
    py.keyword("dim", "axes", EMPTY_MEANS_ALL, default=()),
    py.keyword("keepdim", "keep_dims", default=False),
]
# PyTorch has no keyword `dtype` here: its indices are int64, which the default says.
_POSITION = [
    py.tensor("x"),
    py.keyword("dim", "dimension"),
    py.fixed("keepdim", False, default=False),
    py.keyword("dtype", default="int64"),
]


def _reduce(
    name: str,
    torch: Torch,
    x: TorchTensor,
    axes: TorchTensor,
    *,
    out: TorchTensor,
    keep_dims: bool,
    noop_with_empty_axes: bool = False,
) -> Prepared:
    dims = reduced(x, axes, noop_with_empty_axes)
    if name == "sum":  # which would widen integers
        return partial(torch.sum, x, dims, keep_dims, dtype=out.dtype, out=out)
    return partial(getattr(torch, name), x, dims, keep_dims, out=out)


def _of_all(
    name: str,
    torch: Torch,
    x: TorchTensor,
    axes: TorchTensor,
    *,
    keep_dims: bool,
    noop_with_empty_axes: bool,
) -> Prepared:
    """Along an axis, `max` and `min` are other operators, which return indices too."""
    dims = reduced(x, axes, noop_with_empty_axes)
    need(len(dims) == x.ndim and not keep_dims, "reduces all axes, and keeps none")
    return partial(getattr(torch, name), x)


def _prod(
    torch: Torch,
    x: TorchTensor,
    axes: TorchTensor,
    *,
    out: TorchTensor,
    keep_dims: bool,
    noop_with_empty_axes: bool,
) -> Prepared:
    """PyTorch multiplies along one axis, or along all of them."""
    dims = reduced(x, axes, noop_with_empty_axes)
    if len(dims) != 1 and not out.ndim:
        return partial(torch.ops.aten.prod.out, x, dtype=out.dtype, out=out)
    return partial(torch.prod, x, single(dims), keep_dims, dtype=out.dtype, out=out)


def _need_elements(x: Array, axes: Sequence[int]) -> None:
    """MXNet follows numpy, which has no extreme of an empty axis even if the result is empty."""
    need(x.size or all(x.shape[axis] for axis in axes), "finds no extreme along an empty axis")


def _mxnet_reduce(
    name: str,
    x: Array,
    axes: Array,
    *,
    out: Array,
    keep_dims: bool,
    noop_with_empty_axes: bool = False,
) -> MXNetCall:
    """By the numpy-style operators, since the classic ones cannot return a scalar."""
    need(name != "_np_prod" or x.dtype != bool, "multiplies bools into an int64")
    axis = tuple(reduced(x, axes, noop_with_empty_axes))
    if name in ("_np_max", "_np_min"):
        _need_elements(x, axis)
    return MXNetCall(name, x, out=out, axis=axis if x.ndim else None, keepdims=keep_dims)


def _position(
    name: str, torch: Torch, x: TorchTensor, axis: TorchTensor, *, out: TorchTensor, dtype: str
) -> Prepared:
    need(dtype == "int64", "gives int64 indices only")
    return partial(getattr(torch, name), x, number(axis), out=out)


def _mxnet_position(name: str, x: Array, axis: Array, *, out: Array, dtype: str) -> MXNetCall:
    need(dtype == "int64", "gives int64 indices only")
    searched = one_axis(x, integers(axis))
    _need_elements(x, [searched])
    return MXNetCall(name, x, out=out, axis=searched)


def _cumsum(torch: Torch, x: TorchTensor, axis: TorchTensor, *, out: TorchTensor) -> Prepared:
    return partial(torch.cumsum, x, number(axis), dtype=out.dtype, out=out)


def _mxnet_cumsum(name: str, x: Array, axis: Array, *, out: Array) -> MXNetCall:
    return MXNetCall(name, x, out=out, axis=one_axis(x, integers(axis)), dtype=out.dtype.name)


SPELLINGS = [
    Spellings(
        "reduce_sum",
        AclnnFunction(
            "aclnnReduceSum",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dims", "axes", EMPTY_MEANS_ALL),
                c.value(CType.BOOL, "keepDims", "keep_dims"),
                c.output_dtype("dtype"),
                c.output("out"),
            ],
            irrelevant=["noop_with_empty_axes"],
        ),
        TorchFunction(
            "torch.sum",
            _OVER_AXES,
            method=Method.PLAIN,
            floats_only=True,
            respell=partial(_reduce, "sum"),
        ),
        MXNetOperator("_np_sum", respell=_mxnet_reduce),
    ),
    Spellings(
        "reduce_mean",
        AclnnFunction(
            "aclnnMean",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dim", "axes", EMPTY_MEANS_ALL),
                c.value(CType.BOOL, "keepDim", "keep_dims"),
                c.output_dtype("dtype"),
                c.output("out"),
            ],
            irrelevant=["noop_with_empty_axes"],
        ),
        TorchFunction(
            "torch.mean", _OVER_AXES, method=Method.PLAIN, respell=partial(_reduce, "mean")
        ),
        MXNetOperator("_npi_mean", respell=_mxnet_reduce),
    ),
    Spellings(
        "reduce_prod",
        AclnnFunction(
            "aclnnProdDim",
            [
                c.tensor("self", "x"),
                c.value(CType.INT64, "dim", "axes"),
                c.value(CType.BOOL, "keepDim", "keep_dims"),
                c.output_dtype("dtype"),
                c.output("out"),
            ],
            header="prod",
            irrelevant=["noop_with_empty_axes"],
        ),
        TorchFunction(
            "torch.prod",
            _OVER_AXES,
            method=Method.PLAIN,
            floats_only=True,
            respell=_prod,
        ),
        MXNetOperator("_np_prod", respell=_mxnet_reduce),
    ),
    Spellings(
        "reduce_max",
        AclnnFunction(
            "aclnnAmax",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dim", "axes", EMPTY_MEANS_ALL),
                c.value(CType.BOOL, "keepDim", "keep_dims"),
                c.output("out"),
            ],
            irrelevant=["noop_with_empty_axes"],
        ),
        AclnnFunction(
            "aclnnMax",
            [c.tensor("self", "x"), c.output("out")],
            irrelevant=["noop_with_empty_axes"],
            all_axes="axes",
        ),
        AclnnFunction(
            "aclnnMaxV2",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dims", "axes"),
                c.value(CType.BOOL, "keepDims", "keep_dims"),
                c.value(CType.BOOL, "noopWithEmptyDims", "noop_with_empty_axes"),
                c.output("out"),
            ],
            only_if_named=True,
        ),
        TorchFunction(
            "torch.amax",
            _OVER_AXES,
            method=Method.PLAIN,
            aten=["amax", "max"],
            respell=partial(_reduce, "amax"),
            respell_as={"max": partial(_of_all, "max")},
        ),
        MXNetOperator("_np_max", respell=_mxnet_reduce),
    ),
    Spellings(
        "reduce_min",
        AclnnFunction(
            "aclnnAmin",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dim", "axes", EMPTY_MEANS_ALL),
                c.value(CType.BOOL, "keepDim", "keep_dims"),
                c.output("out"),
            ],
            irrelevant=["noop_with_empty_axes"],
        ),
        TorchFunction(
            "torch.amin",
            _OVER_AXES,
            method=Method.PLAIN,
            aten=["amin", "min"],
            respell=partial(_reduce, "amin"),
            respell_as={"min": partial(_of_all, "min")},
        ),
        MXNetOperator("_np_min", respell=_mxnet_reduce),
    ),
    Spellings(
        "reduce_all",
        AclnnFunction(
            "aclnnAll",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dim", "axes", EMPTY_MEANS_ALL),
                c.value(CType.BOOL, "keepdim", "keep_dims"),
                c.output("out"),
            ],
        ),
        TorchFunction("torch.all", rows=False, respell=partial(_reduce, "all")),
        MXNetOperator("_np_all", respell=_mxnet_reduce),
    ),
    Spellings(
        "reduce_any",
        AclnnFunction(
            "aclnnAny",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dim", "axes", EMPTY_MEANS_ALL),
                c.value(CType.BOOL, "keepdim", "keep_dims"),
                c.output("out"),
            ],
        ),
        TorchFunction("torch.any", rows=False, respell=partial(_reduce, "any")),
        MXNetOperator("_np_any", respell=_mxnet_reduce),
    ),
    Spellings(
        "reduce_log_sum_exp",
        AclnnFunction(
            "aclnnLogSumExp",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dim", "axes", EMPTY_MEANS_ALL),
                c.value(CType.BOOL, "keepDim", "keep_dims"),
                c.output("out"),
            ],
            header="logsumexp",
            irrelevant=["noop_with_empty_axes"],
        ),
        TorchFunction(
            "torch.logsumexp",
            [
                py.tensor("x"),
                py.keyword("dim", "axes", EMPTY_MEANS_ALL),
                py.keyword("keepdim", "keep_dims", default=False),
            ],
            method=Method.PLAIN,
            respell=partial(_reduce, "logsumexp"),
        ),
    ),
    Spellings(
        "arg_max_v2",
        AclnnFunction(
            "aclnnArgMax",
            [
                c.tensor("self", "x"),
                c.value(CType.INT64, "dim", "dimension"),
                c.fixed(CType.BOOL, "keepdim", False),
                c.output("out"),
            ],
            header="argmax",
            irrelevant=["dtype"],
        ),
        TorchFunction(
            "torch.argmax", _POSITION, method=Method.PLAIN, respell=partial(_position, "argmax")
        ),
        MXNetOperator("_npi_argmax", respell=_mxnet_position),
    ),
    Spellings(
        "arg_min",
        AclnnFunction(
            "aclnnArgMin",
            [
                c.tensor("self", "x"),
                c.value(CType.INT64, "dim", "dimension"),
                c.fixed(CType.BOOL, "keepdim", False),
                c.output("out"),
            ],
            header="argmin",
            irrelevant=["dtype"],
        ),
        TorchFunction(
            "torch.argmin", _POSITION, method=Method.PLAIN, respell=partial(_position, "argmin")
        ),
        MXNetOperator("_npi_argmin", respell=_mxnet_position),
    ),
    Spellings(
        "cumsum",
        AclnnFunction(
            "aclnnCumsum",
            [
                c.tensor("self", "x"),
                c.value(CType.INT64, "dim", "axis"),
                c.output_dtype("dtype"),
                c.output("out"),
            ],
        ),
        AclnnFunction(
            "aclnnCumsumV2",
            [
                c.tensor("self", "x"),
                c.value(CType.INT64, "dim", "axis"),
                c.value(CType.BOOL, "exclusive", "exclusive"),
                c.value(CType.BOOL, "reverse", "reverse"),
                c.output("out"),
            ],
            header="cumsum",
        ),
        TorchFunction(
            "torch.cumsum",
            [py.tensor("x"), py.keyword("dim", "axis")],
            floats_only=True,
            respell=_cumsum,
        ),
        MXNetOperator("_np_cumsum", respell=_mxnet_cumsum),
    ),
    Spellings("square_sum_all", not_in=[Vendor.PYTORCH]),
]
