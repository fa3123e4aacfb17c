"""An operator's failures, with the parts of each that the draft has yet to describe."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from opconform._expectations.known import kinds_of
from opconform._judge.known_failures.verdict import TAKEN
from opconform._model.result import EXECUTED, FAULTS, Result, Status
from opconform._model.survey import Group, Survey, survey_of

VALUE = frozenset({"value"})
# So many wrong elements do not all turn out right on other data.
_MANY_APART, _MANY_TOGETHER = 8, 32


@dataclass(eq=False)
class OpenFailure:
    """One failing result.

    Attributes:
        kinds: Of its findings. `value` is among them only if its elements were not surveyed.
        groups: Its wrong elements, if they were.
    """

    result: Result
    survey: Survey | None
    kinds: frozenset[str]
    groups: list[Group]

    @classmethod
    def of(cls, result: Result) -> Self:
        # A failure that was partly known shows only the rest.
        taken = {kind for finding in result.findings for kind in finding.detail.get(TAKEN, ())}
        kinds, survey = kinds_of(result) | taken, survey_of(result)
        groups = list(survey.groups) if survey else []
        if "nondeterministic" in kinds:  # the next run may hit the race in both of its calls
            kinds |= {"value"}
        return cls(result, survey, kinds - {"value"} if groups else kinds, groups)

    def recurs(self, groups: Sequence[Group]) -> bool:
        """Whether some of these elements are wrong under any seed."""
        if self.survey is None:
            return True
        enough = _MANY_APART if self.survey.elementwise else _MANY_TOGETHER
        return self.survey.fixed or sum(group.count for group in groups) >= enough


@dataclass(frozen=True)
class OperatorResults:
    """A case that several runs have is here once for each."""

    name: str
    results: list[Result]
    failures: list[OpenFailure]

    @classmethod
    def of(cls, name: str, results: list[Result]) -> Self:
        failed = (r for r in results if r.status in FAULTS or r.status is Status.XFAIL)
        return cls(name, results, [*map(OpenFailure.of, failed)])

    @property
    def executed(self) -> list[Result]:
        """The valid calls that were made."""
        return [r for r in self.results if r.status in EXECUTED and not (r.call and r.call.invalid)]

    @property
    def elementwise(self) -> bool:
        return any(failure.survey and failure.survey.elementwise for failure in self.failures)

    def groups(self) -> Iterator[tuple[OpenFailure, Group]]:
        return ((failure, group) for failure in self.failures for group in failure.groups)

    def drop(self, described: Collection[Group]) -> None:
        gone = set(map(id, described))
        for failure in self.failures:
            failure.groups = [group for group in failure.groups if id(group) not in gone]
