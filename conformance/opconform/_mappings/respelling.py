"""Helpers for the records' `respell` functions, for PyTorch's tensors and numpy's alike.

Such a function takes the contract's inputs positionally, and as keywords `out` and the attributes
that the library can set. Any other attribute must have its default. It only respells the call: it
computes nothing, and says with `need` where the library cannot express the call.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from opconform._mappings.conversions import need
from opconform._mappings.records import unknown
from opref import Operator


def single(axes: Sequence[int]) -> int:
    need(len(axes) == 1, "takes exactly one axis")
    return axes[0]


def one_axis(x: Any, axes: Sequence[int]) -> int:
    """`single`, for a library in which a 0-d tensor has no axis 0."""
    need(x.ndim, "gives a scalar no axis")
    return single(axes)


def number(scalar: Any) -> Any:
    """The value of an input of which only the first element counts; 0 for an absent one."""
    return 0 if scalar is None else scalar[(0,) * scalar.ndim].item()


def integers(tensor: Any) -> list[int]:
    """The values of an input that the library takes by value, such as a list of axes."""
    return list(tensor.reshape(-1).tolist())


def reduced(x: Any, axes: Any, noop_with_empty_axes: bool) -> list[int]:
    """The axes to reduce. To both libraries an empty list means all of them."""
    listed = integers(axes)
    need(listed or not (noop_with_empty_axes and x.ndim), "cannot reduce over no axes")
    return listed or list(range(x.ndim))


def one_dtype(*tensors: Any) -> None:
    dtypes = {tensor.dtype for tensor in tensors if tensor is not None}
    need(len(dtypes) == 1, "has no kernel for this mix of dtypes")


def with_trailing_axes(tensor: Any, rank: int) -> Any:
    """A view with trailing axes of length 1, up to `rank`."""
    return tensor[(..., *[None] * (rank - tensor.ndim))]


def respelling_faults(function: Callable[..., Any], op: Operator) -> Iterator[str]:
    """As `ForeignFunction.faults`. A keyword with a default lets contracts share a function."""
    signature = inspect.signature(function)
    parameters = signature.parameters.values()
    needed = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY and p.default is p.empty]
    yield from unknown("attribute", needed, ["out", *(attr.name for attr in op.attrs)])
    positional = [p for p in parameters if p.kind is not p.KEYWORD_ONLY]
    try:
        signature.replace(parameters=positional).bind(*op.inputs)
    except TypeError:
        inputs = ", ".join(part.name for part in op.inputs)
        yield f"has a `respell` that does not take the inputs ({inputs})"
