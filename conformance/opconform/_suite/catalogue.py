"""The operators of a run: the bundled ones, and those that `--plugin` adds."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import opref
from opconform._casefiles.dialects.dispatch import Dialects
from opconform._casefiles.dialects.outline import spelled_as
from opconform._mappings.first_functions import FIRST_FUNCTIONS
from opconform._mappings.first_release import FIRST_CONTRACTS
from opconform._mappings.names import contracts_named, name_hint
from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.finding import Finding
from opconform._model.result import Result, Status
from opconform._model.settings import GoldenRole, Settings
from opconform._model.user_code import UserCodeError, import_file, located
from opconform._suite.plugin_scan import Scanned, plugin_files, scan
from opconform._suite.ttk.index import GoldenIndex
from opconform._suite.ttk.roles import GoldenRoles
from opref import Operator


class Catalogue:
    """Declarations are imported at once. A TTK golden is imported by the worker that needs it."""

    def __init__(self, paths: tuple[str, ...], role: GoldenRole = GoldenRole.AS_RELEASED) -> None:
        self._role = role
        self._own: dict[str, Operator] = {}
        self.operators = opref.operators()  # not a copy, which would import every declaration
        self._files = [scan(path) for path in dict.fromkeys(plugin_files(paths))]
        self._notes: list[str] = []
        self._index = GoldenIndex(self._files)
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
            self._leave_to_goldens()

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

    def is_later(self, name: str) -> bool:
        """Whether the name stands for a bundled contract that release 0.1.0 lacked."""
        return name not in FIRST_CONTRACTS and name not in self._own and name in self.operators

    @property
    def broken(self) -> list[Scanned]:
        return [file for file in self._files if file.fault]

    def report(self, note: Callable[[str], None]) -> None:
        for text in (*self._notes, *(f"cannot use plug-in {file.fault}" for file in self.broken)):
            note(text)
        both = [name for name in self._index.kernels if name in self.operators]
        if both and self._role is GoldenRole.AS_RELEASED:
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
        if file := self._index.broken_with(name) or next(declaring, None):
            return f"; a plug-in failed to load: {file.fault}"
        return name_hint(name, self.operators)

    @functools.cached_property
    def roles(self) -> GoldenRoles:
        return GoldenRoles(self._index, self._role, self.operators, self._own)

    def resolve(self, case: Case, settings: Settings) -> tuple[Case, Operator]:
        """The case as it is to be run, and its operator. May raise `UserCodeError`."""
        plugin = case.origin.plugin
        return plugin.bind(case, settings) if plugin else (case, self.operators[case.op])

    @property
    def goldens(self) -> set[str]:
        """The names that the tables have for kernel rows."""
        return self._index.listed

    def _leave_to_goldens(self) -> None:
        """A name that is a golden's does not come to mean a later contract, even for probes."""
        dialects, index = Dialects(self.operators, None, None), self._index
        named = {spelled_as(name, self.operators) for name in index.listed}
        later = self.operators.keys() - FIRST_CONTRACTS - self._own.keys()
        kept = {name for name in later if name in named or index.spec(name)}
        functions = (index.listed | index.functions) - FIRST_FUNCTIONS
        functions = {x for x in functions if not spelled_as(x, self.operators)}
        mapped = {x for x in functions if dialects.operator_name({"api_name": x}) != x}
        self.operators = {name: op for name, op in self.operators.items() if name not in kept}
        if both := kept | mapped:
            self._notes.append(
                f"golden plug-ins judge {_listed(both)}; with --judge contract, a contract would"
            )

    def _has_golden(self, name: str) -> bool:
        """Whether rows that say `name` go to a golden plug-in rather than to a contract."""
        if not (name in self.goldens | self._index.functions or self._index.spec(name)):
            return False
        dialects = Dialects(self.operators, None, None, self.roles)
        return dialects.operator_name({"api_name": name}) not in self.operators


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
