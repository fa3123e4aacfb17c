"""What changed from one run to another, case by case."""

from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum

from opconform._model.probe_ids import PREFIX
from opconform._model.result import EXCUSED, Result, Status
from opconform._report import text
from opconform._report.runs import Run
from opconform._suite.support import is_stand_in

_WORKS = {Status.PASS, Status.OK, Status.XPASS}
_IDLE = {Status.UNSUPPORTED, Status.SKIPPED, Status.INCONCLUSIVE}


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
    """The old and new results, by kind of change. An error may move by `slack` ULPs unreported."""
    before, after = ({result.id: result for result in run.results} for run in (old, new))
    before, after = _spelled_out(before, after), _spelled_out(after, before)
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


def summary(found: dict[Change, list[Pair]], *, regression: bool) -> str:
    tally = ", ".join(f"{len(pairs):,} {change}" for change, pairs in found.items() if pairs)
    return f"{'regression' if regression else 'no regression'}: {tally or 'nothing changed'}"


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


def _change(old: Result | None, new: Result | None, slack: float) -> Change | None:
    if new is None:
        return Change.VANISHED
    if old and _idle(new) and not _idle(old):  # hiding a failure in this way is no fix
        return Change.NOT_RUN
    if _fails(new):
        return None if old and _fails(old) else Change.NEWLY_FAILING
    if old is None:
        return Change.ADDED
    if _idle(new):
        return None
    if _idle(old):
        return Change.ADDED
    if not _works(old):
        return Change.FIXED if _works(new) else None
    if new.status in EXCUSED:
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
    line = f"  {name}: {was} -> {now}"
    yield f"{line}: {gist}" if gist else line
    if new and change is Change.NEWLY_FAILING and (rerun := run.rerun(new)):
        yield f"    rerun: {rerun}"
