"""One way to call an operator, with a name for each dimension."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, TypeAlias, get_args

from opref.dimensions import _solver
from opref.dimensions._expressions import (
    Condition,
    Unreadable,
    read_conditions,
    read_expression,
)
from opref.dimensions._expressions import Sizes as Sizes
from opref.dimensions._matching import measure
from opref.dimensions._pattern import (
    Pattern,
    is_leading,
    never_negative,
    read_pattern,
    shape_of,
    tensors_in,
)
from opref.dimensions._solver import Unknown
from opref.dtypes import Shape
from opref.spec import Attr, Attrs, Sample

Role: TypeAlias = Literal["batch", "reduced", "window", "group"]

_USUAL = 2  # the size of a dimension that a request says nothing about
_TRIES = 200
_WIDEST_GAP = 1024  # `at_least` goes no further than twice the size and this


@dataclass(frozen=True)
class Form:
    """One way to call an operator: a shape pattern, and what goes with it.

    Attributes:
        shapes: Each input's dimensions, and after ``->`` each output's. ``None`` stands for an
            absent input, and ``[A, B]`` for the members of a list.
        where: Conditions on the dimensions, joined by ``and``.
        roles: What some of the dimensions are for.
        name: Tells it from the operator's other forms, in the ids of probes.
        attrs: The attributes that make a call have this form.
        values: Likewise, the values of const inputs.
        given: The names in the pattern that are integer attributes, and no dimensions.
        largest: The largest size worth probing, for a dimension that makes the reference slow.
        leading: How many dimensions ``...`` stands for in what `solve` finds. They are called
            ``lead1``, ``lead2`` and so on.
        most_work: The largest product of all dimensions that is worth probing, for a reference
            that holds an array of that size.
    """

    shapes: str
    where: str = ""
    roles: Mapping[str, Role] = field(default_factory=dict)
    name: str = ""
    attrs: Attrs = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)
    given: tuple[str, ...] = ()
    largest: Sizes = field(default_factory=dict)
    leading: int = 1
    most_work: int | None = None

    def __post_init__(self) -> None:
        outputs = list(tensors_in(self._pattern.outputs or ()))
        uses = {
            "shapes": [n for tensor in outputs for axis in tensor.axes(0) for n in axis.names],
            "where": [name for condition in self._conditions for name in condition.names],
            "roles": list(self.roles),
            "largest": [name for name in self.largest if not is_leading(name)],
        }
        for keyword, names in uses.items():
            if strange := [n for n in names if n not in (*self.dimensions, *self.given)]:
                listed = ", ".join(name for name in self.dimensions if not is_leading(name))
                raise ValueError(
                    f"{keyword}={getattr(self, keyword)!r:.200}: {strange[0]} is neither an "
                    f"integer attribute nor a dimension of an input; those are {listed}"
                )
        if any(tensor.open for tensor in outputs) and not self.is_open:
            raise ValueError(f"shapes={self.shapes!r}: an output has ..., but no input does")
        for name, role in self.roles.items():
            if role not in get_args(Role):
                raise ValueError(f"the role of {name} is {role!r}, not one of {get_args(Role)}")
        for name, most in self.largest.items():
            if not isinstance(most, Integral) or most < 1:
                raise ValueError(f"largest= needs a whole number above 0 for {name}, not {most!r}")

    @cached_property
    def dimensions(self) -> tuple[str, ...]:
        """Their names, in the order in which the inputs have them."""
        axes = (axis for t in tensors_in(self._pattern.inputs) for axis in t.axes(self.leading))
        return tuple(dict.fromkeys(n for axis in axes for n in axis.names if n not in self.given))

    @cached_property
    def is_open(self) -> bool:
        """Whether the pattern has ``...``."""
        return any(tensor.open for tensor in tensors_in(self._pattern.inputs))

    def usual_given(self, attrs: Iterable[Attr]) -> dict[str, int]:
        """The value of each name that is `given`, in a call that only this form has shaped."""
        usual = {attr.name: attr.default for attr in attrs} | {**self.attrs}
        return {name: usual[name] or 0 for name in self.given}

    def solve(
        self,
        exactly: Sizes | None = None,
        *,
        at_least: Sizes | None = None,
        near: Sizes | None = None,
        accepts: Callable[[Sizes], bool] | None = None,
        tries: int = _TRIES,
    ) -> dict[str, int] | None:
        """A size for each dimension that meets the conditions, or None if none is found.

        The result also has the names that are `given`.

        Args:
            exactly: Sizes that are not to change, and the value of each name that is `given`.
            at_least: Sizes that may be rounded up.
            near: Sizes to stay close to. Any other dimension stays small.
            accepts: A further test of the sizes, which is made at most `tries` times.
        """
        known, near = {**(exactly or {})}, near or {}
        if strange := {*known, *(at_least or {})} - {*self.dimensions, *self.given}:
            raise ValueError(f"{min(strange)} is no dimension of {self.shapes!r}")
        if missing := set(self.given) - known.keys():
            raise ValueError(f"the value of the attribute {min(missing)} must be given")
        unknowns = {
            name: Unknown(n, n, 2 * n + _WIDEST_GAP) for name, n in (at_least or {}).items()
        }
        # One empty dimension may force another to be, as in `Q <= K`.
        least = 0 if any(known.get(name) == 0 for name in self.dimensions) else 1
        for name in self.dimensions:
            if name not in known and name not in unknowns:
                preferred = near.get(name, _USUAL)
                unknowns[name] = Unknown(preferred, min(least, preferred))
        return _solver.solve(self._rules, known, unknowns, accepts, tries)

    def maximise(
        self,
        name: str,
        most: int,
        exactly: Sizes | None = None,
        *,
        near: Sizes | None = None,
        accepts: Callable[[Sizes], bool] | None = None,
    ) -> dict[str, int] | None:
        """Sizes in which one dimension is as large as it can be, up to `most`.

        The arguments are those of `solve`, but the other dimensions stay close to 1 by default.
        """
        best, low, high, near = None, 1, most, near or dict.fromkeys(self.dimensions, 1)
        while low <= high:
            middle = (low + high) // 2
            found = self.solve(exactly, at_least={name: middle}, near=near, accepts=accepts)
            if found and found[name] <= most:
                best, low = found, found[name] + 1
            else:
                high = middle - 1
        return best

    def sample(self, sizes: Sizes) -> Sample:
        """The call that has these sizes."""
        shapes = tuple(shape_of(entry, sizes, self.leading) for entry in self._pattern.inputs)
        return Sample(shapes, {**self.attrs, **{n: sizes[n] for n in self.given}}, self.values)

    def evaluate(self, expression: str, sizes: Sizes) -> int:
        """The value of an expression such as ``H*G``."""
        return read_expression(expression).value(sizes)

    def listed(self, name: str) -> list[int]:
        """The sizes that conditions such as ``D in (64, 128)`` list for a dimension."""
        return [n for each in self._conditions if each.left.text == name for n in each.among]

    def dimensions_in(self, expression: str) -> list[str]:
        """The dimensions that an expression depends on."""
        return [name for name in self.dimensions if name in read_expression(expression).names]

    def measure(
        self, shapes: Mapping[str, Shape | list[Shape] | None], attrs: Attrs
    ) -> dict[str, int]:
        """The sizes in a call, from each input's name and shape. Raises `Refused` if none fit.

        A dimension that only absent inputs have gets a size that meets the conditions.
        """
        given = {name: attrs[name] for name in self.given}
        return measure(self._pattern.inputs, self._rules, shapes, given)

    @cached_property
    def _pattern(self) -> Pattern:
        try:
            return read_pattern(self.shapes)
        except Unreadable as fault:
            raise fault.located("shapes", self.shapes) from None

    @cached_property
    def _conditions(self) -> tuple[Condition, ...]:
        try:
            return read_conditions(self.where)
        except Unreadable as fault:
            raise fault.located("where", self.where) from None

    @cached_property
    def _rules(self) -> tuple[Condition, ...]:
        return self._conditions + never_negative(self._pattern)
