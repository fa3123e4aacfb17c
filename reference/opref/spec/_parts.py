"""The plain data that an operator's declaration is made of."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from opref.dtypes import Array, Shape
from opref.spec._attrs import Attrs
from opref.spec._contents import Contents

MAX_RANK = 8


@dataclass(frozen=True)
class Input:
    """One tensor parameter.

    Attributes:
        optional: It may be None.
        many: It is a list of tensors, which is never empty.
        const: The shape rule reads its values, as for a list of axes.
        scalar: Only its first element is read.
        domain: Where generated data is drawn from, unless a case says otherwise.
        length: Lists that give the same name here have one length. By default, all of them do.
        holds: The kind of its values, if they are indices, offsets or the like.
        unread: Gets the call's inputs by name, and gives a mask of the elements of this one that
            must not matter, as in a cache. Drawn data has poison there.
        distinct: `prepare` gives each element a value of its own, so no view may repeat one.
    """

    name: str
    doc: str = ""
    optional: bool = False
    many: bool = False
    const: bool = False
    scalar: bool = False
    domain: tuple[float, float] | None = None
    length: str = "N"
    holds: Contents | None = None
    unread: Callable[[Mapping[str, Any]], Array] | None = None
    distinct: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.holds, Contents | None):
            raise TypeError(
                f'holds= takes Indices("V"), Offsets("T"), Lengths(most="N"), Lengths(total="T"), '
                f'Permutation() or PageTable("P"), but {self.name} has {self.holds!r}'
            )


@dataclass(frozen=True)
class Output:
    """One result.

    Attributes:
        updates: The input whose memory it overwrites by default.
        optional: A caller may do without it. The shape rule may also give None for it.
        data_dependent: Its shape follows from the inputs' values, and the shape rule gives the
            largest that it can have.
        partial: Its unspecified elements need not be written.
        only_with: An optional input without which a pattern's call has no such output.
    """

    name: str
    doc: str = ""
    many: bool = False
    updates: str | None = None
    optional: bool = False
    data_dependent: bool = False
    only_with: str | None = None
    partial: bool = False


@dataclass(frozen=True)
class Signature:
    """One legal combination of dtypes, with the attribute values that select it, if any.

    Attributes:
        optional: A backend need not take it. Such signatures come last.
    """

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: Attrs = field(default_factory=dict)
    optional: bool = False


def signatures(pattern: str, **variables: Sequence[str]) -> tuple[Signature, ...]:
    """Expand ``signatures("T T -> bool", T=FLOATS)`` over every value of its variables."""
    inputs, outputs = (side.split() for side in pattern.split("->"))
    found = []
    for values in itertools.product(*variables.values()):
        bound = dict(zip(variables, values, strict=True))
        sides = (tuple(bound.get(word, word) for word in side) for side in (inputs, outputs))
        found.append(Signature(next(sides), next(sides)))
    return tuple(found)


@dataclass(frozen=True)
class Spec:
    """What is known of a tensor before running: `value` is set for const inputs only."""

    shape: Shape
    dtype: str
    value: Array | None = field(default=None, compare=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Sample:
    """One valid way to call an operator: input shapes, attributes, and const inputs' values.

    `shapes` has a shape or None for each input, and for a list a list of them. Lists of one
    length may also be written flat, taking turns.
    """

    shapes: tuple[Shape | list[Shape] | None, ...]
    attrs: Attrs = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Refusal:
    """Attribute values that an operator refuses, with one `example` of them."""

    text: str
    applies: Callable[[Attrs], bool]
    example: Attrs


@dataclass(frozen=True)
class Variant:
    """A named reading on which real kernels legitimately differ from the contract.

    With `defect` it states a well-known fault, so that matching it makes no failure milder.
    """

    name: str
    doc: str
    function: Callable[..., Any]
    defect: bool = False


@dataclass(frozen=True)
class Special:
    """A pinned result of an elementwise operator, for one value of each input."""

    inputs: tuple[float, ...]
    output: float
    attrs: Attrs = field(default_factory=dict)


@dataclass(frozen=True)
class Gradient:
    """Marks an operator as the derivative of `forward`.

    `grad` names the input that holds the incoming gradient, `x` the one that holds the forward
    input and `y` the one that holds the forward output. `y_if` names a bool attribute that makes
    `x` hold the output instead. Other inputs and attributes pair with those of `forward` by name,
    and output i is the derivative by its input i.
    """

    forward: str
    grad: str
    x: str | None = None
    y: str | None = None
    y_if: str | None = None


@dataclass(frozen=True)
class Example:
    """A small call for the documentation: nested lists or numbers, one per declared input."""

    inputs: tuple[Any, ...]
    attrs: Attrs = field(default_factory=dict)


# A point where the formula switches branch: a number, an attribute's name, or a function of both.
Boundary: TypeAlias = float | str | Callable[[Attrs], float]
