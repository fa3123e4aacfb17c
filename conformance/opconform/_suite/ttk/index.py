"""Which golden plug-in a name leads to, going by the tables of the scanned files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from opconform._casefiles.dialects.outline import Dialect, spelled_as
from opconform._mappings.aclnn import pascal_case
from opconform._suite.plugin_scan import Scanned
from opconform._suite.ttk.row import PluginMember


class Members(NamedTuple):
    spec: PluginMember | None
    golden: PluginMember | None
    customize: PluginMember | None


class GoldenIndex:
    """
    Attributes:
        kernels: The names in the tables of kernel goldens.
        listed: Those, and the names of classes.
        functions: The names in the tables of aclnn and framework goldens.
    """

    def __init__(self, files: Sequence[Scanned]) -> None:
        self._files = files
        self.kernels = self._names("kernel")
        self.functions = self._names("aclnn") | self._names("e2e")
        specs = (name for file in files for name in file.tables.get("__spec__", ()))
        self.listed = self.kernels | set(map(str, specs))
        self._nearest: dict[tuple[Dialect, str, str], Members | None] = {}
        self._claimed: dict[tuple[Dialect, str], bool] = {}

    def spelled(self, name: str) -> str:
        return spelled_as(name, self.listed) or name

    def members(self, dialect: Dialect, name: str) -> Members | None:
        """None if the name has neither a class nor a golden."""
        functions = (self._function(table, dialect, name) for table in ("__golden__", "__input__"))
        found = Members(self.spec(name), *functions)
        return found if found.spec or found.golden else None

    def nearest(self, dialect: Dialect, name: str, rows: str) -> Members | None:
        """As `members`, but where several files have the name, from that nearest to `rows`."""
        if (dialect, name, rows) not in self._nearest:
            folder = Path(rows).absolute()

            def distance(file: Scanned) -> int:
                return -len(os.path.commonpath([folder, file.path.absolute()]))

            near = GoldenIndex(sorted(self._files, key=distance))
            self._nearest[dialect, name, rows] = near.members(dialect, name)
        return self._nearest[dialect, name, rows]

    def claims(self, dialect: Dialect, name: str) -> bool:
        """Whether a plug-in is meant for such rows, even one that cannot be loaded."""
        if (dialect, name) not in self._claimed:
            own = self.spelled(name)
            self._claimed[dialect, name] = bool(self.members(dialect, own) or self.broken_with(own))
        return self._claimed[dialect, name]

    def broken_with(self, name: str) -> Scanned | None:
        """A file that failed to load, and whose text has this name."""
        broken = (file for file in self._files if file.fault)
        return next((x for x in broken if re.search(rf"\b{re.escape(name)}\b", x.text)), None)

    def spec(self, op: str) -> PluginMember | None:
        implied = f"{pascal_case(op)}TestSpec"
        for file in self._files:
            name = str(file.tables.get("__spec__", {}).get(op, implied))
            if name in file.parameters or name != implied:
                return _member(file, name)
        return None

    def _function(self, table: str, dialect: Dialect, op: str) -> PluginMember | None:
        for file in self._files:
            if name := _table(file, table, dialect).get(op):
                return _member(file, str(name))
        return None

    def _names(self, dialect: Dialect) -> set[str]:
        return {str(name) for file in self._files for name in _table(file, "__golden__", dialect)}


def _member(file: Scanned, name: str) -> PluginMember:
    return PluginMember(file.path.absolute(), name, file.parameters.get(name, ()))


def _table(file: Scanned, table: str, dialect: str) -> dict[str, str]:
    entries = file.tables.get(table, {}).get(dialect)
    return entries if isinstance(entries, dict) else {}
