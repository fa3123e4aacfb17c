"""What a run needs of a problem, whatever its format."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from opref.derived import PlainReference
from opref.dtypes import Array


@dataclass(frozen=True)
class Pairing:
    """What the reference must know of the candidate, which only workers load.

    Attributes:
        perturbed: The names of the reference's weights that were moved off their defaults.
    """

    perturbed: Sequence[str] = ()
    notes: Sequence[str] = ()


class LoadedProblem(Protocol):
    """It is pickled for the workers. Its methods raise `UsageError` for a fault in the files."""

    @property
    def notes(self) -> Sequence[str]:
        """How what is judged differs from what the files say."""

    def kernel(self, folder: Path) -> tuple[Callable[..., Any], Pairing]:
        """Load the candidate. It may write to the folder."""

    def operator(self, pairing: Pairing) -> PlainReference:
        """The same in every process."""

    def objection(self, inputs: Sequence[Array]) -> str | None:
        """Why the problem would never pass these inputs to its kernel, if so."""


def identifier(name: str) -> str:
    """An operator's name from a problem's, such as ``19_ReLU``."""
    return re.sub(r"\W+", "_", name, flags=re.ASCII).lstrip("0123456789_").rstrip("_") or "problem"


def size_text(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1024
    return f"{size:,.1f} TiB"
