"""The options that decide a verdict, which every worker receives."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self

from opconform._model.severity import STRICT

JUDGES = ("auto", "contract", "golden")
GOLDEN_BACKEND = "golden"


class GoldenRole(Enum):
    """What a golden plug-in does for a row that a contract covers too."""

    AS_RELEASED = auto()  # it judges the rows that it judged in release 0.1.0
    UNUSED = auto()
    JUDGE = auto()
    TESTED = auto()  # it is the backend, and the contract judges it


def backend_parts(spec: str) -> tuple[str, str, str]:
    """The name, the argument that may be a path, and what follows a Python file, as its device."""
    name, _, argument = spec.partition(":")
    stem, suffix, rest = argument.rpartition(".py:")
    return (name, f"{stem}.py", rest) if suffix and "/" not in rest else (name, argument, "")


@dataclass(frozen=True)
class Settings:
    backend: str = "cpu"
    seed: int = 0
    compare: str = "bound"
    timeout: float = 60.0
    plugin: tuple[str, ...] = ()
    expect: str | None = None
    soc: str | None = None
    require_supported: bool = False
    level: str = STRICT
    derive_bounds: bool = False
    time: bool = False
    baseline: str | None = None
    dim: tuple[str, ...] = ()
    judge: str = "auto"

    @property
    def golden_role(self) -> GoldenRole:
        if self.backend == GOLDEN_BACKEND:
            return GoldenRole.TESTED
        roles = {"contract": GoldenRole.UNUSED, "golden": GoldenRole.JUDGE}
        return roles.get(self.judge, GoldenRole.AS_RELEASED)

    @property
    def files(self) -> list[str]:
        """The paths that these settings may name."""
        backends = (backend_parts(spec)[1] for spec in (self.backend, self.baseline or ""))
        return [*backends, *self.plugin, self.expect or ""]

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """From parsed options or the first line of a results file, which both hold more."""
        known = {name: values[name] for name in vars(cls()) if values.get(name) is not None}
        known |= {name: tuple(value) for name, value in known.items() if isinstance(value, list)}
        return cls(**known)
