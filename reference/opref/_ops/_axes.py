"""Rules that the shape functions of several operators share."""

from collections.abc import Sequence

from opref.declare import Refused, Spec


def axis_of(name: str, axis: int, rank: int) -> int:
    """`axis`, counted from the front."""
    if not -rank <= axis < rank:
        raise Refused(f"{name} is {axis}, which is no axis of a tensor of rank {rank}")
    return axis % rank


def check_count(n: int, default: int, members: Sequence[Spec]) -> None:
    if n not in (default, len(members)):
        raise Refused(f"N is {n}, but there are {len(members)} tensors")
