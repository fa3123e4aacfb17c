"""Tensors that carry enclosures through PyTorch, whose operators are written in numpy's rules."""

from opref._propagation.torch_front.dispatch import USER_RULES, call, through_arrays
from opref._propagation.torch_front.tensor import TracedTensor, array_of, marked, tensor_of

__all__ = [
    "USER_RULES",
    "TracedTensor",
    "array_of",
    "call",
    "marked",
    "tensor_of",
    "through_arrays",
]
