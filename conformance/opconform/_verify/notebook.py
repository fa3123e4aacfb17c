"""A report as a fragment of HTML. It has no script, and takes its colours from the notebook."""

from collections.abc import Callable, Iterator, Sequence
from html import escape

from opconform._model.result import Result, Status
from opconform._report import text
from opconform._report.coverage import wording
from opconform._report.coverage.model import Coverage
from opconform._report.groups import FailureGroup
from opconform._report.runs import Run
from opconform._report.words import counted

_MOST_GROUPS = 30
_MOST_REASONS = 10
_RED, _AMBER, _GREEN = "#bd2130", "#8a5a00", "#17703c"
# Inline, since notebooks strip style sheets or apply them to the whole page.
_BLOCK = "margin:.4em 0;padding:.5em .7em;background:rgba(128,128,128,.12);border-radius:4px"
_TEXT = "white-space:pre-wrap;overflow-wrap:anywhere"


def render(
    headline: str,
    run: Run,
    coverage: Coverage,
    rerun: Callable[[Result], str],
    notes: Sequence[str],
    *,
    ok: bool,
) -> str:
    verdict, _, rest = headline.partition(" ")
    groups = [*run.groups, *run.tolerated_groups]
    parts = [f"<p>{_badge(verdict, _GREEN if ok else _RED)} <b>{escape(rest)}</b></p>"]
    parts += [_line(f"note: {note}") for note in notes]
    for position, group in enumerate(groups[:_MOST_GROUPS]):
        parts.append(_group(group, rerun, unfolded=not (ok or position)))
    if (more := len(groups) - _MOST_GROUPS) > 0:
        parts.append(_line(f"There are {more:,} more groups, which print(report) lists."))
    reasons = [each for each in run.green_reasons if each[0][0] is not Status.TOLERATED]
    parts += [_line(f"{n:,} {status}: {why}") for (status, why), n in reasons[:_MOST_REASONS]]
    parts += _coverage(coverage, unfolded=not groups)
    return f'<div style="max-width:70em;line-height:1.5">{"".join(parts)}</div>'


def _group(group: FailureGroup, rerun: Callable[[Result], str], *, unfolded: bool) -> str:
    case = group.example
    badge = _badge(case.severity or case.status, _RED if case.red else _AMBER)
    count = counted(len(group.results), "case") + ("" if case.red else " tolerated")
    title = f"{badge} <b>{escape(group.name)}</b>: {count} ({escape(group.extent)})"
    body = _block(f"{case.status.upper()} {text.one_line(case.id)}\n{text.findings(case)}")
    if call := rerun(case):
        body += _block(text.one_line(call))
    return _details(title, body, unfolded)


def _coverage(coverage: Coverage, *, unfolded: bool) -> Iterator[str]:
    cell = "text-align:left;vertical-align:top;padding:.15em .6em"
    rows = "".join(
        f'<tr><th style="{cell}">{escape(label)}</th><td style="{cell}">{escape(line)}</td></tr>'
        for label, line in wording.lines(coverage).items()
    )
    title = escape(f"Coverage of {wording.heading(coverage)}")
    yield _details(title, f'<table style="color:inherit;font:inherit">{rows}</table>', unfolded)


def _details(title: str, body: str, unfolded: bool) -> str:
    """Both arguments are markup."""
    summary = f'<summary style="cursor:pointer;display:list-item">{title}</summary>'
    return f'<details style="margin:.3em 0"{" open" if unfolded else ""}>{summary}{body}</details>'


def _badge(word: str, colour: str) -> str:
    style = f"color:#fff;background:{colour};padding:.1em .5em;border-radius:4px;font-weight:600"
    return f'<span style="{style}">{escape(word)}</span>'


def _block(lines: str) -> str:
    return f'<pre style="{_BLOCK};{_TEXT}">{escape(lines)}</pre>'


def _line(words: str) -> str:
    return f'<div style="opacity:.75;{_TEXT}">{escape(text.one_line(words))}</div>'
