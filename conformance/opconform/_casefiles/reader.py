"""From paths to cases, one row at a time."""

import contextlib
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from opconform._casefiles import limits
from opconform._casefiles.cells import matrix
from opconform._casefiles.cells.grammar import alternatives
from opconform._casefiles.columns import READ, Header, normal, read_header
from opconform._casefiles.dialects.dispatch import Dialects, Fallback, Rivals
from opconform._casefiles.onnx_model import read_nodes
from opconform._casefiles.row import CONTROL_CHARACTERS, Problem, Row, Unusable, shown
from opconform._casefiles.tables import files
from opconform._casefiles.tables.delimited import Record
from opconform._casefiles.tables.files import NotACaseFile
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.result import Result, Status
from opconform._onnx.model import SUFFIX, is_model
from opref import Operator

_DECIMAL_COMMA = re.compile(r"\d,\d+([eE][-+]?\d+)?")


def read_cases(
    paths: Sequence[Path],
    operators: Mapping[str, Operator],
    *,
    soc: str | None = None,
    note: Callable[[str], None],
    only: Collection[str] = (),
    fallback: Fallback | None = None,
    rivals: Rivals | None = None,
    dims: Sequence[str] = (),
) -> Iterator[Case | Result]:
    """Every case of these files and folders, and a `Result` for each row that yields none.

    Args:
        soc: The chip that `soc_series` is matched against. Without one, no row is filtered.
        note: Told of files that are passed over and of columns that are ignored.
        only: Yield just the cases with these ids. Pass the ids of `--case` here: filtering the
            output instead misses a case whose id was marked because another file had its name.
        fallback: Asked for an operator when a row names none of `operators`.
        rivals: Asked about a row that does.
        dims: The values of `--dim`, for models. One is read if it is named, and not in a folder.
    """
    dialects = Dialects(operators, soc, fallback, rivals)
    reader = _Reader(dialects, matrix.Ids(only), note, operators, dims)
    seen = set()
    for given in map(Path, paths):
        folder = os.path.isdir(given)  # noqa: PTH112 (Path.is_dir can raise)
        found = list(files.within(given)) if folder else [given]
        if not found and (model := next(given.glob(f"*{SUFFIX}"), None)):
            note(f"{given}: holds no case file, and a model is read only if it is named: {model}")
        for path in found:
            if (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                yield from reader.file(path, named=not folder)


def holds_cases(path: Path) -> bool:
    """Whether this file would be read if its folder were given, as a damaged one would."""
    try:
        firsts = (next(table.records, None) for table in files.tables(path))
        found = (first.cells for first in firsts if first and not _is_chance(path, first))
        return any(not read_header(cells).saved for cells in found)
    except (OSError, Problem) as problem:
        return not isinstance(problem, NotACaseFile)


def _is_chance(path: Path, header: Record) -> bool:
    """Whether a line of a build script or of notes only happens to name one column."""
    return path.suffix.lower() == ".txt" and sum(normal(x) in READ for x in header.cells) < 2


@dataclass
class _Source:
    """The table being read."""

    path: Path
    file: str
    header: Header
    part: str
    counted: bool = False

    def cells(self, record: Record) -> dict[str, str]:
        texts, width = record.cells, len(record.cells)
        cells = {name: texts[i] for name, i in self.header.read.items() if i < width and texts[i]}
        atol = cells.get("absolute_precision", "")
        if "," in atol and not isinstance(atol, Unusable):
            parts = [_with_decimal_point(part) for part in alternatives(atol)]
            if parts != alternatives(atol):
                cells["absolute_precision"] = "|".join(parts)
        return cells


@dataclass
class _Reader:
    dialects: Dialects
    ids: matrix.Ids
    note: Callable[[str], None]
    operators: Mapping[str, Operator]
    dims: Sequence[str]

    def file(self, path: Path, *, named: bool) -> Iterator[Case | Result]:
        try:
            if is_model(path):
                yield from read_nodes(path, self.operators, self.dims, self.ids, self.note)
            else:
                yield from self.tables(path, named=named)
        except OSError as error:
            yield self.refusal(path, None, Problem(f"cannot read the file: {error.strerror}"))
        except Problem as problem:
            if named or not isinstance(problem, NotACaseFile):
                yield self.refusal(path, None, problem)
            elif path.suffix.lower() != ".txt":
                self.note(f"{path}: passed over: {problem.cause}")

    def tables(self, path: Path, *, named: bool) -> Iterator[Case | Result]:
        found, counted, others = False, False, []
        for records, part in files.tables(path):
            first = next(records, None)
            if first is None or (not named and _is_chance(path, first)):
                others.append(part)
                continue
            found = True
            try:
                source = _Source(path, str(path), read_header(first.cells), part, counted)
            except Problem as problem:
                yield self.refusal(path, first.line, problem)
                continue
            if source.header.saved and not named:
                self.note(f"{path}: passed over: it holds saved results{_within(part)}")
                continue
            if unknown := source.header.unknown:
                listed = ", ".join(unknown if len(unknown) <= 20 else [*unknown[:20], "..."])
                self.note(f"{path}:{first.line}: unknown columns ignored: {listed}{_within(part)}")
            for number, record in enumerate(records, 1):
                if record.cells != first.cells:  # files that were joined repeat their header
                    yield from self.row(source, record, number)
            counted = source.counted
        if not found:
            raise NotACaseFile("it is not a case file: no header has op_name or api_name")
        for part in others:
            self.note(f"{path}: passed over {part}: no header has op_name or api_name")

    def row(self, source: _Source, record: Record, number: int) -> Iterator[Case | Result]:
        cells = source.cells(record)
        unnamed = f"{source.path.stem}:{record.line}"
        automatic = "testcase_name" not in source.header.read
        name = f"auto_testcase_name_{number}" if automatic else cells.get("testcase_name", unnamed)
        name = str(name) if name.isprintable() else CONTROL_CHARACTERS.sub("_", name)
        fault, varied = None, {}
        try:
            _check(source.header, record, cells)
            varied = matrix.choices(cells)
        except Problem as problem:
            fault, name = problem, name[:200]
        if varied and not source.counted:
            source.counted = True
            _check_total(source.path)
        for plain, chosen in matrix.expand(name, cells, varied) if varied else [(name, cells)]:
            if (case_id := self.ids.claim(plain, chosen)) is not None:
                row = Row(case_id, source.file, record.line, chosen, source.header.spelled)
                yield self.case(source, record, row, fault)

    def case(
        self, source: _Source, record: Record, row: Row, fault: Problem | None
    ) -> Case | Result:
        if not source.header.ends_in_text and any(record.cells[len(source.header.cells) :]):
            row.warnings.append("cells beyond the header are ignored; does a cell lack quotes?")
        if fault is None:
            try:
                return self.dialects.read(row)
            except Problem as problem:
                fault = problem
        column = row.spelled.get(fault.column, fault.column)
        finding = _finding(f"{row.file}:{row.line}", column, fault, source.part)
        op = self.dialects.operator_name(row.cells)
        return Result(row.id, op, fault.status, row.file, row.line, (finding,))

    def refusal(self, path: Path, line: int | None, problem: Problem) -> Result:
        place = f"{path}:{line}" if line else str(path)
        finding = _finding(place, problem.column, problem, "")
        case_id = self.ids.claim(place, {}) or place
        return Result(case_id, "", Status.INVALID, str(path), line, (finding,))


def _with_decimal_point(text: str) -> str:
    return text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text


def _check(header: Header, record: Record, cells: Mapping[str, str]) -> None:
    if record.fault:
        name = header.cells[min(len(record.cells), len(header.cells)) - 1]
        raise Problem(record.fault, shown(name).strip("'"))
    for position, problem in header.slips:
        if any(record.cells[position : position + 1]):
            raise Problem(problem.cause, problem.column)
    if "testcase_name" in header.read and "testcase_name" not in cells:
        raise Problem("the row has no name", "testcase_name")
    if max(map(len, cells.values()), default=0) > limits.CELL_CHARS:
        for column, text in cells.items():
            if len(text) > limits.CELL_CHARS:
                raise Problem(f"the cell is longer than {limits.CELL_CHARS:,} characters", column)


def _check_total(path: Path) -> None:
    """Count a file's cases before its first matrix is expanded, so that a refusal is prompt."""
    total = 0
    for records, part in files.tables(path) if path.is_file() else ():
        with contextlib.suppress(Problem, StopIteration):
            source = _Source(path, "", read_header(next(records).cells), part)
            for record in records:
                with contextlib.suppress(Problem):
                    total += matrix.count(matrix.choices(source.cells(record)))
                if total > limits.CASES_PER_FILE:
                    break
        if total > limits.CASES_PER_FILE:
            raise Problem(f"the file expands to more than {limits.CASES_PER_FILE:,} cases")


def _finding(place: str, column: str, problem: Problem, part: str) -> Finding:
    where = f"{place}: column {column}" if column else place
    detail = {"column": column} if column else {}
    return Finding(problem.status.value, f"{where}: {problem.cause}{_within(part)}", detail)


def _within(part: str) -> str:
    return f" (in {part})" if part else ""
