"""Forms of call that differ in which dimensions they have."""

import re
from collections.abc import Mapping

from opref.dimensions import Form, Role


def form_of(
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
