"""Imports a user's Python file by its path."""

import hashlib
import importlib.util
import os
import sys
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from opconform._model.excerpts import excerpt


class UserCodeError(Exception):
    """A user's file could not be imported, or one of its functions raised."""


def import_file(path: Path, *, by_own_name: bool = False) -> ModuleType:
    """Import a file as a module.

    Many plug-ins are called golden.py, so the module is named after the whole path.

    With `by_own_name` it takes the file's name if that is free, so that a process which it spawns
    can import its functions.
    """
    path = path.resolve()
    key = f"opconform_user_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if key in sys.modules:
        return sys.modules[key]
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for its neighbours; last, so that it hides nothing
    name = path.stem if by_own_name and _imports_as_stem(path) else key
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[key] = sys.modules[name] = importlib.util.module_from_spec(spec)
    pid, writes_none = os.getpid(), sys.dont_write_bytecode
    # Cached bytecode passes for current after an edit of the same size within the same second,
    # and the kernel of before would be judged. So this file uses none, and its imports leave none.
    sys.dont_write_bytecode = True
    try:
        exec(loader.source_to_code(path.read_bytes(), str(path)), vars(module))
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        for alias in (key, name):
            sys.modules.pop(alias, None)
        raise UserCodeError(located(error, path)) from None
    finally:
        sys.dont_write_bytecode = writes_none
        if os.getpid() != pid:  # the file forked, and this copy must not carry on with the run
            os._exit(0)
    return module


def _imports_as_stem(path: Path) -> bool:
    if not path.stem.isidentifier() or path.stem in sys.modules:
        return False
    found = importlib.util.find_spec(path.stem)
    return bool(found and found.origin and Path(found.origin).resolve() == path)


def located(error: BaseException, path: Path) -> str:
    """The exception in one line, with the last line of `path` that it passed through."""
    if isinstance(error, SyntaxError) and error.lineno:
        return f"{error.filename}:{error.lineno}:{error.offset}: {excerpt(error.msg)}"
    lines = [
        f":{frame.lineno}"
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename) == path.resolve()
    ]
    return f"{path}{lines[-1] if lines else ''}: {type(error).__name__}: {excerpt(error)}"
