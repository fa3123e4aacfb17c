"""The changes between two runs, for a terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from opconform._model.result import Result
from opconform._model.severity import Severity, rank
from opconform._report import speed, text
from opconform._report.diff import (
    FAILURES,
    OF_SPEED,
    REGRESSIONS,
    Change,
    Pair,
    severity_of,
    timings_of,
)
from opconform._report.groups import FailureSorter, listed
from opconform._report.runs import Run
from opconform._report.words import counted

_ONLY_COUNTED = (Change.BETTER, Change.FASTER, Change.ADDED)


def lines(found: dict[Change, list[Pair]], new: Run, most: int | None) -> Iterator[str]:
    """A list of more than `most` cases is told by groups, so that a large one hides no other."""
    for change, pairs in found.items():
        if not pairs or (change in _ONLY_COUNTED and most):
            continue
        yield f"{change} ({len(pairs):,})"
        if not most or len(pairs) <= most:
            for pair in pairs:
                yield from _described(change, *pair, new)
        else:
            if change in FAILURES:
                yield from _by_defect([result for _, result in pairs if result], new)
            else:
                yield from _by_operator(change, pairs, new, most)
            yield "  --all lists each case"
        yield ""
    failures = (pair for change in FAILURES for pair in found[change])
    if severities := Counter(filter(None, map(severity_of, failures))):
        counts = (f"{severities[each]:,} {each}" for each in Severity if severities[each])
        yield f"severity of the new and the worse failures: {', '.join(counts)}"


def summary(found: dict[Change, list[Pair]], *, regression: bool) -> str:
    tally = ", ".join(f"{len(pairs):,} {change}" for change, pairs in found.items() if pairs)
    return f"{'regression' if regression else 'no regression'}: {tally or 'nothing changed'}"


def _by_defect(failures: Sequence[Result], run: Run) -> Iterator[str]:
    """Every group, however many. Excused failures stay apart, so that none stands for a red one."""
    groups = [
        group
        for red in (True, False)
        for group in FailureSorter((r for r in failures if r.red == red), keeps=False).groups
    ]
    for group in sorted(groups, key=lambda group: rank(group.severity)):
        case, cases = group.example, f"{counted(group.count, 'case')} ({group.scope})"
        yield "  " + ": ".join(
            filter(None, (_state(case), cases, group.defect and group.name, group.summary))
        )
        rerun = run.rerun(case)
        yield f"    rerun: {rerun}" if rerun else f"    case: {text.one_line(case.id)}"


def _by_operator(change: Change, pairs: Sequence[Pair], run: Run, most: int) -> Iterator[str]:
    """The first case of each operator, which is its worst."""
    by_op = defaultdict(list)
    for pair in pairs:
        by_op[next(result.op for result in pair if result)].append(pair)
    ops = list(by_op)
    for op in ops[:most]:
        first, *others = by_op[op]
        more = f" (and {len(others):,} more of {text.one_line(op, 60)})" if others else ""
        yield next(_described(change, *first, run)) + more
    if rest := ops[most:]:
        yield f"  ... and {sum(len(by_op[op]) for op in rest):,} more, of {listed(rest)}"


def _described(change: Change, old: Result | None, new: Result | None, run: Run) -> Iterator[str]:
    name = text.one_line(next(result.id for result in (new, old) if result))
    if change in OF_SPEED.values() and (timings := timings_of(old, new)):
        before, after = (speed.duration(timing.median) for timing in timings)
        doubt = "perhaps " if change is Change.UNCLEAR else ""
        yield f"  {name}: {before} -> {after}, {doubt}{speed.factor(timings[1], timings[0])}"
        return
    if old and new and change in (Change.WORSE, Change.BETTER):
        yield f"  {name}: {_errors(old, new)}"
        return
    gist = text.gist(new) if new and change in REGRESSIONS else ""
    line = f"  {name}: {_state(old)} -> {_state(new)}"
    yield f"{line}: {gist}" if gist else line
    if new and change in FAILURES and (rerun := run.rerun(new)):
        yield f"    rerun: {rerun}"


def _state(result: Result | None) -> str:
    if result is None:
        return "absent"
    return f"{result.status} ({result.severity})" if result.severity else result.status


def _errors(old: Result, new: Result) -> str:
    ulps = f"{text.ulps(old.max_ulp)} -> {text.ulps(new.max_ulp)} ULP"
    if old.bound_used is None or new.bound_used is None:
        return ulps
    shares = f"{100 * old.bound_used:.3g}% -> {100 * new.bound_used:.3g}% of the bound"
    telling = all(text.largest_errors([result])[1] is not None for result in (old, new))
    return f"{shares}, {ulps}" if telling else shares
