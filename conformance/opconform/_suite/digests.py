"""Digests of the files that a run judges with, so that results of two builds are never mixed."""

import ast
import contextlib
import hashlib
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from opconform._model.case import Case
from opconform._model.file_source import File
from opconform._model.settings import Settings, backend_parts

_ON_THE_BUNDLED_LIBRARY = ("cpu", "aclnn-cpu")
_OURS = ("opconform", "opnative", "opref")
_MODULE_SUFFIXES = (".py", *EXTENSION_SUFFIXES)
# What a Python file may load or compile by name. Other files that it names may be its logs.
_CODE = (".so", ".dylib", ".py", ".c", ".cc", ".cpp", ".h", ".cu", ".cl", ".ptx", ".cubin")


def file_digest(path: Path) -> bytes:
    """Empty for a file that cannot be read. The code that needs that file reports the error."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
    return b""


def code_digests(settings: Settings) -> dict[str, str]:
    """By name, digests of the backend's file, the plug-ins, and the local code that they use."""
    backends = list(filter(None, (settings.backend, settings.baseline)))
    named = [Path(backend_parts(spec)[1]) for spec in backends]
    for kind, argument, _ in map(backend_parts, backends):
        if kind == "cfunc":
            from opconform._backends.cfunc.library import files_of

            named += files_of(argument)
    for plugin in map(Path, settings.plugin):
        named += _python_files(plugin) if plugin.is_dir() else [plugin]
    files = {str(path): path for path in _with_local_code(named)}
    if any(spec in _ON_THE_BUNDLED_LIBRARY for spec in backends):
        from opnative.abi import bundled_path

        files["the bundled library"] = bundled_path()
    return {name: file_digest(files[name]).hex()[:16] for name in sorted(files)}


def data_files(case: Case) -> Iterator[Path]:
    sources = (
        *(tensor.source for tensor in case.inputs if tensor),
        *case.conditions.goldens.values(),
    )
    return (source.path for source in sources if isinstance(source, File))


def data_digest(paths: Iterable[Path]) -> str:
    """A single digest of all the files, since every row may have files of its own."""
    digest = hashlib.sha256()
    for path in paths:
        digest.update(file_digest(path))
    return digest.hexdigest()[:16]


def _python_files(folder: Path) -> list[Path]:
    return [
        path
        for path in folder.rglob("*.py")
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def _with_local_code(named: Sequence[Path]) -> set[Path]:
    """The files, and the local ones that their source imports or names. Nothing is imported."""
    search = [Path(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    # Installed packages are not local code, and reading all of TensorFlow would take minutes.
    search = [folder for folder in search if not any(folder.glob("*.dist-info"))]
    beside = [path.parent for path in named]
    beside += [path.resolve().parent for path in named if os.path.islink(path)]  # noqa: PTH114
    roots = list(dict.fromkeys([*beside, Path(), *search]))
    found: dict[str, Path] = {}
    waiting = sorted(named, reverse=True)
    while waiting:
        path = waiting.pop()
        if os.path.isfile(path) and (real := os.path.realpath(path)) not in found:  # noqa: PTH113
            found[real] = path
            if path.suffix == ".py":
                waiting += _candidates(path, roots)
    return set(found.values())


def _candidates(path: Path, roots: Sequence[Path]) -> Iterator[Path]:
    """Where the code that this file imports or names would be, if it is local."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError, OSError, RecursionError, MemoryError):
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                for alias in names:
                    yield from _module_files(alias.name, roots)
            case ast.ImportFrom(module=module, names=names, level=level):
                bases = [path.parent.joinpath(*[".."] * (level - 1))] if level else roots
                for alias in names:  # each may be a module itself
                    yield from _module_files(f"{module or ''}.{alias.name}".strip("."), bases)
            case ast.Constant(value=str(name)) if name.endswith(_CODE):
                yield from (path.parent / name, Path(name))


def _module_files(module: str, roots: Sequence[Path]) -> Iterator[Path]:
    parts = module.split(".")
    if parts[0] in _OURS:
        return
    for folder in roots:
        for part in parts:
            yield from (folder / f"{part}{suffix}" for suffix in _MODULE_SUFFIXES)
            folder /= part
            yield folder / "__init__.py"
