"""CANN's kernels that index, count, or work on sparse tensors."""

from collections.abc import Callable
from functools import partial

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction, OpApi
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import need
from opconform._mappings.pytorch import Prepared, Torch, TorchFunction, TorchTensor
from opconform._mappings.spellings import NEITHER, Spellings, Vendor

# No function of either library has the parameters of these, whatever its name.
_KERNELS_ONLY = """
bincount broadcast_gradient_args concat_offset dynamic_stitch embedding_bag embedding_dense_grad
embedding_dense_grad_v2 histogram_v2 index index_fill_d index_put_v2 index_put_with_sort_v2
inplace_add inplace_index_add inplace_sub map_index masked_scatter_with_position ragged_bin_count
scatter_add scatter_add_with_sorted scatter_elements_v2 scatter_nd_add scatter_nd_max
scatter_nd_min scatter_update segment_sum sparse_segment_mean sparse_slice
sparse_tensor_dense_mat_mul sparse_to_dense unique_consecutive unsorted_segment_min
unsorted_segment_sum
"""


def _torch(name: str, respell: Callable[..., Prepared]) -> TorchFunction:
    return TorchFunction(name, rows=False, respell=respell)


def _index_fill(
    torch: Torch, x: TorchTensor, indices: TorchTensor, value: TorchTensor, *, dim: int
) -> Prepared:
    need(indices.dtype == torch.int64, "takes int64 indices")
    return partial(torch.index_fill, x, dim, indices, value[(0,) * value.ndim])


def _repeat(torch: Torch, x: TorchTensor, repeats: TorchTensor, *, axis: int) -> Prepared:
    return partial(torch.repeat_interleave, x, repeats, None if axis == 1000 else axis)


def _bucketize(
    torch: Torch, x: TorchTensor, boundaries: TorchTensor, *, out_int32: bool, right: bool
) -> Prepared:
    return partial(torch.bucketize, x, boundaries, out_int32=out_int32, right=right)


SPELLINGS = [
    *(Spellings(op, not_in=NEITHER) for op in _KERNELS_ONLY.split()),
    Spellings(
        "bucketize_v2",
        AclnnFunction(
            "aclnnBucketize",
            [
                c.tensor("self", "x"),
                c.tensor("boundaries", "boundaries"),
                c.value(CType.BOOL, "outInt32", "out_int32"),
                c.value(CType.BOOL, "right", "right"),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
        _torch("torch.bucketize", _bucketize),
    ),
    Spellings(
        "index_fill",
        AclnnFunction(
            "aclnnIndexFill",
            [
                c.tensor("self", "x"),
                c.value(CType.INT64, "dim", "dim"),
                c.tensor("index", "indices"),
                c.scalar("value", "value"),
                c.output("out"),
            ],
            library=OpApi.NN,
        ),
        _torch("torch.index_fill", _index_fill),
    ),
    Spellings(
        "masked_scatter",
        _torch("torch.masked_scatter", lambda torch, *given: partial(torch.masked_scatter, *given)),
        not_in=[Vendor.ACLNN],
    ),
    Spellings(
        "masked_select_v3",
        _torch("torch.masked_select", lambda torch, x, mask: partial(torch.masked_select, x, mask)),
        not_in=[Vendor.ACLNN],
    ),
    Spellings(
        "repeat_interleave", _torch("torch.repeat_interleave", _repeat), not_in=[Vendor.ACLNN]
    ),
    Spellings(
        "repeat_interleave_grad",
        AclnnFunction(
            "aclnnRepeatInterleaveGrad",
            [
                c.tensor("yGrad", "y_grad"),
                c.tensor("repeats", "repeats"),
                c.value(CType.INT64, "axis", "axis"),
                c.output("out", const=True),
            ],
            library=OpApi.NN,
        ),
        not_in=[Vendor.PYTORCH],
    ),
    Spellings(
        "reverse_v2",
        AclnnFunction(
            "aclnnFlip",
            [c.tensor("self", "x"), c.value(CType.INT_ARRAY, "dims", "axis"), c.output("out")],
            library=OpApi.NN,
        ),
        not_in=[Vendor.PYTORCH],
    ),
    Spellings(
        "scatter",
        AclnnFunction(
            "aclnnInplaceScatterUpdate",
            [
                c.updated("data", "var", 0),
                c.tensor("indices", "indices"),
                c.tensor("updates", "updates"),
                c.value(CType.INT64, "axis", "axis"),
            ],
            irrelevant=["reduce"],
            library=OpApi.NN,
        ),
        not_in=[Vendor.PYTORCH],
    ),
]
