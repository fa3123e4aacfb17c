"""Pickles a subject for a fresh worker."""

import dataclasses
import functools
import io
import marshal
import pickle
import site
import sys
import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

import opref
from opconform._verify import triton_kernels
from opconform._verify.subject import Subject
from opref import Operator

_OURS = frozenset({"opconform", "opnative", "opref"})


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        if type(value) is CodeType:  # cloudpickle drops the file's name, which Triton needs
            return marshal.loads, (marshal.dumps(value),)
        return triton_kernels.reduction(value) or super().reducer_override(value)


class _OperatorsByValue(_Pickler):
    """An operator's own way of pickling names its module, which the worker would import."""

    def reducer_override(self, value: object) -> Any:
        if type(value) is not Operator or opref.operators().get(value.name) is value:
            return super().reducer_override(value)
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return functools.partial(Operator, **fields), ()


def by_value(subject: Subject) -> bytes | None:
    """With the user's own modules as they are now, or None if they cannot be pickled.

    Importing them again would run their code twice, and judge what the files hold by then rather
    than the function that was given.
    """
    file = io.BytesIO()
    before = cloudpickle.list_registry_pickle_by_value()
    added = [module for module in _own_modules() if module.__name__ not in before]
    try:
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        _OperatorsByValue(file, pickle.HIGHEST_PROTOCOL).dump(subject)
    except Exception:  # an object's own code may raise anything
        return None
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


def by_name(subject: Subject) -> bytes | None:
    """Naming all that can be imported, or None if the rest cannot be pickled."""
    file = io.BytesIO()
    try:
        _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(subject)
    except Exception:
        return None
    return file.getvalue()


def _own_modules() -> list[ModuleType]:
    """Those that are not installed, and not part of a package with compiled modules."""
    folders = {*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")}
    installed = tuple(f"{Path(folder)}/" for folder in folders)
    modules = {
        name: module
        for name, module in sys.modules.copy().items()
        if type(module) is ModuleType and vars(module).get("__name__") == name
    }
    files = {name: str(vars(module).get("__file__") or "") for name, module in modules.items()}
    compiled = {_package(name) for name in files if files[name].endswith(tuple(EXTENSION_SUFFIXES))}
    return [
        modules[name]
        for name, file in files.items()
        if file.endswith(".py")
        and not file.startswith(installed)
        and "/site-packages/" not in file  # as of another environment, which a .pth file names
        and _package(name) not in _OURS | compiled
    ]


def _package(module: str) -> str:
    return module.partition(".")[0]
