"""A definition's axes as named dimensions."""

import ast
import math
import re
from collections.abc import Iterable, Iterator, Mapping

from opconform._model.errors import UsageError
from opconform._problems.flashinfer.contents import causal_pair
from opconform._problems.flashinfer.definition import Definition
from opref.dimensions import Form
from opref.spec import Contents, Offsets

_PROBED = 1 << 20  # an axis that varies is probed until a tensor has about so many elements
_LEAST_LARGEST = 7
# A reference that loops in Python takes a millisecond for each operation. These are for its tokens
# and pages, which then pass two tiles of 64, and for its other axes, by how deep the loops lie.
_MOST_TOKENS, _MOST_LOOPED = 131, {1: 9, 2: 6, 3: 3}
_LEAST_POOL = 5  # with one page all keys are equal, and the queries make no difference


def form_of(
    definition: Definition, shapes: Mapping[str, tuple[str, ...]], contents: Mapping[str, Contents]
) -> Form:
    """`shapes` are those of the inputs that are passed."""
    # A constant axis is written as its value, since a probe's cost is reckoned as the product of
    # all dimensions. The first input's last keeps its name, so that its slices can be probed.
    named = {*next(iter(shapes.values()))[-1:], *_words(x.limit for x in contents.values())}
    axes = dict.fromkeys(axis for shape in shapes.values() for axis in shape)
    dimensions = [name for name in axes if name in named or definition.axes[name] is None]
    terms = {name: str(size) for name, size in definition.axes.items() if size}
    terms |= {name: name for name in dimensions}
    pattern = ", ".join(_written(shape, terms) for shape in shapes.values())
    outputs = [each.shape or () for each in definition.outputs.values()]
    if all(axis in terms for shape in outputs for axis in shape):  # or the reference shows them
        pattern += " -> " + ", ".join(_written(shape, terms) for shape in outputs)
    conditions = [f"{x} == {n}" if (n := definition.axes[x]) else f"{x} >= 1" for x in dimensions]
    where = " and ".join(
        [*conditions, *_conditions(definition, terms), *_for_contents(definition, terms, contents)]
    )
    if not Form(pattern, where).solve():
        stated = " and ".join(definition.constraints.conditions)
        raise UsageError(f"{definition.file}: no sizes were found that meet {stated}")
    varying = [name for name in dimensions if definition.axes[name] is None]
    every = [*shapes.values(), *outputs]
    largest = {name: _largest(definition, name, every, contents) for name in varying}
    # A constraint may ask for more than that.
    least = Form(pattern, where).solve(near=dict.fromkeys(varying, 1)) or {}
    largest = {name: max(most, 2 * least.get(name, 0)) for name, most in largest.items()}
    # As conditions too, so that the trials of the reference and every search keep within them.
    where = " and ".join([where, *(f"{name} <= {most}" for name, most in largest.items())])
    return Form(pattern, where, largest=largest)


def _words(texts: Iterable[str]) -> list[str]:
    return re.findall(r"\w+", " ".join(texts))


def _written(shape: tuple[str, ...], terms: Mapping[str, str]) -> str:
    return " ".join(terms[axis] for axis in shape) or "()"


def _conditions(definition: Definition, terms: Mapping[str, str]) -> Iterator[str]:
    """Without those on an axis that only an output has, which the reference decides."""
    for condition in definition.constraints.conditions:
        if all(word in terms for word in _words([condition]) if word in definition.axes):
            yield re.sub(r"\w+", lambda word: terms.get(word[0], word[0]), condition)


def _for_contents(
    definition: Definition, terms: Mapping[str, str], contents: Mapping[str, Contents]
) -> Iterator[str]:
    if pair := causal_pair(definition, contents):
        yield " <= ".join(contents[name].limit for name in pair)
    for name, holds in contents.items():
        axes = [terms[axis] for axis in definition.shapes[name]]
        if needs := holds.needs(axes[-1], "*".join(axes)):
            yield needs
        if holds.picks:
            yield f"{holds.limit} >= {_LEAST_POOL}"
        if isinstance(holds, Offsets):  # or most sequences would be empty in most probes
            yield f"{holds.limit} >= {axes[-1]} - 1"


def _largest(
    definition: Definition,
    name: str,
    shapes: list[tuple[str, ...]],
    contents: Mapping[str, Contents],
) -> int:
    """A longer axis would make each probe take seconds."""
    # A gather makes a tensor of a cache's width for each index.
    widths = (
        math.prod(definition.axes[axis] or 1 for axis in shape)
        for shape in shapes
        if contents or name in shape
    )
    most = max(_PROBED // max(widths), _LEAST_LARGEST)
    if depth := min(_loop_depth(definition.tree), max(_MOST_LOOPED)):
        counts_tokens = any(holds.limit == name for holds in contents.values())
        if depth == max(_MOST_LOOPED) and name in shapes[0]:  # sequences, queries and heads
            counts_tokens = False
        most = min(most, _MOST_TOKENS if counts_tokens else _MOST_LOOPED[depth])
    return most


def _loop_depth(node: ast.AST) -> int:
    inner = max(map(_loop_depth, ast.iter_child_nodes(node)), default=0)
    return inner + isinstance(node, ast.For | ast.While)
