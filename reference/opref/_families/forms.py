"""The forms that the families share, stated once for all their members."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from opref.bounds._sums import Axes
from opref.dimensions import Form, Role
from opref.spec import Attrs, Input

# Where the folded axes lie: the name of the form, the shape, and those axes.
_ONE_AXIS = (
    ("rows", "M R", (-1,)),
    ("columns", "R N", (0,)),
    ("middle", "M R N", (1,)),
    ("line", "R", (0,)),
)
_SEVERAL_AXES = (
    ("last-two", "M R S", (1, 2)),
    ("first-two", "R S N", (0, 1)),
    ("outer-two", "R N S", (0, 2)),
)
_ROLES: Mapping[str, Role] = {"M": "batch", "R": "reduced", "S": "reduced"}


def folding(shapes: str, name: str = "", where: str = "", **fields: Any) -> Form:
    """A form in which R and S are folded, and M counts the rows."""
    words = shapes.replace(",", " ").split()
    roles = {dimension: role for dimension, role in _ROLES.items() if dimension in words}
    return Form(shapes, where, roles, name, **fields)


def along_axes(
    fields: Callable[[str, Axes], Mapping[str, Any]], *, several: bool, needs_elements: bool = False
) -> tuple[Form, ...]:
    """A form for each place of the folded axes. `fields` gets the main shape and those axes.

    With `needs_elements` they are never empty. The contract allows that beside an empty result,
    but numpy, PyTorch and MXNet all refuse it.
    """
    forms = []
    for name, shape, axes in (*_ONE_AXIS, *_SEVERAL_AXES) if several else _ONE_AXIS:
        filled = [f"{n} >= 1" for n in shape.split() if needs_elements and n in ("R", "S")]
        forms.append(folding(name=name, where=" and ".join(filled), **fields(shape, axes)))
    return tuple(forms)


def elementwise_forms(inputs: Sequence[Input], attrs: Attrs, *, broadcast: bool) -> Iterator[Form]:
    def form(name: str, usual: str, **shapes: str) -> Form:
        each = (shapes.get(part.name, "1" if part.scalar else usual) for part in inputs)
        return Form(", ".join(each), name=name, attrs=attrs)

    yield form("", "... N")
    spread = [part.name for part in inputs if not part.scalar]
    for name in (part.name for part in inputs if part.optional):
        yield form(f"no-{name}", "... N", **{name: "None"})
    if broadcast and len(spread) > 1:
        for name in reversed(spread):
            yield form(f"{name}-row", "... N", **{name: "N"})
            yield form(f"{name}-column", "... N", **{name: "... 1"})
            yield form(f"{name}-scalar", "... N", **{name: "()"})
        yield form("outer", "N", **{spread[0]: "... 1"})
        yield form("middle", "... M N", **{spread[-1]: "... 1 N"})
        yield form("channel", "... M N", **{spread[-1]: "M 1"})


def trimmed_form(
    shapes: str,
    name: str,
    roles: Mapping[str, Role],
    largest: Mapping[str, int],
    where: str = "",
    given: tuple[str, ...] = (),
    most_work: int | None = None,
) -> Form:
    """A form that takes from `roles` and `largest` the dimensions that it has."""
    own = set(re.findall(r"\w+", shapes))
    return Form(
        shapes,
        where,
        {key: role for key, role in roles.items() if key in own},
        name,
        given=given,
        largest={key: most for key, most in largest.items() if key in own},
        most_work=most_work,
    )
