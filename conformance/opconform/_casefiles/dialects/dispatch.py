"""Decides whether a row runs and which dialect it is in, and finds its operator."""

import contextlib
import dataclasses
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

from opconform._casefiles.cells import entries, misreadings
from opconform._casefiles.cells.grammar import plain
from opconform._casefiles.dialects import aclnn, kernel, pytorch
from opconform._casefiles.dialects.outline import Dialect, Outline, outline, spelled_as
from opconform._casefiles.row import Problem, Row, shown
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.first_release import FIRST_CONTRACTS
from opconform._mappings.records import ForeignFunction
from opconform._mappings.registry import aclnn_functions
from opconform._model.case import Case, Plugin
from opconform._model.errors import hint
from opconform._model.result import Status
from opref import Operator

Fallback: TypeAlias = Callable[[Outline], Plugin | None]

_MOST_REMEMBERED = 4096  # cases, of about 2 KB each

# With the words that spreadsheets in other languages write for TRUE and FALSE.
_TRUE = frozenset("true yes y on wahr vrai verdadero vero verdadeiro waar 是 真".split())  # noqa: SIM905
_FALSE = frozenset("false no n off falsch faux falso onwaar 否 假".split())  # noqa: SIM905


class Rivals(Protocol):
    """The golden plug-ins that name rows which a contract covers too."""

    def keeps(self, dialect: Dialect, name: str) -> bool:
        """Whether such rows go to the fallback, as if there were no contract."""

    def joins(self, dialect: Dialect, name: str) -> bool:
        """Whether such rows go through `joined`."""

    def joined(self, case: Case, row: Outline, record: ForeignFunction | None) -> Case:
        """The contract's case with the row's golden. A kernel row has no `record`."""


