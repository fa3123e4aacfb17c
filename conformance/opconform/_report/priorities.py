"""The last lines of a red run: what to fix first."""

from collections.abc import Callable, Iterator, Sequence

from opconform._model.result import Result, Status, cause_of
from opconform._model.severity import MILD, gravest
from opconform._report import text
from opconform._report.groups import FailureGroup
from opconform._report.words import counted

_MOST_DEFECTS = 6
_INDENT = " " * 4


def with_repeats(groups: Sequence[FailureGroup]) -> list[list[FailureGroup]]:
    """Each group, and after it the milder ones that have its cause. `groups` are worst first."""
    defects: list[list[FailureGroup]] = []
    for group in groups:
        if home := next((each for each in defects if group.repeats(each[0])), None):
            home.append(group)
        else:
            defects.append([group])
    return defects


def lines(groups: Sequence[FailureGroup], rerun: Callable[[Result], str] | None) -> Iterator[str]:
    """A line for each of the worst defects, and an example of the very worst."""
    defects = [first for first, *_ in with_repeats(groups) if first.severity]
    if not defects:
        return
    yield "what to fix, worst first:"
    for number, group in enumerate(defects[:_MOST_DEFECTS], 1):
        cases = f"{counted(group.count, 'case')} ({group.scope})"
        yield f"  {number}. {group.severity}: {cases}: {_explanation(group)}"
        if number == 1:
            yield from (f"{_INDENT} {line}" for line in _example(group.example, rerun) if line)
    if rest := defects[_MOST_DEFECTS:]:
        severities = dict.fromkeys(str(group.severity) for group in rest)
        yield f"  ... and {len(rest)} more: {', '.join(severities)}"
    if all(group.severity in MILD for group in groups):
        yield "  none is of severity memory or wrong, so the level practical would tolerate them"


def _explanation(group: FailureGroup) -> str:
    if variant := next((f for f in group.example.findings if f.kind == "variant"), None):
        return text.one_line(variant.message, 300)
    if group.defect and cause_of(group.example):
        return f"{group.name}: {group.summary}"
    return group.summary


def _example(case: Result, rerun: Callable[[Result], str] | None) -> Iterator[str]:
    if finding := gravest(case.findings):
        told = finding.message.split("\n")
        about_elements = case.status is Status.FAIL and "index" in finding.detail
        # Without a cause, the line above has the finding's first line.
        shown = told[1:] if about_elements or not cause_of(case) else told[:1]
        yield text.one_line("; ".join(shown), 300)
    command = rerun(case) if rerun else ""
    yield f"rerun: {command}" if command else f"case: {text.one_line(case.id)}"
