"""Rows with the shapes of real models. Each module here has a list of them, named ROWS."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from published import MODEL_SIZE


class Goal(NamedTuple):
    group: str  # the rows that are judged together
    speedup: float
    share_of_copy: float | None = None


@dataclass(frozen=True)
class ModelRow:
    """One call of a bundled kernel, beside a PyTorch function or an eager composition.

    `inputs` draws the kernel's inputs in their order; absent ones at the end may be left out.
    `peer` takes the same tensors, and returns the first outputs or all. The kernel's outputs
    get the layouts of the peer's.
    """

    op: str
    label: str
    inputs: Callable[[], Sequence[torch.Tensor | None]]
    peer: Callable[..., Any]
    goal: Goal | None
    attrs: Mapping[str, Any] = field(default_factory=dict)
    dtype: str = "float32"  # of the main input

    @property
    def key(self) -> tuple[str, str, str, int]:
        return self.op, self.label, self.dtype, MODEL_SIZE


def normal(*shape: int, dtype: str = "float32") -> torch.Tensor:
    return torch.randn(shape).to(getattr(torch, dtype))


@functools.cache
def model_rows() -> tuple[ModelRow, ...]:
    names = [f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__)]
    return tuple(row for name in names for row in importlib.import_module(name).ROWS)
