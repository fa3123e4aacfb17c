"""Finds out what a plug-in file offers without importing it, which may take seconds or fail."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opconform._model.errors import UsageError
from opconform._model.user_code import located

_TABLES = ("__golden__", "__input__", "__spec__")
_DECLARING = ("opref", "opconform")


@dataclass
class Scanned:
    """What the source of one plug-in file shows.

    Attributes:
        declares: It imports opref or opconform, so it may hold declarations.
        tables: Its `__golden__`, `__input__` and `__spec__`.
        parameters: The positional parameters of each function, and of each class's `golden`.
        fault: Why the file is of no use, if so.
    """

    path: Path
    text: str = ""
    declares: bool = False
    tables: dict[str, dict[Any, Any]] = field(default_factory=dict)
    parameters: dict[str, tuple[str, ...]] = field(default_factory=dict)
    fault: str | None = None

    @property
    def may_declare(self) -> bool:
        """Going by its text, which a file that cannot be parsed has too."""
        return (
            "opref" in self.text or re.search(r"(import|from)\s+opconform", self.text) is not None
        )


def plugin_files(paths: Sequence[str]) -> Iterator[Path]:
    for path in map(Path, paths):
        if not path.exists():
            raise UsageError(f"--plugin {path}: no such file or folder")
        found = sorted(path.rglob("[!_]*.py")) if path.is_dir() else []
        hidden = {p for p in found if any(n.startswith(".") for n in p.relative_to(path).parts)}
        yield from [p for p in found if p not in hidden] if path.is_dir() else [path]


def scan(path: Path) -> Scanned:
    found = Scanned(path)
    try:
        source = path.read_bytes()
        found.text = source.decode(errors="replace")
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, str(path))
    except (SyntaxError, ValueError, OSError, RecursionError, MemoryError) as error:
        found.fault = located(error, path)
        return found
    for node in tree.body:
        match node:
            case ast.Import(names=names):
                found.declares |= any(alias.name.startswith(_DECLARING) for alias in names)
            case ast.ImportFrom(module=str(module)):
                found.declares |= module.startswith(_DECLARING)
            case ast.FunctionDef(name=name):
                found.parameters[name] = _positional(node)
            case ast.ClassDef(name=name):
                found.parameters[name] = _of_class(node, found.parameters)
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ) if name in _TABLES:
                _read_table(found, name, value)
    return found


def _positional(node: ast.FunctionDef) -> tuple[str, ...]:
    return tuple(argument.arg for argument in (*node.args.posonlyargs, *node.args.args))


def _of_class(node: ast.ClassDef, known: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    """The parameters of its golden in any of TTK's forms, or of its `__call__` if it is one."""
    for member in node.body:
        match member:
            case ast.FunctionDef(name="golden"):
                return _positional(member)
            case ast.FunctionDef(name="__call__"):
                return _positional(member)[1:]
            case ast.ClassDef(name="golden"):
                return _of_class(member, known)
            case ast.Assign(
                targets=[ast.Name(id="golden")],
                value=ast.Name(id=name) | ast.Call(args=[ast.Name(id=name)]),
            ):
                return known.get(name, ())
    bases = (known.get(base.id) for base in node.bases if isinstance(base, ast.Name))
    return next(filter(None, bases), ())


def _read_table(found: Scanned, name: str, node: ast.expr) -> None:
    try:
        found.tables[name] = dict(ast.literal_eval(node))
    except (ValueError, TypeError):
        place = f"{found.path}:{node.lineno}:{node.col_offset + 1}"
        found.fault = f"{place}: {name} must be a literal dict, with functions named as strings"
