"""The options that decide a verdict, which every worker receives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self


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

    @property
    def files(self) -> list[str]:
        """The paths that these settings may name."""
        return [self.backend.partition(":")[2], *self.plugin, self.expect or ""]

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """From parsed options or the first line of a results file, which both hold more."""
        known = {name: values[name] for name in vars(cls()) if values.get(name) is not None}
        known |= {name: tuple(value) for name, value in known.items() if isinstance(value, list)}
        return cls(**known)
