"""The tensor that a reference is run on, and conversions between the two libraries."""

from typing import Any

import numpy as np
import torch

from opref._propagation.numpy_front import TracedArray
from opref._propagation.rules import casts
from opref._propagation.storage import through
from opref._propagation.trace import Untraceable
from opref.dtypes import DTYPES, Array, bits, dtype_name, is_float


def name_of(dtype: Any) -> str:
    if (name := str(dtype).removeprefix("torch.")) not in DTYPES:
        raise Untraceable(f"no bound can be derived for values of the dtype {name}")
    return name


def tensor_of(array: Array) -> Any:
    """An ordinary tensor, on the same memory where PyTorch allows that."""
    if not array.flags.writeable or min(array.strides, default=0) < 0:
        array = array.copy()
    if DTYPES[name := dtype_name(array.dtype)].in_numpy:
        return torch.from_numpy(array)
    return torch.from_numpy(bits(array)).view(getattr(torch, name))


def array_of(tensor: Any) -> Array:
    """The values of an ordinary tensor."""
    record, tensor = DTYPES[name_of(tensor.dtype)], tensor.detach().cpu()
    if not record.in_numpy:
        tensor = tensor.view(getattr(torch, f"uint{record.bits}"))
    return np.asarray(tensor.numpy()).view(record.numpy)


class TracedTensor(torch.Tensor):  # type: ignore[misc]
    """It has a shape, strides and a dtype for PyTorch to see, and no memory of its own."""

    array: TracedArray
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, array: TracedArray) -> Any:
        if not array.lens:
            array.storage.make_contiguous()
        whole = array.storage.value
        part = through(array.lens, whole)
        offset = part.ctypes.data - whole.ctypes.data if array.lens and part.size else 0
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            array.shape,
            strides=[stride // part.itemsize for stride in part.strides],
            storage_offset=offset // part.itemsize,
            dtype=getattr(torch, array.name),
        )
        tensor.array = array
        return tensor

    @classmethod
    def __torch_dispatch__(cls, *_: Any, **__: Any) -> Any:
        raise Untraceable("a tensor that an earlier run of the reference made was kept and used")

    def __repr__(self) -> str:
        return repr(self.array)

    def item(self) -> Any:
        """A float stays a tensor, and so keeps its bound, unless it is a scalar input."""
        if is_float(self.array.name) and (self.array.is_part or not self.array.read().is_given):
            return self.detach().reshape(())
        return super().item()

    def tolist(self) -> Any:
        return [row.tolist() for row in self] if self.ndim else self.item()

    def numpy(self, *_: Any, **__: Any) -> Array:
        if is_float(self.array.name):
            raise Untraceable("numpy would lose a tensor's error bound: use PyTorch's functions")
        return np.asarray(self.array)

    def to(self, *args: Any, **keywords: Any) -> Any:
        """PyTorch skips a cast to the dtype that a tensor has, but it is a mark all the same."""
        result = super().to(*args, **keywords)
        casts = any(isinstance(x, torch.dtype | torch.Tensor) for x in (*args, *keywords.values()))
        is_narrow = is_float(self.array.name) and DTYPES[self.array.name].bits == 16
        is_computed = is_narrow and not self.array.read().is_given
        return marked(self, self.array.name) if result is self and casts and is_computed else result

    def type_as(self, other: Any) -> Any:
        return self.to(other.dtype)

    def type(self, dtype: Any = None, **keywords: Any) -> Any:
        return self.to(dtype) if isinstance(dtype, torch.dtype) else super().type(dtype, **keywords)

    def half(self) -> Any:
        return self.to(torch.float16)

    def bfloat16(self) -> Any:
        return self.to(torch.bfloat16)


class _Mark(torch.autograd.Function):  # type: ignore[misc]
    """A kernel that keeps a value in a narrow type keeps its gradient in that type too."""

    @staticmethod
    def forward(context: Any, x: TracedTensor, dtype: str) -> Any:
        context.dtype = dtype
        return TracedTensor(x.array.marked(dtype))

    @staticmethod
    def backward(context: Any, gradient: TracedTensor) -> tuple[Any, None]:
        rounded = casts.from_rounded_terms(gradient.array.read(), context.dtype)
        return TracedTensor(TracedArray.of(rounded, gradient.array.name)), None


def marked(x: Any, dtype: str) -> Any:
    """A parameter is an ordinary tensor, of which a clone is traced."""
    return _Mark.apply(x if isinstance(x, TracedTensor) else x.clone(), dtype)
