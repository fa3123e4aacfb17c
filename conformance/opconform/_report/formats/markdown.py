"""A summary for a CI job's page. Text from outside stands only in code spans and fences."""

import re
from collections.abc import Iterable, Iterator, Sequence

from opconform._report import speed, text
from opconform._report.coverage import wording
from opconform._report.formats import ordering, tables
from opconform._report.groups import FailureGroup
from opconform._report.runs import Run, headline, outcomes_in
from opconform._report.words import counted

_MOST_BYTES = 1_000_000  # GitHub drops a summary of over 1 MiB
_MOST_GROUPS = 20
_MOST_ROWS = 300
_MOST_REASONS = 10
_MOST_TIMINGS = 30
_MARKS = {"passed": "✅", "failed": "❌", "incomplete": "⚠️"}
_SEE_PAGE = "The HTML report has them all."


def render(runs: Sequence[Run]) -> bytes:
    kept, size = [], 0
    for block in (f"{block}\n\n".encode() for block in _blocks(runs)):
        if (size := size + len(block)) > _MOST_BYTES:
            kept.append(f"Further results are left out. {_SEE_PAGE}\n".encode())
            break
        kept.append(block)
    return b"".join(kept)


def _blocks(runs: Sequence[Run]) -> Iterator[str]:
    yield f"## opconform: {headline(runs)}"
    outcomes = outcomes_in(runs)
    yield _table(
        ["backend", "verdict"],
        outcomes,
        (
            [_cell(run.label), f"{_MARKS[run.verdict]} {run.verdict}"]
            + [f"{run.tally[outcome]:,}" for outcome in outcomes]
            for run in runs
        ),
    )
    for run in runs:
        for shortfall in run.shortfalls:
            names = f": {_code(shortfall.names)}" if shortfall.names else ""
            yield f"⚠️ {_code(run.label)}: {shortfall.summary}{names}."
    yield from _failures(runs)
    yield from _tolerated(runs)
    yield from _speed(runs)
    for run in runs:
        yield from _coverage(run)
    for run in runs:
        yield from _details(run)


def _failures(runs: Sequence[Run]) -> Iterator[str]:
    if groups := ordering.failure_groups(runs):
        yield "### What to fix first"
    most = _MOST_GROUPS * len(runs)
    for position, group in groups[:most]:
        run, case = runs[position], group.example
        yield _heading(runs, position, group)
        account = f"{case.status.upper()} {text.one_line(case.id)}\n{run.account(case)}"
        fence = _ticks(account, 3)
        yield f"{fence}text\n{account}\n{fence}"
    yield from _left_out(groups[most:])


def _tolerated(runs: Sequence[Run]) -> Iterator[str]:
    if groups := ordering.tolerated_groups(runs):
        yield "### Tolerated"
        yield "\n".join(
            f"- {_heading(runs, position, group)}, such as {_code(text.one_line(group.example.id))}"
            for position, group in groups[:_MOST_GROUPS]
        )
    yield from _left_out(groups[_MOST_GROUPS:])


def _heading(runs: Sequence[Run], position: int, group: FailureGroup) -> str:
    title = ", ".join(filter(None, (group.severity, counted(len(group.results), "case"))))
    backend = f" on {_code(runs[position].label)}" if len(runs) > 1 else ""
    extent = f" in {_code(group.extent)}" if group.extent else ""
    return f"**{title}**{backend}: {_code(group.name)}{extent}"


def _left_out(groups: Sequence[ordering.PlacedGroup]) -> Iterator[str]:
    if groups:
        worst = groups[0].group.severity
        bound = f", none worse than {worst}" if worst else ""
        yield f"{counted(len(groups), 'more group')}{bound}. {_SEE_PAGE}"


def _speed(runs: Sequence[Run]) -> Iterator[str]:
    if (timed := speed.table(runs)) is None:
        return
    yield "### Speed"
    yield _code(timed.summary)
    rows = [
        [("🔺 " if row.slower else "") + _cell(row.cells[0]), *map(_cell, row.cells[1:])]
        for row in timed.rows[:_MOST_TIMINGS]
    ]
    if rows:
        yield _table(timed.columns[:1], timed.columns[1:], rows)
    if rest := timed.rows[_MOST_TIMINGS:]:
        slower = sum(row.slower for row in rest)
        yield f"{counted(len(rest), 'more case')}, {slower:,} of them slower. {_SEE_PAGE}"


def _coverage(run: Run) -> Iterator[str]:
    yield f"### Coverage of {_code(run.label)}"
    if run.coverage is None:
        yield wording.NOT_RECORDED
        return
    yield _code(wording.heading(run.coverage))
    lines = wording.lines(run.coverage).items()
    yield "\n".join(f"- **{label}**: {_code(line)}" for label, line in lines)


def _details(run: Run) -> Iterator[str]:
    if not run.results:
        return
    table = tables.cases([run])
    counts, worst = tables.counts(table, "op"), tables.worst_severities(table, "op")
    accuracy = tables.passing_accuracy(run)
    ops, outcomes = tables.operators(table), outcomes_in([run])
    counts = counts[[outcome.value for outcome in outcomes]]
    rows = (
        [
            _cell(op),
            worst.get(op, ""),
            *(f"{n:,}" if n else "" for n in counts.loc[op]),
            accuracy.get(op, ""),
        ]
        for op in ops[:_MOST_ROWS]
    )
    more = len(run.green_reasons) - _MOST_REASONS
    parts = [
        ", ".join(f"{name} {_code(value)}" for name, value in run.facts.items()),
        _table(["operator", "worst failure"], [*outcomes, "largest passing error"], rows),
        f"There are {len(ops) - _MOST_ROWS:,} more operators." if len(ops) > _MOST_ROWS else "",
        "\n".join(
            f"- {count:,} {status}: {_code(reason or 'no reason given')}"
            for (status, reason), count in run.green_reasons[:_MOST_REASONS]
        ),
        f"{counted(more, 'more reason')}. {_SEE_PAGE}" if more > 0 else "",
    ]
    body = "\n\n".join(filter(None, parts))
    yield f"### Operators of {_code(run.label)}"
    yield f"<details><summary>{counted(len(ops), 'operator')}</summary>\n\n{body}\n\n</details>"


def _table(words: Sequence[str], numbers: Iterable[str], rows: Iterable[Sequence[str]]) -> str:
    titles = [*words, *numbers]
    rule = ["---"] * len(words) + ["--:"] * (len(titles) - len(words))
    return "\n".join(f"| {' | '.join(row)} |" for row in (titles, rule, *rows))


def _cell(line: str) -> str:
    return line and _code(line).replace("|", "\\|")


def _code(line: str) -> str:
    ticks, pad = _ticks(line, 1), " " if "`" in line else ""
    return f"{ticks}{pad}{line}{pad}{ticks}"


def _ticks(content: str, least: int) -> str:
    """More backticks than `content` has in a row."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", content))])
