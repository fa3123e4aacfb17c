"""What changed from one run to another, case by case."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from enum import StrEnum

from opconform._model.probe_ids import PREFIX
from opconform._model.result import EXCUSED, Result, Status
from opconform._model.severity import Severity, rank
from opconform._model.timing import MARGIN, Pace, Timing
from opconform._report import speed
from opconform._report.runs import Run
from opconform._suite.support import is_stand_in

_WORKS = {Status.PASS, Status.OK, Status.XPASS}
_IDLE = {Status.UNSUPPORTED, Status.SKIPPED, Status.INCONCLUSIVE}


class Change(StrEnum):
    NEWLY_FAILING = "newly failing"
    MORE_SEVERE = "more severe"
    WORSE = "accuracy worse"
    SLOWER = "slower"
    NOT_RUN = "no longer run"
    VANISHED = "vanished"
    UNCLEAR = "too noisy to tell"
    FIXED = "fixed"
    LESS_SEVERE = "less severe"
    BETTER = "accuracy better"
    FASTER = "faster"
    ADDED = "added"


FAILURES = (Change.NEWLY_FAILING, Change.MORE_SEVERE)
REGRESSIONS = frozenset({*FAILURES, Change.WORSE, Change.SLOWER, Change.NOT_RUN, Change.VANISHED})
OF_SPEED = {Pace.SLOWER: Change.SLOWER, Pace.FASTER: Change.FASTER, Pace.UNCLEAR: Change.UNCLEAR}

Pair = tuple[Result | None, Result | None]


@dataclass(frozen=True)
class Slack:
    """How far a passing case may move unreported.

    Attributes:
        ulps: Its error, in units in the last place.
        share: Its error, as a share of the allowed one.
        time: Its time, as a share of the shorter one and beyond the noise.
    """

    ulps: float = 0
    share: float = 0
    time: float = MARGIN


def changes(old: Run, new: Run, slack: Slack) -> dict[Change, list[Pair]]:
    """The old and new results, by kind of change. Kinds and pairs are worst first."""
    before, after = ({result.id: result for result in run.results} for run in (old, new))
    before, after = _spelled_out(before, after), _spelled_out(after, before)
    found: dict[Change, list[Pair]] = {change: [] for change in Change}
    for name in before | after:
        pair = before.get(name), after.get(name)
        for change in filter(None, (_change(*pair, slack), _change_of_speed(*pair, slack))):
            found[change].append(pair)
    found = {change: _worst_first(change, pairs) for change, pairs in found.items()}
    failures = sorted(FAILURES, key=lambda kind: min(map(_rank, found[kind]), default=math.inf))
    return {change: found[change] for change in (*failures, *Change)}


def _spelled_out(results: dict[str, Result], others: dict[str, Result]) -> dict[str, Result]:
    """`results`, comparable id by id with `others`.

    Where one result stands in for all of an operator's probes, it is repeated for each of those
    that `others` has.
    """
    stand_ins = {result.op: result for result in results.values() if is_stand_in(result)}
    probes = {
        name: replace(stand_ins[other.op], id=name)
        for name, other in others.items()
        if other.op in stand_ins and name.startswith(f"{PREFIX}{other.op}/")
    }
    replaced = {stand_ins[probe.op].id for probe in probes.values()}
    return probes | {name: result for name, result in results.items() if name not in replaced}


def _fails(result: Result) -> bool:
    return result.red and result.status not in _WORKS


def _idle(result: Result) -> bool:
    return result.status in _IDLE and not result.called


def _works(result: Result) -> bool:
    return result.status in _WORKS or (result.status in _IDLE and result.called)


def _change(old: Result | None, new: Result | None, slack: Slack) -> Change | None:
    if new is None:
        return Change.VANISHED
    if old and _idle(new) and not _idle(old):  # hiding a failure in this way is no fix
        return Change.NOT_RUN
    if _fails(new):
        return _change_of_severity(old, new) if old and _fails(old) else Change.NEWLY_FAILING
    if old is None:
        return Change.ADDED
    if _idle(new):
        return None
    if _idle(old):
        return Change.ADDED
    if not _works(old):
        return Change.FIXED if _works(new) else _change_of_severity(old, new)
    if new.status in EXCUSED:
        return Change.NEWLY_FAILING
    return _change_of_accuracy(old, new, slack)


def _change_of_severity(old: Result, new: Result) -> Change | None:
    if not (old.severity and new.severity) or old.severity is new.severity:
        return None
    return Change.MORE_SEVERE if rank(new.severity) < rank(old.severity) else Change.LESS_SEVERE


def _change_of_accuracy(old: Result, new: Result, slack: Slack) -> Change | None:
    """By the share of the bound. ULPs decide only where a result has no share."""
    share, ulps = growth_of(old, new)
    if slack.ulps and ulps is not None and abs(ulps) <= slack.ulps:
        return None
    growth, allowed = (ulps or 0, slack.ulps) if share is None else (share, slack.share)
    if abs(growth) <= allowed:
        return None
    return Change.WORSE if growth > 0 else Change.BETTER


def growth_of(old: Result, new: Result) -> tuple[float | None, float | None]:
    """That of the share of the bound and that of the ULPs, as far as both results have them."""
    pairs = (old.bound_used, new.bound_used), (old.max_ulp, new.max_ulp)
    share, ulps = (None if was is None or now is None else now - was for was, now in pairs)
    return share, ulps


def _change_of_speed(old: Result | None, new: Result | None, slack: Slack) -> Change | None:
    if not (timings := timings_of(old, new)):
        return None
    was, now = timings
    return OF_SPEED.get(now.pace(was, slack.time))


def timings_of(old: Result | None, new: Result | None) -> tuple[Timing, Timing] | None:
    was, now = speed.timing_of(old), speed.timing_of(new)
    return (was, now) if was and now and was.is_comparable(now) else None


def severity_of(pair: Pair) -> Severity | None:
    """The new one, or else the old."""
    return next((result.severity for result in reversed(pair) if result and result.severity), None)


def _rank(pair: Pair) -> int:
    return rank(severity_of(pair))


def _worst_first(change: Change, pairs: list[Pair]) -> list[Pair]:
    """Within a severity the operators take turns, so that one with many cases hides no other."""
    seen: Counter[tuple[int, str]] = Counter()

    def place(pair: Pair) -> tuple[float, ...]:
        old, new = pair
        if change in OF_SPEED.values() and (timings := timings_of(old, new)):
            ratio = timings[1].median / timings[0].median
            return (ratio if change is Change.FASTER else -ratio,)
        if old and new and change in (Change.WORSE, Change.BETTER):
            return tuple(-abs(growth or 0) for growth in growth_of(old, new))
        seen[kind := (_rank(pair), next(result.op for result in pair if result))] += 1
        return _rank(pair), seen[kind]

    return sorted(pairs, key=place)
