"""Helpers for respelling the lists of an operator that has windows."""

from collections.abc import Mapping, Sequence
from typing import Any

from opconform._mappings.conversions import need, only
from opconform._mappings.records import Implication
from opref.spec import Spec


def has_axes(rank: int) -> Implication:
    """For a function that runs a contract of its own for each rank of x."""

    def check(_: Mapping[str, Any], tensors: Mapping[str, Spec]) -> Mapping[str, Any]:
        only("x" in tensors and len(tensors["x"].shape) == rank + 2, f"for rank {rank + 2}")
        return {}

    return check


def for_each_axis(values: Sequence[int], rank: int) -> list[int]:
    """A list of one value stands for all axes."""
    return list(values) * rank if len(values) == 1 else list(values)


def both_ends(padding: Sequence[int], rank: int) -> list[int]:
    """The padding at the start of each axis, and then at the end of each."""
    return list(padding) * (2 * rank // len(padding))


def even_padding(padding: Sequence[int], rank: int) -> list[int]:
    ends = both_ends(padding, rank)
    need(ends[:rank] == ends[rank:], "pads both ends of an axis alike")
    return ends[:rank]
