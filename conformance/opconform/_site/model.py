"""What a site is about: a library's operators, joined with their contracts."""

import fnmatch
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import opnative
import opref
from opconform._model.errors import UsageError, hint
from opconform._model.settings import backend_parts
from opconform._site.agreement import disagreements
from opconform._site.backend import DocumentedBackend
from opconform._site.evidence import MeasuredBackend, read_evidence
from opconform._site.rows import WrittenRow, read_rows
from opconform._suite.bundled import bundled
from opconform._suite.catalogue import catalogue
from opnative import OpDescription, identifier
from opnative.abi import NotInstalledError
from opref import Operator

FOLDER = "operators"
_CONTROL_FLOW = ("foreach", "while_loop", "cond")  # ours do not call MXNet's of these names


@dataclass(frozen=True)
class Options:
    """The ``opconform_*`` values of conf.py."""

    library: Path | None = None
    package: str = "vendor"
    plugins: tuple[Path, ...] = ()
    cases: tuple[Path, ...] = ()
    results: tuple[Path, ...] = ()
    only: tuple[str, ...] = ()
    backend: str | None = None

    def normalised(self) -> "Options":
        """A backend that is a library of the C ABI is documented as that library."""
        if self.backend is None:
            return self
        if self.library:
            raise UsageError("give either a library or a backend, not both")
        kind, file, _ = backend_parts(self.backend)
        if self.backend == "cpu" or (kind == "lib" and file):
            return replace(self, library=Path(file) if file else None, backend=None)
        return self


@dataclass
class OperatorEntry:
    """One operator's page. It has a description from the library, a contract, or both.

    `key` is its name in case files and results. MXNet's operators have none.
    """

    name: str
    key: str | None
    description: OpDescription | None
    contract: Operator | None
    aliases: list[OpDescription] = field(default_factory=list)
    slug: str = ""

    @property
    def page(self) -> str:
        return f"{FOLDER}/{self.slug}"

    @property
    def family(self) -> str:
        if self.description and not self.contract:
            return f"Namespace {self.description.namespace}"
        family = self.contract.family if self.contract else ""
        return family[:1].upper() + family[1:] or "Other"

    @property
    def text(self) -> str:
        if self.contract and self.contract.doc:
            return self.contract.doc
        return self.description.summary if self.description else ""

    @property
    def descriptions(self) -> list[OpDescription]:
        return [self.description, *self.aliases] if self.description else []

    @property
    def disagreements(self) -> list[str]:
        info = self.description.info if self.description else None
        if not (info and self.contract):
            return []
        found = disagreements(info, self.contract)
        return [f"{info.name} disagrees with its contract: {text}" for text in found]