class Dialects:
    def __init__(
        self,
        operators: Mapping[str, Operator],
        soc: str | None,
        fallback: Fallback | None,
        rivals: Rivals | None = None,
    ) -> None:
        self.operators, self.soc, self.fallback, self.rivals = operators, soc, fallback, rivals
        self._kernel_rows: dict[tuple[object, ...], Case] = {}

    @functools.cached_property
    def apis(self) -> Mapping[str, list[AclnnFunction]]:
        """The aclnn records by name. Kernel rows do without them."""
        found = defaultdict(list)
        for api in aclnn_functions():
            if api.op in self.operators:
                found[api.name].append(api)
        return dict(found)

    def read(self, row: Row) -> Case:
        self._check_selected(row)
        row.check_usable(row.cells)
        dialect, column = _dialect(row)
        name = row.cells.get(column, "None")
        if name == "None":
            raise Problem("the row names no operator", column)
        if self.rivals and self.rivals.joins(dialect, name):
            case = self._joined(row, dialect, name, self.rivals)
        elif self.rivals and self.rivals.keeps(dialect, name):
            case = None
        else:
            case = self._by_contract(row, dialect, name)
        if case:
            return case
        row.parse(column, misreadings.check_not_replaced)
        if case := self._by_fallback(row, dialect, name):
            return case
        if dialect == "e2e":
            cause = f"{shown(name)} is a framework function, which no contract is mapped to"
        else:
            known = self.operators if dialect == "kernel" else self.apis
            cause = f"unknown operator {shown(name)}{hint(name, known)}"
        raise Problem(cause, column, Status.UNKNOWN_OP)

    def _by_contract(self, row: Row, dialect: Dialect, name: str) -> Case | None:
        if dialect == "kernel" and (known_as := self._kernel_named(name)):
            return self._read_kernel_row(row, self.operators[self._meant(known_as, row.cells)])
        if dialect == "aclnn" and name in self.apis:
            return aclnn.read(row, self.apis[name], self.operators)
        if dialect == "e2e" and self._is_mapped(name):
            return pytorch.read(row, name, self.operators)
        return None

    def _by_fallback(self, row: Row, dialect: Dialect, name: str) -> Case | None:
        parsed = self._outline(row, dialect, name)  # a row that cannot be read is invalid first
        if not (self.fallback and (plugin := self.fallback(parsed))):
            return None
        op = plugin.operator()
        if dialect == "kernel":
            case = kernel.read(row, op)
        else:
            case = aclnn.read(row, [aclnn.positional(parsed, op, plugin.scalars)], {op.name: op})
        return case.with_origin(plugin=plugin)

    def _joined(self, row: Row, dialect: Dialect, name: str, rivals: Rivals) -> Case | None:
        try:
            case = self._by_contract(row, dialect, name)
        except Problem:  # a golden that judges may take what the contract does not
            if alone := self._by_fallback(row, dialect, name):
                return alone
            raise
        if case is None:
            return None
        record = next((x for x in self._records(dialect, name) if x.op == case.op), None)
        return rivals.joined(case, self._outline(row, dialect, name), record)

    def _records(self, dialect: Dialect, name: str) -> Sequence[ForeignFunction]:
        if dialect == "kernel":
            return ()
        return self.apis[name] if dialect == "aclnn" else pytorch.functions()[name]

    def _outline(self, row: Row, dialect: Dialect, name: str) -> Outline:
        warnings = list(row.warnings)
        parsed = outline(row, dialect, name)
        row.warnings = warnings
        return dataclasses.replace(parsed, soc=self.soc)

    def operator_name(self, cells: Mapping[str, str]) -> str:
        """The contract's name if it is known, and otherwise the row's."""
        name = cells.get("api_name") or cells.get("op_name", "")
        dialect = _of_function(name) if "api_name" in cells else "kernel"
        if self.rivals and self.rivals.keeps(dialect, name):
            return name[:200]
        if name in self.operators:
            return self._meant(name, cells)
        if self._is_mapped(name):
            return pytorch.functions()[name][0].op
        if name in self.apis:
            return self.apis[name][0].op
        return self._kernel_named(name) or name[:200]

    def _kernel_named(self, name: str) -> str | None:
        """The contract of that name, or else the one that CANN calls so."""
        if own := spelled_as(name, self.operators):
            return own
        return self._by_cann_name.get(spelled_as(name, self._by_cann_name) or "")

    def _meant(self, name: str, cells: Mapping[str, str]) -> str:
        """The contract that CANN calls `name`, if the row has too many inputs for ours."""
        if name not in FIRST_CONTRACTS:
            with contextlib.suppress(Problem):  # reading the row will say what is wrong
                shapes = entries.shapes(cells.get("input_shapes", ""))
                if len(shapes) > len(self.operators[name].inputs):
                    return self._by_cann_name.get(name, name)
        return name

    @functools.cached_property
    def _by_cann_name(self) -> Mapping[str, str]:
        return {op.cann_name: name for name, op in self.operators.items() if op.cann_name}

    def _is_mapped(self, function: str) -> bool:
        """Whether a PyTorch function runs one of these operators."""
        records = pytorch.functions().get(function)
        return bool(records) and all(record.op in self.operators for record in records or ())

    def _read_kernel_row(self, row: Row, op: Operator) -> Case:
        """Rows that differ only in name repeat a call on other data, and are read once."""
        cells = {**row.cells, "testcase_name": None}
        key = (row.file, *row.warnings, *cells.items())
        if same := self._kernel_rows.get(key):
            return dataclasses.replace(same.with_origin(line=row.line), id=row.id)
        if len(self._kernel_rows) >= _MOST_REMEMBERED:
            self._kernel_rows.clear()
        case = self._kernel_rows[key] = kernel.read(row, op)
        return case

    def _check_selected(self, row: Row) -> None:
        row.check_usable(["is_enabled"])
        if "is_enabled" in row.cells and not row.parse("is_enabled", _enabled):
            raise Problem("the row is disabled", "is_enabled", Status.SKIPPED)
        if self.soc and row.cells.get("soc_series", "None") != "None":
            row.check_usable(["soc_series"])
            chips = row.parse("soc_series", _chips)
            listed = [chip for chip in chips if not chip.startswith("-")]
            if f"-{self.soc}" in chips or (listed and self.soc not in listed):
                raise Problem(f"the row is not for {self.soc}", "soc_series", Status.SKIPPED)


def _dialect(row: Row) -> tuple[Dialect, str]:
    api = row.cells.get("api_name", "None")
    if api == "None":
        return "kernel", "op_name" if "op_name" in row.spelled else "api_name"
    return _of_function(api), "api_name"


def _of_function(name: str) -> Dialect:
    return "aclnn" if name.lower().startswith("aclnn") else "e2e"


def _chips(text: str) -> list[str]:
    misreadings.check_not_replaced(text)
    return re.findall(r"""[^\s,;\u3001()\[\]'"]+""", plain(text))


def _enabled(text: str) -> bool:
    word = text.lower()
    if word in _TRUE or word in _FALSE or word == "none":
        return word not in _FALSE
    try:
        return float(word.replace(",", ".")) != 0
    except ValueError:
        misreadings.check_not_replaced(text)
        raise Problem(f"expected true, false or a number, not {shown(text)}") from None
