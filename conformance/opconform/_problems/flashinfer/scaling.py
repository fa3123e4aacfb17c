"""Gives a definition's constant axes other values, in it and in the code that repeats them."""

import ast
import math
import re
from collections.abc import Iterator, Mapping

from opconform._problems.flashinfer.definition import Definition
from opconform._problems.sources import parsed

_CHEAP = 1 << 15  # elements of a tensor whose other axes are all 1
_LEAST_SCALED, _LEAST_RESULT = 64, 16  # a smaller axis counts heads or groups, and is kept


def fixed_elements(definition: Definition, axes: Mapping[str, int | None]) -> dict[str, int]:
    """Of each tensor, when every axis that varies is 1."""
    tensors = {**definition.outputs, **definition.inputs}
    return {name: math.prod(axes[a] or 1 for a in x.shape or ()) for name, x in tensors.items()}


def scaled_axes(definition: Definition, kept: Mapping[str, int]) -> dict[str, int]:
    """The long axes of the large tensors, divided by one power of two, which keeps their ratios.

    The shortest stop early, with those that a constraint ties to them.
    """
    axes = {**definition.axes, **kept}
    tensors = {**definition.outputs, **definition.inputs}
    large = (name for name, count in fixed_elements(definition, axes).items() if count > _CHEAP)
    lengths = {axes[axis] or 0 for name in large for axis in tensors[name].shape or ()}
    sizes = {
        name: size
        for name, size in axes.items()
        if size and size in lengths and size >= _LEAST_SCALED and name not in kept
    }
    while max(fixed_elements(definition, axes | sizes).values()) > _CHEAP:
        halves = {x: n // 2 for x, n in sizes.items() if n % 2 == 0 and n // 2 >= _LEAST_RESULT}
        for condition in definition.constraints.conditions:
            tied = sizes.keys() & re.findall(r"\w+", condition)
            if tied - halves.keys():
                halves = {x: n for x, n in halves.items() if x not in tied}
        if not halves:
            break
        sizes |= halves
    return {name: size for name, size in sizes.items() if size != axes[name]}


def with_sizes(source: str, file: str, changes: Mapping[int, int]) -> str:
    """With the new number for each old one that is compared with, or given a name on its own.

    The text is changed, and not its tree, since Triton reads a kernel's file.
    """
    lines = source.encode().splitlines(keepends=True)
    numbers = sorted(_repeated(parsed(source, file)), key=lambda node: -node.col_offset)
    for node in numbers:
        if type(node.value) is int and node.value in changes:
            line, new = lines[node.lineno - 1], str(changes[node.value]).encode()
            lines[node.lineno - 1] = line[: node.col_offset] + new + line[node.end_col_offset :]
    return b"".join(lines).decode()


def _repeated(tree: ast.Module) -> Iterator[ast.Constant]:
    for node in ast.walk(tree):
        values: list[ast.expr | None] = []
        if isinstance(node, ast.Compare) and all(
            isinstance(x, ast.Eq | ast.NotEq) for x in node.ops
        ):
            values = [node.left, *node.comparators]
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            values = [node.value]
        for value in values:
            items = value.elts if isinstance(value, ast.Tuple) else [value]
            yield from (item for item in items if isinstance(item, ast.Constant))
