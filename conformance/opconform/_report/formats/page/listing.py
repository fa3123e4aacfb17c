"""The groups and the reasons that the page lists, numbered so that a link can name one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from opconform._model.result import Result, Status
from opconform._report import text
from opconform._report.formats import ordering, tables
from opconform._report.formats.ordering import PlacedGroup
from opconform._report.runs import Outcome, Run, outcome_of

_WITH_A_REASON = (Status.XFAIL, Status.UNSUPPORTED, Status.SKIPPED, Status.INCONCLUSIVE)
_MOST_NAMES = 5


@dataclass(frozen=True)
class Reason:
    """Why some cases of the run at position `run` neither passed nor failed."""

    number: int
    run: int
    outcome: Outcome
    words: str
    results: Sequence[Result]

    @property
    def operators(self) -> str:
        names = sorted(set(map(tables.op_of, self.results)))
        more = len(names) - _MOST_NAMES
        return ", ".join(names[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")


@dataclass(frozen=True)
class Listing:
    """Tolerated groups are numbered after the failing ones."""

    failures: Sequence[PlacedGroup]
    tolerated: Sequence[PlacedGroup]
    reasons: Sequence[Reason]


def listing_of(runs: Sequence[Run]) -> Listing:
    alike = defaultdict(list)
    for position, run in enumerate(runs):
        for result in run.results:
            if result.status in _WITH_A_REASON and not result.red:
                words = text.reason(result) or "no reason given"
                alike[position, outcome_of(result), words].append(result)
    commonest = sorted(alike, key=lambda key: -len(alike[key]))
    reasons = [Reason(number, *key, alike[key]) for number, key in enumerate(commonest)]
    return Listing(ordering.failure_groups(runs), ordering.tolerated_groups(runs), reasons)
