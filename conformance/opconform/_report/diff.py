"""What changed from one run to another, case by case."""

from collections.abc import Collection, Iterator
from enum import StrEnum

from opconform._report import text
from opconform._report.runs import Run
from opconform._result import BAD, EXECUTED, Result, Status

_WORKS = {Status.PASS, Status.OK, Status.XPASS}
_FAILS = BAD - _WORKS
_IDLE = {Status.UNSUPPORTED, Status.SKIPPED}


class Change(StrEnum):
    NEWLY_FAILING = "newly failing"
    WORSE = "accuracy worse"
    NOT_RUN = "no longer run"
    VANISHED = "vanished"
    FIXED = "fixed"
    BETTER = "accuracy better"
    ADDED = "added"


REGRESSIONS = frozenset({Change.NEWLY_FAILING, Change.WORSE, Change.NOT_RUN, Change.VANISHED})

Pair = tuple[Result | None, Result | None]


def changes(old: Run, new: Run, slack: float) -> dict[Change, list[Pair]]:
    """An error in ULPs that moves by at most `slack` has not changed."""
    before, after = ({result.id: result for result in run.results} for run in (old, new))
    found: dict[Change, list[Pair]] = {change: [] for change in Change}
    for name in before | after:
        pair = before.get(name), after.get(name)
        if change := _change(*pair, slack):
            found[change].append(pair)
    found[Change.WORSE].sort(key=lambda pair: -_growth(*pair))
    return found


def lines(found: dict[Change, list[Pair]], new: Run, most: int | None) -> Iterator[str]:
    for change, pairs in found.items():
        if not pairs or (change in (Change.BETTER, Change.ADDED) and most):
            continue
        yield f"{change} ({len(pairs):,})"
        for pair in pairs[:most]:
            yield from _described(change, *pair, new)
        if most and len(pairs) > most:
            yield f"  ... and {len(pairs) - most:,} more, which --all lists"
        yield ""


def summary(found: dict[Change, list[Pair]], failing: Collection[Change]) -> str:
    tally = ", ".join(f"{len(pairs):,} {change}" for change, pairs in found.items() if pairs)
    verdict = "regression" if any(found[change] for change in failing) else "no regression"
    return f"{verdict}: {tally or 'nothing changed'}"


def _change(old: Result | None, new: Result | None, slack: float) -> Change | None:
    if new is None:
        return Change.VANISHED
    if new.status in _FAILS:
        return None if old and old.status in _FAILS else Change.NEWLY_FAILING
    if old is None:
        return Change.ADDED
    if new.status in _IDLE:  # hiding a failure in this way is no fix
        return Change.NOT_RUN if old.status in EXECUTED else None
    if old.status in _IDLE:
        return Change.ADDED
    if old.status not in _WORKS:
        return Change.FIXED if new.status in _WORKS else None
    if new.status is Status.XFAIL:
        return Change.NEWLY_FAILING
    if abs(growth := _growth(old, new)) > slack:
        return Change.WORSE if growth > 0 else Change.BETTER
    return None


def _growth(old: Result | None, new: Result | None) -> float:
    if not old or not new or old.max_ulp is None or new.max_ulp is None:
        return 0
    return new.max_ulp - old.max_ulp


def _described(change: Change, old: Result | None, new: Result | None, run: Run) -> Iterator[str]:
    name = text.one_line(next(result.id for result in (new, old) if result))
    if old and new and change in (Change.WORSE, Change.BETTER):
        yield f"  {name}: {text.ulps(old.max_ulp)} -> {text.ulps(new.max_ulp)} ULP"
        return
    was, now = (result.status if result else "absent" for result in (old, new))
    gist = text.gist(new) if new and change in REGRESSIONS else ""
    yield f"  {name}: {was} -> {now}{gist and f': {gist}'}"
    if new and change is Change.NEWLY_FAILING and (rerun := run.rerun(new)):
        yield f"    rerun: {rerun}"
