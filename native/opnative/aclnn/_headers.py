"""Reads the signatures of aclnn functions from C headers."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

_NOISE = re.compile(r"/\*.*?\*/|//[^\n]*|__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)", re.DOTALL)
_PROTOTYPE = re.compile(r"aclnnStatus\s+(?:ACLNN_API\s+)?(aclnn\w+)GetWorkspaceSize\s*\(([^;{]*)\)")
_TAIL = ("uint64_t*", "aclOpExecutor**")


class AclParameter(NamedTuple):
    """A C parameter. `type` is written without spaces or `const`, as in ``aclTensor*``."""

    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}".strip()


class Prototype(NamedTuple):
    """The first phase's parameters."""

    parameters: tuple[AclParameter, ...]
    header: Path

    @property
    def types(self) -> tuple[str, ...]:
        return tuple(parameter.type for parameter in self.parameters)

    @property
    def is_regular(self) -> bool:
        """Whether it ends in the workspace's size and the executor, whatever their names."""
        return self.types[-2:] == _TAIL


def read_headers(folders: Iterable[Path]) -> dict[str, list[Prototype]]:
    """Every prototype of each function, such as aclnnAdd. File names say nothing about them."""
    found: dict[str, list[Prototype]] = {}
    for header in (path for folder in folders for path in sorted(folder.glob("*.h"))):
        try:
            text = header.read_text("utf-8", "replace")
        except OSError:  # installations are full of links, and some dangle
            continue
        for name, listed in _PROTOTYPE.findall(_NOISE.sub(" ", text.replace("\\\n", ""))):
            parameters = tuple(map(_parameter, listed.split(",")))
            found.setdefault(name, []).append(Prototype(parameters, header))
    return found


def _parameter(text: str) -> AclParameter:
    words = [word for word in re.findall(r"\w+|\S", text) if word not in ("const", "struct")]
    name = words.pop() if len(words) > 1 and words[-1].isidentifier() else ""
    return AclParameter("".join("int32_t" if word == "int" else word for word in words), name)
