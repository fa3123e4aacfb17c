"""The rows of case files as they are written, by operator."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from opconform._casefiles import read_cases
from opconform._casefiles.columns import read_header
from opconform._casefiles.row import Problem
from opconform._casefiles.tables import files
from opref import Operator


@dataclass(frozen=True)
class WrittenRow:
    """A row of a case file. `cases` is the number of cases that it expands to."""

    file: str
    line: int
    cases: int
    cells: Mapping[str, str]


def read_rows(
    paths: Sequence[Path], operators: Mapping[str, Operator]
) -> dict[str, list[WrittenRow]]:
    counts: dict[str, dict[int, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for case in read_cases(paths, operators, note=lambda _: None):
        if case.file and case.line:
            counts[case.file][case.line][case.op] += 1
    rows = defaultdict(list)
    for file, lines in counts.items():
        for line, cells in _records(Path(file)):
            for op, count in lines[line].items():
                if len(lines[line]) == 1 or op in "".join(cells.values()):
                    rows[op].append(WrittenRow(file.rpartition(os.sep)[2], line, count, cells))
    return dict(rows)


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    try:
        for records, _ in files.tables(path):
            if first := next(records, None):
                columns = read_header(first.cells).read
                for line, cells, _ in records:
                    filled = {name: i for name, i in columns.items() if cells[i : i + 1] > [""]}
                    yield line, {name: cells[i] for name, i in filled.items()}
    except Problem:  # `opconform check` is the place to learn why
        return
