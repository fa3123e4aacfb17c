"""Text tables, in whatever encoding and with whatever separator they were saved."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from opconform._casefiles import limits
from opconform._casefiles.columns import is_header
from opconform._casefiles.row import Problem
from opconform._model.encodings import marked_encoding

_SEPARATORS = ",;\t|"


class Record(NamedTuple):
    """A row's trimmed cells. If it has a `fault`, they end with the cell that is at fault."""

    line: int
    cells: list[str]
    fault: str | None = None


def records(stream: IO[bytes]) -> Iterator[Record]:
    """The header and every record below it; nothing if there is no header."""
    with io.TextIOWrapper(stream, _encoding(stream), "replace") as text:
        lines = _lines(text)
        filled = (numbered for numbered in lines if numbered[1].strip(_SEPARATORS + ' "\n'))
        for number, line in itertools.islice(filled, limits.TITLE_ROWS + 1):
            splits = {mark: _lenient(line, mark) for mark in _SEPARATORS}
            separator = max(splits, key=lambda mark: (is_header(splits[mark]), len(splits[mark])))
            if is_header(header := splits[separator]):
                yield Record(number, header)
                yield from _body(lines, separator, len(header))
                return


def _encoding(stream: IO[bytes]) -> str:
    start = stream.read(256)
    stream.seek(0)
    if name := marked_encoding(start):
        return name
    if start.count(0) > len(start) // 4:
        return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    return next((name for name in ("utf-8", "gb18030") if _decodes(stream, name)), "cp1252")


def _decodes(stream: IO[bytes], encoding: str) -> bool:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        while block := stream.read(1 << 20):
            decoder.decode(block)
    except UnicodeDecodeError:
        return False
    finally:
        stream.seek(0)
    return True


def _lines(text: IO[str]) -> Iterator[tuple[int, str]]:
    """Physical lines, of which an overlong one is cut just past the limit."""
    for number in itertools.count(1):
        line = rest = text.readline(limits.ROW_CHARS + 1)
        if not line:
            return
        while len(rest) > limits.ROW_CHARS and not rest.endswith("\n"):
            rest = text.readline(limits.ROW_CHARS + 1)
        yield number, line.replace("\0", "").strip("\x1a\ufeff")


def _body(lines: Iterator[tuple[int, str]], separator: str, width: int) -> Iterator[Record]:
    ahead: list[tuple[int, str]] = []
    while numbered := (ahead.pop(0) if ahead else next(lines, None)):
        number, text = numbered
        try:
            cells = _strict(text, separator)
            if cells is None:
                cells = _continued(text, ahead, lines, separator, width)
        except Problem as problem:
            yield Record(number, _up_to_fault(text, separator), problem.cause)
        else:
            if len(cells) > width and separator == ",":
                cells = _rejoined(cells)
            if any(cells) and cells != ["```"]:  # the end of a table pasted from Markdown
                yield Record(number, cells)


def _rejoined(cells: list[str]) -> list[str]:
    """Mend cells such as (4,8) that were written without quotes, and so split at their commas."""
    groups: list[list[str]] = []
    depth = 0
    for cell in cells:
        if depth <= 0:
            depth = 0
            groups.append([])
        groups[-1].append(cell)
        depth += sum(map(cell.count, "([{")) - sum(map(cell.count, ")]}"))
    return cells if depth > 0 else list(map(",".join, groups))


def _continued(
    text: str,
    ahead: list[tuple[int, str]],
    lines: Iterator[tuple[int, str]],
    separator: str,
    width: int,
) -> list[str]:
    """Finish a record whose quoted cell spans lines, or leave those lines to be rows."""
    for taken in range(limits.ROW_LINES):
        if taken == len(ahead):
            ahead += itertools.islice(lines, 1)
        if taken == len(ahead):
            break
        line = ahead[taken][1]
        text += line
        try:
            if line.count('"') % 2 == 0 and len(_lenient(line, separator)) >= max(width, 3):
                break  # a whole row, and no part of this one
            cells = _strict(text, separator) if '"' in line else None
        except Problem:
            break
        if cells is not None:
            del ahead[: taken + 1]
            return cells
    raise Problem("a double quote is never closed")


def _strict(text: str, separator: str) -> list[str] | None:
    """The cells, or None if the text ends inside quotes."""
    if len(text) > limits.ROW_CHARS:
        raise Problem(f"the row is longer than {limits.ROW_CHARS:,} characters")
    try:
        return _split(text, separator, strict=True)
    except csv.Error as error:
        if "end of data" in str(error):
            return None
        if "field limit" in str(error):
            raise Problem(f"the cell is longer than {limits.CELL_CHARS:,} characters") from None
    blank = " \xa0" if separator == "\t" else " \xa0\t"
    tight = re.sub(f'"[{blank}]+(?={re.escape(separator)}|$)', '"', text)
    if tight == text:
        raise Problem("a double quote is never closed, or one inside the cell is not doubled")
    return _strict(tight, separator)


def _lenient(text: str, separator: str) -> list[str]:
    return _split(text[: limits.CELL_CHARS], separator, strict=False)


def _split(text: str, separator: str, *, strict: bool) -> list[str]:
    for blank in "\t\xa0":  # before a quote, the csv module passes over plain spaces only
        if blank != separator and blank in text:
            text = text.replace(blank, " ")
    reader = csv.reader((text,), delimiter=separator, skipinitialspace=True, strict=strict)
    return list(map(str.strip, next(reader, [])))


def _up_to_fault(text: str, separator: str) -> list[str]:
    mark = re.escape(separator)
    sound = re.compile(f'(?: *+"(?:[^"]|"")*+" *{mark}| *+(?!")[^{mark}]*+{mark})*+')
    start = sound.match(text[: limits.CELL_CHARS])
    return _lenient(start[0] if start else "", separator) or [""]
