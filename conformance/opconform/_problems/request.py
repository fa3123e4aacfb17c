"""What the user asks of a problem file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class ProblemRequest:
    """The options that decide a verdict, beside those in `Settings`.

    Attributes:
        candidate: Without one, the problem's own file holds the kernel, or its reference is it.
        constants: By name, the values that replace the problem's own.
        precisions: Keywords of `reference`.
    """

    problem: Path
    candidate: Path | None = None
    scale_down: bool = False
    constants: Mapping[str, Any] = field(default_factory=dict)
    dtypes: tuple[str, ...] = ()
    precisions: Mapping[str, Any] = field(default_factory=dict)
    device: str = "cpu"
    contiguous: bool = False
    keep_weights: bool = False

    @property
    def files(self) -> list[Path]:
        return [self.problem, self.candidate] if self.candidate else [self.problem]

    @property
    def words(self) -> list[str]:
        """The arguments of `opconform verify` that ask for the same."""
        words = [f"./{path}" if str(path).startswith("-") else str(path) for path in self.files]
        flags = {
            "--scale-down": self.scale_down,
            "--contiguous": self.contiguous,
            "--keep-weights": self.keep_weights,
        }
        words += [flag for flag, given in flags.items() if given]
        pairs = [
            *(("--set", f"{name}={value!r}") for name, value in self.constants.items()),
            *(("--dtype", dtype) for dtype in self.dtypes),
            *((f"--{name}", value) for name, value in self.precisions.items()),
            *([("--device", self.device)] if self.device != "cpu" else []),
        ]
        return [*words, *(word for pair in pairs for word in pair)]
