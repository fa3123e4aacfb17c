"""The order in which every format shows failures and cases: the worst first."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from opconform._model.result import Result
from opconform._model.severity import rank
from opconform._report.groups import FailureGroup
from opconform._report.runs import Run


class PlacedGroup(NamedTuple):
    """A group, and the position of its run."""

    run: int
    group: FailureGroup


def failure_groups(runs: Sequence[Run]) -> list[PlacedGroup]:
    return _merged(runs, lambda run: run.groups)


def tolerated_groups(runs: Sequence[Run]) -> list[PlacedGroup]:
    return _merged(runs, lambda run: run.tolerated_groups)


def _merged(runs: Sequence[Run], of: Callable[[Run], Sequence[FailureGroup]]) -> list[PlacedGroup]:
    """So that one backend's trivia do not stand above another's crash."""
    placed = [PlacedGroup(i, group) for i, run in enumerate(runs) for group in of(run)]
    return sorted(placed, key=lambda each: rank(each.group.severity))


def gravity(result: Result) -> tuple[bool, int]:
    """Least for the worst failure. What was excused follows all that was not."""
    return not result.red, rank(result.severity)


def worst_first(run: Run) -> list[Result]:
    """The failures group by group, each led by its example, and then the other results."""
    failures = [
        result
        for group in run.groups
        for result in (group.example, *(r for r in group.results if r is not group.example))
    ]
    return sorted([*failures, *(r for r in run.results if not r.red)], key=gravity)
