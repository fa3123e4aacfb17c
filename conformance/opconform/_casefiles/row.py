"""One row as text, and the ways in which it can fail to become a case."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self, TypeVar

from opconform._model.result import Status

T = TypeVar("T")

CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")  # which nobody can type after --case


class Problem(Exception):
    """Why a row yields no case."""

    def __init__(self, cause: str, column: str = "", status: Status = Status.INVALID) -> None:
        super().__init__(cause)
        self.cause, self.column, self.status = cause, column, status


class Unusable(str):
    """A workbook's cell that does not hold what its author meant. Reading it is a `Problem`."""

    cause: str

    def __new__(cls, text: str, cause: str) -> Self:
        cell = super().__new__(cls, text)
        cell.cause = cause
        return cell


@dataclass(slots=True)
class Row:
    """A row with one alternative chosen in each cell. Empty cells are left out.

    `spelled` has each column's name as the file writes it.
    """

    id: str
    file: str
    line: int
    cells: Mapping[str, str]
    spelled: Mapping[str, str]
    warnings: list[str] = field(default_factory=list)

    def parse(self, column: str, parser: Callable[[str], T]) -> T:
        """A column's value. Parsers take the text alone, so that they can cache their results."""
        try:
            return parser(self.cells.get(column, ""))
        except Problem as problem:
            raise Problem(problem.cause, column, problem.status) from None

    def check_usable(self, columns: Iterable[str]) -> None:
        for column in columns:
            if isinstance(cell := self.cells.get(column), Unusable):
                raise Problem(cell.cause, column)

    def warn(self, column: str, cause: str) -> None:
        self.warnings.append(f"column {self.spelled.get(column, column)}: {cause}")


def shown(value: object) -> str:
    """A user's text or value, made safe and short for a message."""
    text = repr(value[:61] if isinstance(value, str) else value)
    return text if len(text) <= 62 else text[:59] + "..."
