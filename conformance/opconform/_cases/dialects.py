"""Decides what a row is, and hands it to its dialect."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from opconform._case import Case
from opconform._cases import kernel
from opconform._cases.row import Problem, Row, shown
from opconform._errors import hint
from opconform._result import Status
from opref import Operator

Fallback: TypeAlias = Callable[[Row], Operator | None]


@dataclass(frozen=True)
class Dialects:
    operators: Mapping[str, Operator]
    soc: str | None
    fallback: Fallback | None

    def read(self, row: Row) -> Case:
        name = row.cells.get("op_name", "")
        if name not in self.operators:
            cause = f"unknown operator {shown(name)}{hint(name, self.operators)}"
            raise Problem(cause, "op_name", Status.UNKNOWN_OP)
        return kernel.read(row, self.operators[name])

    def operator_name(self, cells: Mapping[str, str]) -> str:
        return cells.get("api_name") or cells.get("op_name", "")
