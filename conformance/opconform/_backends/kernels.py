"""A user's Python functions, from a file or from memory, and what their exceptions mean."""

import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

from opconform._backends.base import Rejected, Unsupported
from opconform._backends.convention import parameters_of
from opconform._backends.raised import is_skip, status_of
from opconform._model.excerpts import excerpt
from opconform._model.user_code import import_file, located

UserFunction: TypeAlias = Callable[..., Any]

# The packages whose frames may stand between the harness and a kernel, as a module's hooks do.
_WRAPPERS = {"opconform", "numpy", "torch", "triton", *sys.stdlib_module_names}


@dataclass(frozen=True)
class UserFunctions:
    """`lookup` gives what goes by a name, or None. `path` is None for functions in memory."""

    lookup: Callable[[str], object]
    path: Path | None = None

    @classmethod
    def in_file(cls, file: str) -> Self:
        path = Path(file)
        if not path.is_file():
            raise FileNotFoundError("no such file")
        module = import_file(path, by_own_name=True)
        return cls(lambda name: getattr(module, name, None), path)

    @classmethod
    def in_memory(cls, functions: Mapping[str, UserFunction]) -> Self:
        for name, function in functions.items():
            if not callable(function):
                kind = type(function).__name__
                raise TypeError(f"the kernel for {name} is a {kind}, which cannot be called")
        return cls(dict(functions).get)

    def get(self, name: str) -> UserFunction | None:
        found = self.lookup(name)
        return found if callable(found) else None

    def may_be_helper(self, name: str, inputs: Sequence[str]) -> bool:
        """Whether the file's `name` is a library's, or does not start with these parameters."""
        if self.path is None or (function := self.get(name)) is None:
            return False
        package = str(getattr(function, "__module__", "numpy")).partition(".")[0]  # as a ufunc
        return package in _WRAPPERS or [*parameters_of(function)][: len(inputs)] != [*inputs]

    def missing(self, names: str) -> str:
        return f"{self.path.name + ' has' if self.path else 'there is'} no function {names}"

    def answer(self, error: BaseException, op: str, advice: str = "") -> Rejected | Unsupported:
        """What the harness is told of an exception from the function for `op`."""
        if isinstance(error, NotImplementedError | Unsupported) or is_skip(error):
            return Unsupported(excerpt(error) or f"{op} does not implement this")
        message = located(error, self.path) if self.path else _located_anywhere(error)
        return Rejected(message + advice, status_of(error))


def _located_anywhere(error: BaseException) -> str:
    """As `located`, where only the traceback tells the kernel's file. A built-in has none."""
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _WRAPPERS
    ]
    own = [f"{file}:{line}: " for file, line in places if file == places[0][0]]
    return f"{own[-1] if own else ''}{type(error).__name__}: {excerpt(error)}"
