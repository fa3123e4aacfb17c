"""Imports a user's Python file by its path."""

import hashlib
import importlib.util
import sys
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType


class UserCodeError(Exception):
    """A user's file could not be imported, or one of its functions raised."""


def import_file(path: Path) -> ModuleType:
    """Many plug-ins are called golden.py, so the module is named after the whole path."""
    path = path.resolve()
    name = f"opconform_user_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name in sys.modules:
        return sys.modules[name]
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for its neighbours; last, so that it hides nothing
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise UserCodeError(located(error, path)) from None
    return module


def located(error: BaseException, path: Path) -> str:
    """The exception in one line, with the last line of `path` that it passed through."""
    if isinstance(error, SyntaxError) and error.lineno:
        return f"{error.filename}:{error.lineno}:{error.offset}: {error.msg}"
    lines = [
        f":{frame.lineno}"
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename) == path.resolve()
    ]
    return f"{path}{lines[-1] if lines else ''}: {type(error).__name__}: {error}"
