"""Structures: a tensor, or lists and tuples of structures. Also what both kinds of loop share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from opnative._call.arrays import as_array, is_tensor
from opnative.abi._info import Array

Nesting: TypeAlias = "list[Nesting] | None"  # None stands for a leaf


def flatten(structure: Any, leaf: Callable[[Any], Any]) -> tuple[list[Any], Nesting]:
    """The leaves, each passed through `leaf`, and how they were nested."""
    if not isinstance(structure, list | tuple):
        return [leaf(structure)], None
    parts = [flatten(item, leaf) for item in structure]
    return [x for leaves, _ in parts for x in leaves], [nesting for _, nesting in parts]


def flatten_arrays(structure: Any, what: str) -> tuple[list[Array], Nesting]:
    return flatten(structure, lambda leaf: as_array(leaf, f"each leaf of {what}"))


def rebuild(nesting: Nesting, leaves: Iterable[Any]) -> Any:
    remaining: Iterator[Any] = iter(leaves)
    return next(remaining) if nesting is None else [rebuild(n, remaining) for n in nesting]


def show(nesting: Nesting) -> str:
    return "x" if nesting is None else f"[{', '.join(map(show, nesting))}]"


def as_pair(result: Any, what: str) -> tuple[Any, Any]:
    if not isinstance(result, list | tuple) or len(result) != 2:
        raise ValueError(f"{what} must return a pair: the step's outputs, and the new state")
    return result[0], result[1]


def as_list(variables: Any) -> list[Any]:
    return list(variables) if isinstance(variables, list | tuple) else [variables]


def one_value(value: Any, what: str) -> Any:
    """The element of a one-element tensor. A Python value stays as it is."""
    if not is_tensor(value):
        return value
    array = as_array(value, what)
    if array.size != 1:
        raise ValueError(f"{what} must hold one element, but has shape {array.shape}")
    return array.item()


def iteration_limit(value: Any) -> int:
    if value is None:
        raise ValueError("while_loop needs max_iterations")
    try:
        return max(int(one_value(value, "max_iterations")), 0)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"max_iterations must be a number, not {value!r}") from None


def step_count(shapes: Sequence[tuple[int, ...]]) -> int:
    """The length that the data of a foreach shares on axis 0."""
    if not shapes:
        raise ValueError("foreach needs at least one tensor of data")
    if not all(shapes) or len({shape[0] for shape in shapes}) > 1:
        listed = ", ".join(map(str, shapes))
        raise ValueError(f"the data of foreach must have one length on axis 0, but has {listed}")
    return shapes[0][0]


class Rows:
    """Stacks the outputs of each step. Rows that no step reaches stay zero."""

    def __init__(self, count: int, loop: str) -> None:
        self.count, self.loop, self.steps = count, loop, 0
        self.stacks: list[Array] = []

    def add(self, outputs: Sequence[Array]) -> None:
        """Copies them at once, since the next step may overwrite the same arrays."""
        if not self.steps:
            self.stacks = [np.zeros((self.count, *x.shape), x.dtype) for x in outputs]
        if len(outputs) != len(self.stacks):
            raise ValueError(
                f"step {self.steps} of {self.loop} gave {len(outputs)} outputs, "
                f"but step 0 gave {len(self.stacks)}"
            )
        for i, (stack, x) in enumerate(zip(self.stacks, outputs, strict=True)):
            if (x.shape, x.dtype) != (stack.shape[1:], stack.dtype):
                raise ValueError(
                    f"output {i} of {self.loop} is {x.dtype} {x.shape} at step {self.steps}, "
                    f"but was {stack.dtype} {stack.shape[1:]} at step 0"
                )
            stack[self.steps] = x
        self.steps += 1
