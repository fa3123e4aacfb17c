"""Helpers for respelling the lists of an operator that has windows."""

from collections.abc import Sequence

from opconform._mappings.conversions import need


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
