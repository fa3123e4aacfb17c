"""What a module in `kernels/` lists in `PLANTED`."""

from collections.abc import Callable
from typing import NamedTuple


class Defect(NamedTuple):
    """`caught_by` is a case of the default run that fails, or None for a defect that it misses."""

    name: str
    url: str
    description: str
    caught_by: str | None


class Planted(NamedTuple):
    """`make` takes the name of a right way or of a defect, and gives a `py:` function.

    The defects are planted in the first of the `right` ways.
    """

    op: str
    make: Callable[[str], Callable]
    right: tuple[str, ...]
    defects: tuple[Defect, ...] = ()
