"""Runs of rows that each go to one expert."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from opref._families.marks import unspecified
from opref.declare import Array, Attr, Call, Input, Lengths, Shape
from opref.spec import Contents


@dataclass(frozen=True)
class GroupEnds(Contents):
    """Where each run of rows ends, which is at `total` or before. Or the lengths of those runs."""

    total: str

    @property
    def limit(self) -> str:
        return self.total

    def needs(self, length: str, count: str) -> str:
        return f"{length} >= 1"

    def highest(self, shape: Shape, limit: int) -> int:
        return limit

    def fault(self, values: Array, limit: int) -> str | None:
        if any(ends_of(values, kind, limit) is not None for kind in (0, 1)):
            return None
        return f"they are neither rising ends nor lengths within {limit} rows"

    def draw(self, shape: Shape, limit: int, rng: np.random.Generator) -> Array:
        return Lengths(total=self.total).draw(shape, limit, rng).cumsum(-1)

    def edges(
        self, shape: Shape, limit: int, rng: np.random.Generator
    ) -> Iterator[tuple[str, Array]]:
        for name, lengths in Lengths(total=self.total).edges(shape, limit, rng):
            yield name, lengths.cumsum(-1)
        yield "rows-left-over", self.draw(shape, limit // 2, rng)


GROUPS = Input("groups", "For each expert, where its rows end.", holds=GroupEnds("T"))
LIST_TYPE = Attr(
    "group_list_type",
    "int",
    0,
    "With 0, groups has the ends, as in PyTorch. With 1 it has the counts, as in JAX.",
    (0, 1),
)
RUNS = "R(k) = the rows from groups[k - 1] to groups[k], with groups[-1] = 0"


def ends_of(groups: Array, list_type: int, total: int) -> Array | None:
    """None if the groups are not valid."""
    ends = groups.astype(np.int64).cumsum() if list_type else groups.astype(np.int64)
    return ends if (np.diff(ends, prepend=0, append=total) >= 0).all() else None


def valid_groups(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    """The `prepare` of an operator whose first input has the rows, and whose third the groups."""
    ends = GroupEnds("T").draw(inputs[2].shape, len(inputs[0]), rng)
    groups = np.diff(ends, prepend=0) if call.attrs["group_list_type"] else ends
    return [*inputs[:2], groups, *inputs[3:]]


def runs_of(ends: Array) -> list[slice]:
    return list(itertools.starmap(slice, itertools.pairwise([0, *ends.tolist()])))


def by_expert(product: Callable[[int, slice], Any], ends: Array | None, shape: Shape) -> Any:
    """`product` gets an expert and its rows. Those that belong to none are unspecified."""
    runs = [] if ends is None else runs_of(ends)
    parts = [product(expert, rows) for expert, rows in enumerate(runs) if rows.stop > rows.start]
    if spare := shape[0] - (runs[-1].stop if runs else 0):
        parts.append(unspecified(np.zeros((spare, *shape[1:])), True))
    return np.concatenate(parts) if parts else np.zeros(shape)
