"""The sheets of an .xlsx workbook, read as a person sees them."""

import datetime
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import IO, Any
from xml.etree import ElementTree

import openpyxl
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

from opconform._casefiles import limits
from opconform._casefiles.cells import misreadings
from opconform._casefiles.columns import is_header, normal
from opconform._casefiles.row import Problem, Unusable, shown
from opconform._casefiles.tables.delimited import Record

_SHEET_ROWS = 1 << 20  # the most that the format allows
_NEVER_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
_NO_VALUE = (
    "the workbook stores no value for this formula; open it in a spreadsheet program, "
    "recalculate and save it, or write the value in place of the formula"
)


def sheets(stream: IO[bytes], description: bytes) -> Iterator[tuple[str, Iterator[Record]]]:
    """Each sheet's name for messages, and its records. `description` is xl/workbook.xml."""
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it drops
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
    calculated = not _NEVER_CALCULATED.search(description)
    try:
        for sheet in book.worksheets:
            name = f"sheet {shown(sheet.title)}" if len(book.worksheets) > 1 else ""
            yield name, _records(sheet, calculated=calculated)
    finally:
        book.close()


class _Survey:
    """What openpyxl leaves out when it streams a sheet. Columns count from 0, and rows from 1.

    Attributes:
        areas: For a row, the first and last column and the last row of each area that starts in
            it and shows its first cell throughout.
        formulas: For a row, the formula in each column that has no stored value.
    """

    def __init__(self, xml: IO[bytes], *, calculated: bool) -> None:
        self.areas: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        self.formulas: dict[int, dict[int, str]] = defaultdict(dict)
        self._calculated = calculated
        number = 0
        for _, element in ElementTree.iterparse(xml):
            if element.tag.endswith("}row"):
                number = int(float(element.get("r", number + 1)))
                if element.find("*/{*}f") is not None:
                    self._add_formulas(number, element)
                element.clear()
            elif element.tag.endswith("}mergeCell"):
                self._add_area(element.attrib["ref"])

    def _add_area(self, reference: str) -> None:
        left, top, right, bottom = range_boundaries(reference)
        if left and top and right and bottom:
            self.areas[top].append((left - 1, right - 1, bottom))

    def _add_formulas(self, number: int, row: ElementTree.Element) -> None:
        column = -1
        for cell in row:
            column = coordinate_to_tuple(cell.attrib["r"])[1] - 1 if cell.get("r") else column + 1
            formula = cell.find("{*}f")
            if formula is not None and not self._has_value(cell):
                self.formulas[number][column] = f"={formula.text or ''}"
                if formula.get("t") == "array":  # its other cells are stored without a formula
                    self._add_area(formula.attrib["ref"])

    def _has_value(self, cell: ElementTree.Element) -> bool:
        value = cell.findtext("{*}v")
        if cell.get("t") in ("str", "inlineStr"):  # text, which may well be empty
            return value is not None or cell.find("{*}is") is not None
        # Some libraries store 0 for every formula, and leave it to the next program to calculate.
        return bool(value) and (self._calculated or value != "0")


class _Merges:
    """Carries the text of merged cells across their columns and down their rows."""

    def __init__(self) -> None:
        self._shown: dict[int, tuple[str, int]] = {}  # by column: the text, and its last row

    def fill(self, number: int, cells: list[str], areas: Sequence[tuple[int, int, int]]) -> None:
        for left, right, bottom in areas:
            for column in range(left, min(right + 1, len(cells))):
                self._shown[column] = cells[left], bottom
        self._shown = {column: held for column, held in self._shown.items() if held[1] >= number}
        for column, (text, _) in self._shown.items():
            cells.extend([""] * (column + 1 - len(cells)))
            cells[column] = text


def _records(sheet: Any, *, calculated: bool) -> Iterator[Record]:
    with sheet._get_source() as xml:
        survey = _Survey(xml, calculated=calculated)
    sheet.reset_dimensions()  # some writers state them wrongly
    header: list[str] = []
    titles, merges = 0, _Merges()
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > _SHEET_ROWS:
            raise Problem(f"the sheet has more than {_SHEET_ROWS:,} rows")
        cells = _texts(row, survey.formulas.get(number, {}), header)
        if not any(cells):  # a row that lies wholly under merged cells is no case of its own
            continue
        areas = survey.areas.get(number, [])
        if header:
            merges.fill(number, cells, areas)
            yield Record(number, cells)
            continue
        # A heading may be several rows high, but one that is several columns wide names one.
        merges.fill(number, cells, [(left, left, bottom) for left, _, bottom in areas])
        if is_header(cells):
            header, merges = list(map(normal, cells)), _Merges()
            yield Record(number, cells)
        elif (titles := titles + 1) > limits.TITLE_ROWS:
            return


def _texts(row: Sequence[Any], formulas: dict[int, str], header: Sequence[str]) -> list[str]:
    """A row's cells as text, padded to the length of the header."""
    texts = [""] * max(len(row), len(header))
    for column, cell in enumerate(row):
        if column in formulas:
            texts[column] = Unusable(formulas[column], _NO_VALUE)
        elif cell.value is not None:
            text = str(cell.value).strip()
            is_name = column < len(header) and header[column] == "testcase_name"
            cause = None if is_name else _conversion(cell)
            texts[column] = Unusable(text, cause) if cause else text
    return texts


def _conversion(cell: Any) -> str | None:
    """What a spreadsheet may have made of the text that was typed."""
    value = cell.value
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return misreadings.as_date(str(value).removesuffix(" 00:00:00"))
    if type(value) is int and abs(value) >= 1000 and "#,#" in cell.number_format:
        grouped = f"{value:,}"
        if ",0" not in grouped:  # nobody writes the pair 4, 96 as 4,096
            return (
                f"the spreadsheet shows {grouped} but holds the one number {value}; format the "
                "cell as text and type it again"
            )
    return None
