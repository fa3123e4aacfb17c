"""Decides for each row whether a golden plug-in judges it, is judged on it, or goes unused."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from opconform._casefiles.dialects.outline import Dialect, Outline, spelled_as
from opconform._casefiles.row import Problem
from opconform._mappings.first_functions import FIRST_FUNCTIONS
from opconform._mappings.first_release import FIRST_CONTRACTS
from opconform._mappings.records import ForeignFunction
from opconform._model.case import Case
from opconform._model.result import Status
from opconform._model.settings import GoldenRole
from opconform._suite.ttk.call import GoldenPlugin
from opconform._suite.ttk.index import GoldenIndex, Members
from opconform._suite.ttk.paired import PairedGolden
from opconform._suite.ttk.row import golden_row
from opref import Operator


@dataclass(frozen=True)
class GoldenRoles:
    """The fallback and the `Rivals` of a reader. `declared` are the plug-ins' own operators."""

    index: GoldenIndex
    role: GoldenRole
    operators: Mapping[str, Operator]
    declared: Collection[str]

    def fallback(self, row: Outline) -> GoldenPlugin | None:
        """The golden plug-in for a row that no contract reads."""
        row, members = self._found(row)
        if members and self.role is not GoldenRole.TESTED:
            return GoldenPlugin(golden_row(row, *members))
        return None

    def keeps(self, dialect: Dialect, name: str) -> bool:
        """Whether a golden judged such rows in release 0.1.0, and so still does."""
        if self.role is not GoldenRole.AS_RELEASED or not self.index.claims(dialect, name):
            return False
        if dialect == "kernel":
            return not spelled_as(name, {*FIRST_CONTRACTS, *self.declared})
        return name not in FIRST_FUNCTIONS

    def joins(self, dialect: Dialect, name: str) -> bool:
        paired = self.role in (GoldenRole.JUDGE, GoldenRole.TESTED)
        return paired and self.index.claims(dialect, name)

    def joined(self, case: Case, row: Outline, record: ForeignFunction | None) -> Case:
        row, members = self._found(row)
        assert members
        paired = PairedGolden.of(case, self.operators[case.op], row, record, *members)
        if self.role is GoldenRole.JUDGE:
            return case.with_origin(plugin=paired)
        return case.with_origin(golden=paired)

    def _found(self, row: Outline) -> tuple[Outline, Members | None]:
        name = self.index.spelled(row.name)
        if self.role in (GoldenRole.JUDGE, GoldenRole.TESTED):
            members = self.index.nearest(row.dialect, name, row.row.file)
        else:  # the first, as in the release
            members = self.index.members(row.dialect, name)
        if not members and (file := self.index.broken_with(name)):
            raise Problem(f"cannot use plug-in {file.fault}", status=Status.ERROR)
        return replace(row, name=name), members
