"""Finds a library and its bindings file, and the functions that the library itself defines."""

import contextlib
import ctypes
import os
import re
from pathlib import Path

from opconform._backends.cfunc.prototypes import BindingsFile, read_bindings
from opconform._model.errors import UsageError

SUFFIX = ".cfunc"

_LIBRARY_SUFFIX = re.compile(r"(\.so(\.\d+)*|\.dylib)$")
_RTLD_DI_LINKMAP = 2
_system = ctypes.CDLL(None)


def locate(argument: str) -> tuple[str, Path, BindingsFile]:
    """What to load, where its bindings belong, and what they say. `argument` names either file."""
    if not argument.endswith(SUFFIX):
        path = Path(_LIBRARY_SUFFIX.sub("", argument) + SUFFIX)
        return argument, path, read_bindings(path) if path.exists() else BindingsFile()
    path = Path(argument)
    bindings = read_bindings(path)
    if bindings.library is None:
        if not (beside := path.with_suffix(".so")).exists():
            raise UsageError(f"{path}: there is no {beside}, so add the line: library FILE.so")
        return str(beside), path, bindings
    name = bindings.library.text
    beside = path.parent / name
    return str(beside) if "/" in name or beside.exists() else name, path, bindings


def files_of(argument: str) -> list[Path]:
    """The two files, for a digest. Loading the backend reports what is wrong with them."""
    with contextlib.suppress(UsageError):
        library, path, _ = locate(argument)
        return [Path(library), path]
    return []


class _DlInfo(ctypes.Structure):
    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("symbol", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
    )


class _LinkMap(ctypes.Structure):
    _fields_ = (("base", ctypes.c_void_p), ("file", ctypes.c_char_p), ("dynamic", ctypes.c_void_p))


class PlainLibrary:
    """A name without a folder is that of a file here, or else of one of the system's libraries."""

    def __init__(self, name: str) -> None:
        path = Path(name)
        self.name = path.name
        if "/" in name and not path.exists():
            raise FileNotFoundError(f"{name}: no such file")
        self._library = ctypes.CDLL(str(path.absolute()) if path.exists() else name)
        self._base = None
        if hasattr(_system, "dlinfo"):
            link = ctypes.POINTER(_LinkMap)()
            handle = ctypes.c_void_p(self._library._handle)
            if not _system.dlinfo(handle, _RTLD_DI_LINKMAP, ctypes.byref(link)):
                self._base = _info(link.contents.dynamic).base

    def address(self, symbol: str) -> int | None:
        try:
            return ctypes.cast(self._library[symbol], ctypes.c_void_p).value
        except AttributeError:
            return None

    def borrowed_from(self, address: int) -> str | None:
        """A look-up also finds what a library links against, such as libm's own `expf`."""
        info = _info(address)
        if self._base is None or info.base in (None, self._base):
            return None
        return Path(os.fsdecode(info.file)).name

    def has(self, symbol: str) -> bool:
        address = self.address(symbol)
        return address is not None and not self.borrowed_from(address)


def _info(address: int) -> _DlInfo:
    info = _DlInfo()
    _system.dladdr(ctypes.c_void_p(address), ctypes.byref(info))
    return info
