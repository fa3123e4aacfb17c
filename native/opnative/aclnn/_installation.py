"""Finds the libraries, headers and custom operator packages of an installed CANN."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from opnative.abi._errors import LoadError
from opnative.abi._library import installed_path, open_shared
from opnative.aclnn._headers import AclParameter, Prototype, read_headers


class Unavailable(LookupError):
    """The installation lacks a function, or has it in a form that must not be called."""


@dataclass(frozen=True)
class AclFunction:
    """An aclnn function. `parameters` are its first phase's, up to the workspace's size."""

    name: str
    parameters: tuple[AclParameter, ...]
    header: Path
    library: ctypes.CDLL

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"


@dataclass
class Package:
    """Libraries with their own headers. Another package may give a name another signature."""

    root: Path
    libraries: Sequence[Path]
    includes: Sequence[Path]
    _loaded: dict[Path, ctypes.CDLL | LoadError] = field(default_factory=dict)

    @cached_property
    def prototypes(self) -> Mapping[str, Sequence[Prototype]]:
        return read_headers(self.includes)

    def find(self, name: str) -> AclFunction | None:
        library = self._owner(name)
        if library is None:
            return None
        if name not in self.prototypes:
            raise Unavailable(f"{self.root} exports {name}, but none of its headers declares it")
        first, *others = self.prototypes[name]
        for other in others:
            if other.types != first.types:
                raise Unavailable(f"{first.header} and {other.header} disagree on {name}")
        if not first.is_regular:
            raise Unavailable(f"in {first.header}, {name} does not end in the usual two parameters")
        return AclFunction(name, first.parameters[:-2], first.header, library)

    def _owner(self, name: str) -> ctypes.CDLL | None:
        # Loaded one by one, since some are large and need things that a run never uses.
        for path in self.libraries:
            if path not in self._loaded:
                try:
                    self._loaded[path] = load(path)
                except LoadError as error:
                    self._loaded[path] = error
            library = self._loaded[path]
            symbols = (name, f"{name}GetWorkspaceSize")
            if isinstance(library, ctypes.CDLL) and all(_defines(library, s) for s in symbols):
                return library
        for failure in self._loaded.values():
            if isinstance(failure, LoadError) and name in self.prototypes:
                raise LoadError(str(failure))
        return None


@dataclass(frozen=True)
class Installation:
    """An installed CANN. Functions are sought in each of `custom` in turn, then in `built_in`."""

    home: Path
    runtime: Path
    base: Path
    built_in: Package
    custom: Sequence[Package] = ()

    @classmethod
    def at(cls, home: Path, custom: Sequence[Package] = ()) -> Self:
        if not home.is_dir():
            raise LoadError(f"no CANN installation: {home} is not a folder")
        roots = (home, home / f"{platform.machine()}-linux")
        folders = [root / "lib64" for root in roots]
        # In the order of their dependencies: libopapi_nn.so needs libopapi_math.so.
        split = {path.name: path for lib in folders[::-1] for path in lib.glob("libopapi_*.so")}
        ranked = sorted(split, key=lambda name: ("_math" not in name, "_nn" not in name, name))
        runtime = _first(folders, "libascendcl.so", "libacl_rt.so")
        base = _first(folders, "libnnopbase.so")
        # The all-in-one library must not be mixed with the split ones.
        libraries = [split[name] for name in ranked] or [
            _first(folders, "libopapi.so", "libopapi_math.so")
        ]
        includes = [root / "include/aclnnop" / part for root in roots for part in ("", "level2")]
        return cls(home, runtime, base, Package(home, libraries, includes), custom)

    @classmethod
    def from_environment(cls, variables: Mapping[str, str] = os.environ) -> Self:
        opp = variables.get("ASCEND_OPP_PATH")
        named = variables.get("ASCEND_HOME_PATH") or variables.get("ASCEND_TOOLKIT_HOME")
        if not (named or opp):
            raise LoadError(
                "no CANN installation: ASCEND_HOME_PATH is not set (source CANN's set_env.sh; "
                "the backend aclnn-cpu needs no NPU)"
            )
        home = Path(named) if named else Path(opp or "").parent
        listed = variables.get("ASCEND_CUSTOM_OPP_PATH", "").split(":")
        roots = [*map(Path, filter(None, listed)), *_vendors(Path(opp or home / "opp", "vendors"))]
        return cls.at(home, list(_custom_packages(roots)))

    def find(self, name: str) -> AclFunction:
        for package in (*self.custom, self.built_in):
            if function := package.find(name):
                return function
        raise Unavailable(f"the installation has no {name}")


def stand_in_home() -> Path:
    """The bundled installation that runs on the CPU."""
    return installed_path("aclnn_cpu")


def load(path: Path) -> ctypes.CDLL:
    """Loads one of an installation's libraries, or raises `LoadError`."""
    try:
        return open_shared(path)
    except LoadError as error:
        if "cannot open shared" in str(error):
            raise LoadError(f"{error} (has CANN's set_env.sh been sourced?)") from None
        raise


def _first(folders: Sequence[Path], *names: str) -> Path:
    for path in (folder / name for name in names for folder in folders):
        if path.is_file():
            return path
    raise LoadError(f"no {' or '.join(names)} in {' or '.join(map(str, folders))}")


def _vendors(folder: Path) -> list[Path]:
    config = folder / "config.ini"
    text = config.read_text("utf-8-sig", "replace") if config.is_file() else ""
    line = re.search(r"^\s*load_priority\s*=(.*)", text, re.MULTILINE)
    return [folder / name.strip() for name in (line[1] if line else "").split(",") if name.strip()]


def _custom_packages(roots: Sequence[Path]) -> Iterator[Package]:
    for root in dict.fromkeys(roots):
        library, include = root / "op_api/lib/libcust_opapi.so", root / "op_api/include"
        if library.is_file():  # a package for graph mode alone has none
            yield Package(root, [library], [include, include / "aclnnop"])


def _defines(library: ctypes.CDLL, symbol: str) -> bool:
    """Whether the library itself has the symbol, which dlsym also seeks in its dependencies."""
    if not hasattr(library, symbol):
        return False
    info = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the file's name
    ctypes.CDLL(None).dladdr(getattr(library, symbol), info)
    return Path(os.fsdecode(info[0] or b"")).samefile(library._name)
