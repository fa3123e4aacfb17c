"""Arrays as TTK gives them to a golden, and as a golden gives them back."""

import pkgutil
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opconform._model.tensor import Tensor
from opref.dtypes import (
    DTYPES,
    Array,
    cast_to,
    components,
    dtype_name,
    is_float,
    unpack,
)


def in_shape_of(new: Array, old: Array | None) -> Array:
    if old is None:
        return new
    new = from_parts(new, dtype_name(old.dtype))
    return new.reshape(()) if old.ndim == 0 and new.size == 1 else new


def with_parts(array: Array) -> Array:
    """TTK holds complex32 as float16, with a last axis for the real and the imaginary part."""
    return components(array) if dtype_name(array.dtype) == "complex32" else array


def from_parts(array: Array, dtype: str) -> Array:
    """Undoes `with_parts` for a tensor of this dtype."""
    if dtype != "complex32" or not is_float(dtype_name(array.dtype)) or array.shape[-1:] != (2,):
        return array
    return np.ascontiguousarray(cast_to(array, "float16")).view(DTYPES[dtype].numpy)[..., 0]


def flattened(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from flattened(item)
    else:
        yield value


def from_packed(x: Array | None, tensor: Tensor) -> Array | None:
    if (
        x is None
        or tensor.dtype != "uint1"
        or x.dtype != np.uint8
        or x.size != -(-tensor.size // 8)
    ):
        return x
    return unpack(x.ravel(), tensor.shape, "uint1")


def as_array(value: Any) -> Array:
    if hasattr(value, "detach"):  # a torch tensor, whose bfloat16 numpy cannot take
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    array = np.asarray(value)
    if dtype_name(array.dtype) not in DTYPES:
        raise TypeError(f"the plug-in returned {array.dtype} values")
    return array


def in_types_of_ttk(array: Array | None, also: Sequence[str]) -> Array | None:
    """TTK takes the types that ml_dtypes lacks from the package en_dtypes, and `also` some."""
    record = None if array is None else DTYPES.get(dtype_name(array.dtype))
    if array is None or record is None or not (record.table or record.name in also):
        return array
    return np.asarray(array.view(pkgutil.resolve_name(f"en_dtypes:{record.name}")))


def as_torch(slot: Any) -> Any:
    """A tensor that shares the array's memory, so that an input function can edit it."""
    if slot is None or isinstance(slot, list):
        return slot and list(map(as_torch, slot))
    import torch

    kind = getattr(torch, dtype_name(slot.dtype), None)
    if kind is None or DTYPES[dtype_name(slot.dtype)].bits < 8:  # torch's int4 is only a name
        return slot
    return torch.from_numpy(slot.view(f"i{slot.itemsize}")).view(kind)
