"""What a result keeps of its case's call, so that coverage can be added up from results alone."""

import functools
import itertools
from enum import StrEnum
from typing import NamedTuple

from opconform._model.case import Case
from opconform._model.probe_ids import PREFIX, locate
from opconform._model.tensor import ALIGNMENT, Tensor, View, first_dtypes
from opref.dtypes import DTYPES, Shape


class LayoutTrait(StrEnum):
    """A trait of how a call's tensors lie in memory. One view may have several."""

    DENSE = "dense"  # none of the others
    TRANSPOSED = "transposed"  # an inner axis has a longer stride than an outer one
    STEP = "step"  # gaps between neighbouring elements
    PITCHED = "pitched"  # gaps between rows, or between outer slices
    REVERSED = "reversed"
    BROADCAST = "broadcast"
    OFFSET = "offset"
    MISALIGNED = "misaligned"
    IN_PLACE = "in-place"  # an output is an input's memory, and the contract does not make it so


class Blindness(StrEnum):
    """Something about a call that keeps checks from seeing a fault."""

    RETURNED = "returned"  # the kernel made its own output, which was copied to the guarded one
    COPIED = "copied"  # the kernel worked on copies that have no guards around them
    APPROXIMATE = "approximate"  # the profile lets the result lean to one side
    OMITTED = "omitted"  # the backend has no such output, so the case was judged without it


class OpenCount(NamedTuple):
    """Of a call's `total` result elements in one dtype, how many may have any value."""

    dtype: str
    open: int
    total: int


class CallFacts(NamedTuple):
    """The field `call` of a record. Every case makes and pickles one, which a tuple does fastest.

    Attributes:
        dtypes: One for each input and output parameter, None if it is absent; or one for all.
        rank: The highest of any tensor.
        dimensions: The name and the size of each dimension that the declaration names.
        layouts: Of the inputs.
        output_layouts: Those other than dense.
        invalid: The call must be refused, so it says nothing of its dtypes and shapes.
        open: For a derived operator, a count for each dtype in which the call has results.
    """

    dtypes: tuple[str | None, ...]
    rank: int
    dimensions: tuple[tuple[str, int], ...] = ()
    layouts: tuple[LayoutTrait, ...] = ()
    output_layouts: tuple[LayoutTrait, ...] = ()
    blind: tuple[Blindness, ...] = ()
    invalid: bool = False
    open: tuple[OpenCount, ...] = ()


def facts_of(case: Case) -> CallFacts:
    """All but the dimensions, which take the operator's declaration."""
    call = case.call
    dtypes = (*first_dtypes(call.inputs), *first_dtypes(call.outputs))
    if len(set(dtypes)) == 1:
        dtypes = dtypes[:1]
    of_inputs = {layout for tensor in call.inputs if tensor for layout in _layouts(tensor)}
    of_outputs = {layout for tensor in call.outputs for layout in _layouts(tensor)}
    if any(not call.outputs.parts[position].updates for position in call.aliases):
        of_outputs.add(LayoutTrait.IN_PLACE)
    is_bias_probe = case.id.startswith(PREFIX) and locate(case.id)[1] == "bias"
    may_lean = is_bias_probe and not case.conditions.unbiased
    return CallFacts(
        dtypes,
        max(len(tensor.shape) for tensor in call.tensors),
        layouts=tuple(sorted(of_inputs)) or (LayoutTrait.DENSE,),
        output_layouts=tuple(sorted(of_outputs)),
        blind=(Blindness.APPROXIMATE,) if may_lean else (),
        invalid=case.conditions.refusal is not None,
    )


def _layouts(tensor: Tensor) -> tuple[LayoutTrait, ...]:
    if tensor.view is None or not tensor.size:
        return ()
    return _view_layouts(tensor.shape, tensor.dtype, tensor.view)


@functools.lru_cache(4096)
def _view_layouts(shape: Shape, dtype: str, view: View) -> tuple[LayoutTrait, ...]:
    """An axis of one element has no direction and no gaps, whatever its stride says."""
    axes = [(stride, n) for stride, n in zip(view.strides, shape, strict=True) if n > 1]
    moving = [(abs(stride), n) for stride, n in axes if stride]
    inner_first = sorted(moving)
    lowest = view.offset + sum(stride * (n - 1) for stride, n in axes if stride < 0)
    traits = {
        LayoutTrait.TRANSPOSED: any(a[0] < b[0] for a, b in itertools.pairwise(moving)),
        LayoutTrait.STEP: bool(moving) and inner_first[0][0] > 1,
        LayoutTrait.PITCHED: any(b[0] > a[0] * a[1] for a, b in itertools.pairwise(inner_first)),
        LayoutTrait.REVERSED: any(stride < 0 for stride, _ in axes),
        LayoutTrait.BROADCAST: len(moving) < len(axes),
        LayoutTrait.OFFSET: lowest > 0,
        LayoutTrait.MISALIGNED: DTYPES[dtype].size_of(lowest) % ALIGNMENT > 0,
    }
    return tuple(layout for layout, holds in traits.items() if holds)
