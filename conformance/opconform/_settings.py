"""The options that decide a verdict, which every worker receives."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    backend: str = "cpu"
    seed: int = 0
    compare: str = "bound"
    timeout: float = 60.0
