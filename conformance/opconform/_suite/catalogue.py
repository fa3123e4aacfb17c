"""The operators of a run: the bundled ones, and those that `--plugin` adds."""

import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import opref
from opconform._casefiles.dialects.dispatch import Dialects
from opconform._casefiles.dialects.outline import Dialect, Outline, spelled_as
from opconform._casefiles.row import Problem
from opconform._mappings.aclnn import pascal_case
from opconform._mappings.first_functions import FIRST_FUNCTIONS
from opconform._mappings.first_release import FIRST_CONTRACTS
from opconform._mappings.names import contracts_named, name_hint
from opconform._mappings.records import ForeignFunction
from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.finding import Finding
from opconform._model.result import Result, Status
from opconform._model.settings import GoldenRole, Settings
from opconform._model.user_code import UserCodeError, import_file, located
from opconform._suite.plugin_scan import Scanned, plugin_files, scan
from opconform._suite.ttk.call import GoldenPlugin
from opconform._suite.ttk.paired import PairedGolden
from opconform._suite.ttk.row import PluginMember, golden_row
from opref import Operator


class Catalogue:
    """Declarations are imported at once. A TTK golden is imported by the worker that needs it."""

    def __init__(self, paths: tuple[str, ...], role: GoldenRole = GoldenRole.AS_RELEASED) -> None:
        self._role = role
        self._own: dict[str, Operator] = {}
        self.operators = opref.operators()  # not a copy, which would import every declaration
        self._files = [scan(path) for path in dict.fromkeys(plugin_files(paths))]
        self._notes: list[str] = []
        self._named: dict[tuple[Dialect, str], bool] = {}
        owners: dict[str, Scanned] = {}
        for file in self._files:
            for op in _declarations(file):
                if op is self._own.get(op.name, self.operators.get(op.name)):
                    continue
                if owners.setdefault(op.name, file) is not file:
                    raise UsageError(f"{file.path} and {owners[op.name].path} declare {op.name}")
                if op.name in self.operators:
                    self._notes.append(f"{file.path}: its {op.name} replaces the bundled one")
                self._own[op.name] = op
        self.declare(self._own.values())
        for file in self._files:
            offers = file.tables or any(name.endswith("TestSpec") for name in file.parameters)
            used = offers or file.fault or any(file is owner for owner in owners.values())
            if not used and file.path in map(Path, paths):
                self._notes.append(f"{file.path}: holds no declaration and no golden plug-in")
        if self._files and role is GoldenRole.AS_RELEASED:
            self._leave_to_goldens(owners.keys())

    def declare(self, operators: Iterable[Operator]) -> None:
        """Add these, each in place of a bundled operator of its name."""
        self._own |= {op.name: op for op in operators}
        if self._own:
            self.operators = {**self.operators, **self._own}

    @property
    def taken_over(self) -> set[str]:
        """The later contracts whose names mean something else here, so that their rows do not."""
        later = opref.operators().keys() - FIRST_CONTRACTS if self._files or self._own else ()
        return {name for name in later if self.operators.get(name) is not opref.get(name)}

    @property
    def broken(self) -> list[Scanned]:
        return [file for file in self._files if file.fault]

    def report(self, note: Callable[[str], None]) -> None:
        for text in (*self._notes, *(f"cannot use plug-in {file.fault}" for file in self.broken)):
            note(text)
        named = {name for file in self._files for name in _table(file, "__golden__", "kernel")}
        if self._role is GoldenRole.AS_RELEASED and (both := named & self.operators.keys()):
            note(
                f"the contract judges {_listed(both)}, so their golden plug-ins go unused; "
                "--judge golden would use them"
            )

    def failures(self) -> Iterator[Result]:
        for file in self.broken:
            if file.may_declare:
                finding = Finding("plugin", f"cannot use plug-in {file.fault}")
                yield Result(str(file.path), "", Status.ERROR, str(file.path), None, (finding,))

    def named(self, name: str) -> list[str]:
        """The operators that `name` stands for. Empty if it is unknown or a golden plug-in's."""
        if name in self.operators:
            return [name]
        return [] if self._has_golden(name) else contracts_named(name, self.operators)

    def require(self, names: Iterable[str], option: str = "") -> list[str]:
        """The operators that `names` stand for, each once. `option` is where they were typed."""
        found = []
        for name in names:
            if not (operators := self.named(name)):
                raise UsageError(f"{option} {name}: no such operator{self.hint(name)}".lstrip())
            found += operators
        return list(dict.fromkeys(found))

    def hint(self, name: str) -> str:
        """What to add when `name` stands for no operator."""
        if self._has_golden(name):
            return "; a golden plug-in of that name judges its rows, but has no contract"
        declaring = (file for file in self.broken if file.may_declare)
        if file := self._broken_with(name) or next(declaring, None):
            return f"; a plug-in failed to load: {file.fault}"
        return name_hint(name, self.operators)

    def fallback(self, row: Outline) -> GoldenPlugin | None:
        """The golden plug-in for a row that names no declared operator."""
        row = dataclasses.replace(row, name=spelled_as(row.name, self.goldens) or row.name)
        members = self._members(row.dialect, row.name)
        if any(members[:2]) and self._role is not GoldenRole.TESTED:
            return GoldenPlugin(golden_row(row, *members))
        if file := self._broken_with(row.name):
            raise Problem(f"cannot use plug-in {file.fault}", status=Status.ERROR)
        return None

    def keeps(self, dialect: Dialect, name: str) -> bool:
        """Whether a golden judged the rows of this function in the release, and so still does."""
        later = dialect != "kernel" and name not in FIRST_FUNCTIONS
        return later and self._role is GoldenRole.AS_RELEASED and self._names(dialect, name)

    def joins(self, dialect: Dialect, name: str) -> bool:
        return self._role in (GoldenRole.JUDGE, GoldenRole.TESTED) and self._names(dialect, name)

    def joined(self, case: Case, row: Outline, record: ForeignFunction | None) -> Case:
        row = dataclasses.replace(row, name=spelled_as(row.name, self.goldens) or row.name)
        members = self._members(row.dialect, row.name)
        if not any(members[:2]):  # its file is broken, which the fallback says
            self.fallback(row)
        paired = PairedGolden.of(case, self.operators[case.op], row, record, *members)
        if self._role is GoldenRole.JUDGE:
            return case.with_origin(plugin=paired)
        return case.with_origin(golden=paired)

    def resolve(self, case: Case, settings: Settings) -> tuple[Case, Operator]:
        """The case as it is to be run, and its operator. May raise `UserCodeError`."""
        plugin = case.origin.plugin
        return plugin.bind(case, settings) if plugin else (case, self.operators[case.op])

    @functools.cached_property
    def goldens(self) -> set[str]:
        """The names that the tables have for kernel rows."""
        return {
            str(name)
            for file in self._files
            for name in (*file.tables.get("__spec__", ()), *_table(file, "__golden__", "kernel"))
        }

    def _leave_to_goldens(self, declared: Collection[str]) -> None:
        """A golden plug-in goes on judging its rows when their operator gets a contract."""
        dialects = Dialects(self.operators, None, None)
        named = {spelled_as(name, self.operators) for name in self.goldens}
        tables = (_table(f, "__golden__", kind) for f in self._files for kind in ("aclnn", "e2e"))
        functions = {*self.goldens, *(name for table in tables for name in table)} - FIRST_FUNCTIONS
        mapped = {x for x in functions if dialects.operator_name({"api_name": x}) != x}
        later = self.operators.keys() - FIRST_CONTRACTS - set(declared)
        kept = {name for name in later if name in named or self._spec(name)}
        self.operators = {name: op for name, op in self.operators.items() if name not in kept}
        if kept := kept | {name for name in mapped if not spelled_as(name, opref.operators())}:
            self._notes.append(
                f"golden plug-ins judge {_listed(kept)}; with --judge contract, a contract would"
            )

    def _names(self, dialect: Dialect, name: str) -> bool:
        """Whether a golden plug-in is meant for such rows, even one that cannot be loaded."""
        if (dialect, name) not in self._named:
            own = spelled_as(name, self.goldens) or name
            found = any(self._members(dialect, own)[:2]) or self._broken_with(own)
            self._named[dialect, name] = bool(found)
        return self._named[dialect, name]

    def _members(self, dialect: Dialect, name: str) -> list[PluginMember | None]:
        """The class, the golden and the input function."""
        tables = ("__golden__", "__input__")
        return [self._spec(name), *(self._function(each, dialect, name) for each in tables)]

    def _broken_with(self, name: str) -> Scanned | None:
        """A file that failed to load, and whose text has this name."""
        word = re.compile(rf"\b{re.escape(name)}\b")
        return next((file for file in self.broken if word.search(file.text)), None)

    def _has_golden(self, name: str) -> bool:
        """Whether rows that say `name` go to a golden plug-in, there being no contract for them."""
        tables = (_table(f, "__golden__", kind) for f in self._files for kind in ("aclnn", "e2e"))
        if not (name in self.goldens or self._spec(name) or any(name in each for each in tables)):
            return False
        read_as = Dialects(self.operators, None, None, self).operator_name({"api_name": name})
        return read_as not in self.operators

    def _function(self, table: str, dialect: Dialect, op: str) -> PluginMember | None:
        for file in self._files:
            if name := _table(file, table, dialect).get(op):
                return PluginMember(
                    file.path.absolute(), str(name), file.parameters.get(str(name), ())
                )
        return None

    def _spec(self, op: str) -> PluginMember | None:
        implied = f"{pascal_case(op)}TestSpec"
        for file in self._files:
            name = str(file.tables.get("__spec__", {}).get(op, implied))
            if name in file.parameters or name != implied:
                return PluginMember(file.path.absolute(), name, file.parameters.get(name, ()))
        return None


