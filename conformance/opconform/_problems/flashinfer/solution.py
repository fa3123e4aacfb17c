"""Reads a solution, and imports it from a temporary folder."""

import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import ModuleType
from typing import Any, Self

from opconform._model.errors import UsageError
from opconform._problems.flashinfer.document import JsonValue
from opconform._problems.flashinfer.scaling import with_sizes
from opconform._problems.sources import blaming, leaving_no_bytecode, parsed, read_text

_LANGUAGES = ("python", "triton")
_PACKAGE = "opconform_solution"


@dataclass(frozen=True)
class Solution:
    """`sources` are by their relative paths, of which `entry` is one.

    Attributes:
        definition: The name of the one that it says it solves.
        fills_outputs: It takes them after the inputs. None if its parameters are to tell.
    """

    file: str
    sources: Mapping[str, str]
    entry: str
    function: str = "run"
    definition: str | None = None
    fills_outputs: bool | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        if path.suffix.lower() == ".py":
            parsed(source := read_text(path), str(path))
            return cls(str(path), {"main.py": source}, "main.py")
        if path.suffix.lower() != ".json":
            raise UsageError(f"{path}: a solution is a .json file, or a .py file with run")
        top = JsonValue.read(path)
        spec = top["spec"]
        if (language := spec["language"].of(str)).lower() not in _LANGUAGES:
            raise spec["language"].fault(
                f"only Python and Triton solutions can be run, and not {language:.40}. Build it, "
                "and give a .py file whose run calls it"
            )
        sources = _sources(top["sources"])
        entry, _, function = spec["entry_point"].of(str).partition("::")
        if not (entry.endswith(".py") and function):
            raise spec["entry_point"].fault("must be like main.py::run")
        if (entry := str(PurePosixPath(entry))) not in sources:
            raise spec["entry_point"].fault(f"{entry} is not among the sources")
        style = spec.get("destination_passing_style", None)
        fills = None if style.value is None else style.of(bool)
        return cls(str(path), sources, entry, function, top.get("definition", "").of(str), fills)

    def resized(self, changes: Mapping[int, int]) -> Self:
        code = {name: text for name, text in self.sources.items() if name.endswith(".py")}
        changed = {
            name: with_sizes(text, self._shown(name), changes) for name, text in code.items()
        }
        return replace(self, sources={**self.sources, **changed})

    def load(self, folder: Path) -> Callable[..., Any]:
        """As a package, and with its folder on the path, so that either kind of import works."""
        for name, text in self.sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, "utf-8")
        package = sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
        package.__path__ = [str(folder)]
        sys.path[:0] = dict.fromkeys([str(folder), str((folder / self.entry).parent)])
        if self._is_one_file:
            sys.path.append(str(Path(self.file).resolve().parent))  # for its neighbours
        dotted = self.entry.removesuffix(".py").replace("/", ".")
        sys.modules.pop(f"{_PACKAGE}.{dotted}", None)
        try:
            with blaming(str(folder / self.entry)), leaving_no_bytecode():
                module = importlib.import_module(f"{_PACKAGE}.{dotted}")
        except UsageError as error:
            text = str(error).replace(str(folder / self.entry), self._shown(self.entry))
            raise UsageError(text) from None
        if not callable(function := getattr(module, self.function, None)):
            raise UsageError(f"{self._shown(self.entry)}: it defines no function {self.function}")
        found: Callable[..., Any] = function
        return found

    def takes_outputs(self, function: Callable[..., Any], inputs: int, outputs: int) -> bool:
        """Raises if the function can be called in no way that the solution allows."""
        styles = (False, True) if self.fills_outputs is None else (self.fills_outputs,)
        for fills in styles:
            try:
                inspect.signature(function).bind(*range(inputs + (outputs if fills else 0)))
            except TypeError:
                continue
            except ValueError:  # a built-in that does not say
                pass
            return fills
        due = {
            None: f", and perhaps then its {outputs}",
            True: f" and then its {outputs}",
            False: " and no",
        }
        raise UsageError(
            f"{self._shown(self.entry)}: {self.function}{inspect.signature(function)} must take "
            f"the definition's {inputs} inputs{due[self.fills_outputs]} outputs; "
            "see destination_passing_style"
        )

    @property
    def _is_one_file(self) -> bool:
        return self.file.lower().endswith(".py")

    def _shown(self, name: str) -> str:
        return self.file if self._is_one_file else f"{self.file}::{name}"


def _sources(entries: JsonValue) -> dict[str, str]:
    sources: dict[str, str] = {}
    for entry in entries.elements():
        text = entry["path"].of(str)
        path, on_windows = PurePosixPath(text), PureWindowsPath(text)
        if (
            on_windows.anchor
            or ".." in on_windows.parts
            or not path.parts
            or not text.isprintable()
        ):
            raise entry["path"].fault(f"{text!r:.80} must be a relative path without ..")
        for other in map(PurePosixPath, sources):
            if path.is_relative_to(other) or other.is_relative_to(path):
                raise entry["path"].fault(f"{text!r:.80} collides with the source {other}")
        content = entry["content"].of(str).removeprefix("\ufeff").replace("\r\n", "\n")
        if path.suffix == ".py":
            parsed(content, f"{entries.file}::{path}")
        sources[str(path)] = content
    return sources
