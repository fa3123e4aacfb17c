"""What the operators that move elements share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from opref._families.general import Declarer, Details, operator
from opref._ops._axes import axis_of
from opref.declare import FLOATS, Array, Attr, Input, Output, Refused, Sample, Shape, Spec
from opref.declare import signatures as expanded
from opref.dtypes import FLOAT8S
from opref.spec import MAX_RANK

# Each width from one byte to eight, in the dtypes that models hold. Every further dtype would
# cost probes, and reach no other path of a kernel that only copies.
MOVED = (*FLOATS, "float64", "int8", "uint8", "int32", "int64", "bool")
# What CANN's kernels copy besides. A backend need not take them.
ALSO_MOVED = ("int16", "uint16", "uint32", "uint64", "complex64", "complex32", *FLOAT8S, "hifloat8")
INDEX = ("int64", "int32")
EXACT = "Exact: elements are copied."
NEGATIVE_INDICES = Attr(
    "negative_index_support", "bool", False, "Negative indices count from the end, as in ONNX."
)


def moving(
    *inputs: Input,
    dtypes: str,
    shapes: Callable[..., list[Any]],
    arrange: Callable[[Shape], Iterable[Sample]],
    output: Output | None = None,
    taken: Sequence[str] = MOVED,
    also: Sequence[str] = (),
    **details: Unpack[Details],
) -> Declarer:
    """Declare an operator of one output. In `dtypes`, T is one of `taken`, and I and J index.

    With T from `also`, a signature is optional.
    """
    indexes = {name: INDEX for name in "IJ" if name in dtypes.split()}
    usual = expanded(dtypes, T=taken, **indexes)
    others = (replace(each, optional=True) for each in expanded(dtypes, T=also, **indexes))
    details.setdefault("bound", EXACT)
    return operator(
        *inputs,
        outputs=(output or Output("y"),),
        signatures=(*usual, *others),
        shapes=shapes,
        arrange=arrange,
        family="indexing",
        **details,
    )


def listed(const: Spec | Array, most_rank: int = 1) -> list[int]:
    """The values of a const input, whether a shape rule or the function asks."""
    if len(const.shape) > most_rank:
        raise Refused(f"a list of integers cannot have the shape {const.shape}")
    values = const.value if isinstance(const, Spec) else const
    return [int(value) for value in np.ravel(np.asarray(values))]


def one_value(name: str, const: Spec | Array) -> int:
    if len(values := listed(const)) != 1:
        raise Refused(f"{name} must hold one value, but holds {len(values)}")
    return values[0]


def distinct_axes(name: str, axes: Sequence[int], rank: int) -> list[int]:
    """`axes`, counted from the front."""
    found = [axis_of(f"an entry of {name}", axis, rank) for axis in axes]
    if len(set(found)) < len(found):
        raise Refused(f"{name} must name no axis twice, but is {list(axes)}")
    return found


def with_axis(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with `sizes` in the place of one axis."""
    axis %= len(shape)
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def result_shape(sizes: Iterable[int]) -> Shape:
    """A shape that follows from values, which may ask for one that no tensor has."""
    shape = tuple(sizes)
    if len(shape) > MAX_RANK:
        raise Refused(f"the result would have rank {len(shape)}; the most is {MAX_RANK}")
    if any(not 0 <= size < 2**63 for size in shape):
        raise Refused(f"the result would have the impossible shape {shape}")
    return shape


def first(x: Array) -> Array:
    """The one element that counts of a scalar input."""
    return np.asarray(x.flat[0], x.dtype)


def with_lists(
    *shapes: Shape | None, attrs: dict[str, Any] | None = None, **lists: Sequence[int] | None
) -> Sample:
    """A call whose last inputs are the const vectors `lists`, in their order."""
    lengths = (None if values is None else (len(values),) for values in lists.values())
    given = {name: list(values) for name, values in lists.items() if values is not None}
    return Sample((*shapes, *lengths), attrs or {}, given)