_of_files = functools.cache(Catalogue)
_in_memory: dict[tuple[str, ...], Catalogue] = {}


def catalogue(paths: tuple[str, ...] = (), role: GoldenRole = GoldenRole.AS_RELEASED) -> Catalogue:
    return _in_memory.get(paths) or _of_files(paths, role)


def add_in_memory(plugin: tuple[str, ...], operators: Iterable[Operator]) -> None:
    """Let `plugin`, which names no files, stand for operators that no file declares."""
    added = Catalogue(())
    added.declare(operators)
    _in_memory[plugin] = added


def drop_in_memory(plugin: tuple[str, ...]) -> None:
    _in_memory.pop(plugin, None)


def _listed(names: Collection[str]) -> str:
    first = ", ".join(sorted(names)[:8])
    return f"{first} and {len(names) - 8} more" if len(names) > 8 else first


def _table(file: Scanned, table: str, dialect: str) -> dict[str, str]:
    entries = file.tables.get(table, {}).get(dialect)
    return entries if isinstance(entries, dict) else {}


def _declarations(file: Scanned) -> list[Operator]:
    if not file.declares or file.fault:
        return []
    try:
        found = vars(import_file(file.path)).values()
        # A plain reference that calls a later function is first run when it is asked its name.
        return [x for x in found if isinstance(x, Operator) and x.name]
    except UserCodeError as error:
        file.fault = str(error)
    except ValueError as error:
        file.fault = located(error, file.path)
    return []
