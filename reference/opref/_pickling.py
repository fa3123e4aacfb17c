"""Pickles an operator. A declaration is full of closures, so its home is named where it has one."""

import dataclasses
import importlib
import importlib.util
import pickle
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from opref._operator import Operator
from opref._registry import get, operators


def reduced(op: Operator) -> tuple[Callable[..., Operator], tuple[Any, ...]]:
    """How pickle makes the operator again."""
    if operators().get(op.name) is op:
        return get, (op.name,)
    if home := _home(op):
        return _fetch, home
    import cloudpickle

    fields = {field.name: getattr(op, field.name) for field in dataclasses.fields(op)}
    try:
        return _rebuild, (cloudpickle.dumps(fields),)
    except (TypeError, pickle.PicklingError) as error:
        raise pickle.PicklingError(
            f"cannot pickle the operator {op.name}: {error}. Declare it at the top level of a "
            "module other than the script that is run"
        ) from None


def _home(op: Operator) -> tuple[str, str, str] | None:
    """A module that holds the operator, with the variable and the file.

    That of its function is the likeliest, but a family may have wrapped the function.
    """
    modules = sys.modules.copy()
    for name in (getattr(op.function, "__module__", ""), *modules):
        variables = dict(getattr(modules.get(name), "__dict__", {}))
        # Another process may have another main script, and running this one could do anything.
        if name not in ("__main__", "__mp_main__") and (file := variables.get("__file__")):
            for variable, value in variables.items():
                if value is op:
                    return name, variable, str(Path(file).absolute())
    return None


def _fetch(name: str, variable: str, file: str) -> Operator:
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        module = _import_file(name, Path(file))  # a plug-in, which was loaded by its path
    op = getattr(module, variable, None)
    if not isinstance(op, Operator):
        raise pickle.UnpicklingError(f"{file} does not declare the operator {variable}")
    return op


def _import_file(name: str, path: Path) -> ModuleType:
    if not path.is_file():
        raise pickle.UnpicklingError(f"a pickled operator was declared in {path}, which is missing")
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for its neighbours
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _rebuild(fields: bytes) -> Operator:
    return Operator(**pickle.loads(fields))