class Site:
    """The library, contracts, cases and results that the pages are made from.

    Raises `UsageError` if anything that the options name cannot be used.
    """

    def __init__(self, options: Options) -> None:
        self.options = options = options.normalised()
        package = options.package if options.library else None
        self.package = package or "opnative"
        self.library = None if options.backend else _library(options.library, package)
        self.plugins = tuple(map(str, options.plugins))
        plugged = catalogue(self.plugins)
        if plugged.broken:
            raise UsageError(f"cannot use plug-in {plugged.broken[0].fault}")
        if missing := [path for path in (*options.cases, *options.results) if not path.exists()]:
            raise UsageError(f"{missing[0]}: no such file or folder")
        self.contracts: Mapping[str, Operator] = plugged.operators
        self.backend = (
            DocumentedBackend.load(options.backend, self.contracts) if options.backend else None
        )
        entries = self._chosen(sorted(self._entries(), key=lambda e: (e.name.lower(), e.name)))
        for entry, slug in zip(entries, slugs(e.name for e in entries), strict=True):
            entry.slug = slug
        self.entries = {entry.slug: entry for entry in entries}

    @cached_property
    def backends(self) -> list[MeasuredBackend]:
        return read_evidence(self.options.results)

    @cached_property
    def families(self) -> dict[str, list[OperatorEntry]]:
        """By the slug of the family's page."""
        found: dict[str, list[OperatorEntry]] = {}
        for entry in sorted(self.entries.values(), key=_family_order):
            found.setdefault(entry.family, []).append(entry)
        return dict(zip(slugs(name.lower() for name in found), found.values(), strict=True))

    @cached_property
    def by_library_name(self) -> dict[str, OperatorEntry]:
        return {d.name: entry for entry in self.entries.values() for d in entry.descriptions}

    @cached_property
    def wrappers(self) -> list[str]:
        """The functions of `contrib` that are written in Python, such as `foreach`."""
        if self.library is None:
            return []
        operators = self.library.operators.values()
        generated = {d.python_name for d in operators if d.namespace == "contrib"}
        return [name for name in self.library.nd.contrib.__all__ if name not in generated]

    @cached_property
    def case_paths(self) -> list[Path]:
        """The bundled files of these operators, those named, and those beside the plug-ins."""
        keys = {entry.key for entry in self.entries.values()}
        ours = [path for path in sorted(bundled("csv_cases").glob("*.csv")) if path.stem in keys]
        beside = [p if p.is_dir() else p.with_suffix(".csv") for p in self.options.plugins]
        return [*ours, *self.options.cases, *filter(Path.exists, beside)]

    @cached_property
    def rows(self) -> Mapping[str, list[WrittenRow]]:
        return read_rows(self.case_paths, self.contracts)

    def wrapper(self, description: OpDescription) -> str | None:
        """The function that people call in place of an internal operator's own, if any."""
        name = description.python_name.lstrip("_")
        wrapped = description.namespace == "_internal" and name in self.wrappers
        return f"contrib.{name}" if wrapped and name not in _CONTROL_FLOW else None

    def function(self, description: OpDescription) -> str:
        """The name by which people reach an operator below `nd` and `sym`."""
        name = description.python_name
        # `sym.var` and the namespaces hide the operators of the same name.
        if (
            self.library
            and opnative.description_of(getattr(self.library.sym, name, None)) is description
        ):
            return name
        return self.wrapper(description) or f"{description.namespace}.{name}"

    @property
    def subject(self) -> str:
        """The name of the library or the backend. Empty for a site of the contracts alone."""
        if self.backend:
            return self.backend.name
        return self.library.path.name if self.library else ""

    def is_bundled(self, contract: Operator) -> bool:
        return opref.operators().get(contract.name) is contract

    def disagreements(self) -> Iterator[str]:
        for entry in self.entries.values():
            yield from entry.disagreements

    def _entries(self) -> Iterator[OperatorEntry]:
        described = dict(self.library.operators) if self.library else {}
        keys = Counter(d.info.contract for d in described.values() if d.info)
        entries = {}
        for name, description in described.items():
            if description.alias_of not in described:
                key = description.info.contract if description.info else None
                contract = self.contracts.get(key or "")
                title = contract.name if contract and keys[contract.name] == 1 else name
                entries[name] = OperatorEntry(title, key, description, contract)
        for description in described.values():
            if description.alias_of in entries:
                entries[description.alias_of].aliases.append(description)
        yield from entries.values()
        for name, contract in self.contracts.items():
            if self.backend and name not in self.backend.functions:
                continue
            if name not in keys and not (self.options.library and self.is_bundled(contract)):
                yield OperatorEntry(name, name, None, contract)

    def _chosen(self, entries: list[OperatorEntry]) -> list[OperatorEntry]:
        names = [{entry.name, *(d.name for d in entry.descriptions)} for entry in entries]
        known = sorted(set[str]().union(*names))
        wanted: set[str] = set()
        for pattern in self.options.only:
            if not (matching := fnmatch.filter(known, pattern)):
                raise UsageError(f"{pattern}: no such operator{hint(pattern, known)}")
            wanted.update(matching)
        return [e for e, own in zip(entries, names, strict=True) if not wanted or own & wanted]


def _library(path: Path | None, package: str | None) -> opnative.Library | None:
    try:
        return opnative.load(path, package=package)
    except NotInstalledError:  # the site then shows the contracts alone
        return None
    except (opnative.LoadError, ValueError) as error:
        raise UsageError(str(error)) from None


def _family_order(entry: OperatorEntry) -> tuple[bool, bool, bool, str]:
    """The contracts' families, then the namespaces from the main one to the internal ones."""
    family = entry.family
    return not entry.contract, "_internal" in family, family != "Namespace op", family


def slugs(names: Iterable[str]) -> Iterator[str]:
    """File names that are safe, and distinct even where case does not count."""
    taken = {"index", "measured", "names"}
    for name in names:
        slug = identifier(name[:80])
        while slug.lower() in taken:
            slug += "_"
        taken.add(slug.lower())
        yield slug
