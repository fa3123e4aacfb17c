"""What bench.py times: one row for each operator and layout, with PyTorch's way of doing it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
# Makes one input, given the case's element count and dtype.
Maker = Callable[[int, DTypeLike], Array]
aten = torch.ops.aten


@dataclass(frozen=True)
class Case:
    op: str
    inputs: Sequence[Maker]
    # Receives the same memory as tensors: the inputs, then the outputs that are not in place.
    peer: Callable[..., object]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    label: str = ""
    # The input that each output overwrites. Empty means that the outputs are separate.
    in_place: Sequence[int] = ()
    # The least speed-up wanted in float32 and in 16 bits.
    goals: tuple[float, float] | None = None


_rng = np.random.default_rng(0)


def dense(count: int, dtype: DTypeLike) -> Array:
    """A matrix, as square as the count allows, of normal values."""
    rows = 2 ** (int(math.log2(count)) // 2)
    # Drawing every value would take longer than timing the kernels.
    values = _rng.standard_normal(min(count, 100_003), np.float32).astype(dtype)
    return np.resize(values, (rows, count // rows))


def transposed(count: int, dtype: DTypeLike) -> Array:
    matrix = dense(count, dtype)
    return matrix.reshape(matrix.shape[::-1]).T


def positive(count: int, dtype: DTypeLike) -> Array:
    return np.abs(dense(count, dtype))


def part(maker: Maker, parts: int) -> Maker:
    return lambda count, dtype: maker(count // parts, dtype)


def one(count: int, dtype: DTypeLike) -> Array:
    return np.ones(1, np.float32)


def hardtanh_grad(x: torch.Tensor, grad: torch.Tensor, y: torch.Tensor) -> object:
    return aten.hardtanh_backward.grad_input(grad, x, -1.0, 1.0, grad_input=y)


def fused_adamw(*tensors: torch.Tensor) -> None:
    """Takes weight, grad, mean and var for each weight, then one tensor that serves as the step."""
    weights, grads, means, variances = (list(tensors[i:-1:4]) for i in range(4))
    steps = [tensors[-1]] * len(weights)
    torch._fused_adamw_(
        weights, grads, means, variances, [], steps,
        lr=1e-3, beta1=0.9, beta2=0.999, weight_decay=0.01, eps=1e-8, amsgrad=False, maximize=False,
    )  # fmt: skip


ADAMW = (dense, dense, dense, positive)
MEMORY_BOUND = (0.95, 0.95)

CASES = [
    Case("hardtanh", [dense], lambda x, y: torch.clamp(x, -1, 1, out=y), goals=MEMORY_BOUND),
    Case("hardtanh_grad", [dense, dense], hardtanh_grad, goals=MEMORY_BOUND),
    Case("hardtanh_grad", [transposed, dense], hardtanh_grad, label="transposed", goals=(4, 4)),
    # PyTorch has no out= form of these. It allocates its result, which is one byte an element.
    Case("_contrib_isinf", [dense], lambda x, _: torch.isinf(x)),
    Case("_contrib_isfinite", [dense], lambda x, _: torch.isfinite(x)),
    Case("_contrib_isnan", [dense], lambda x, _: torch.isnan(x)),
    Case(
        "_adamw_update",
        [*ADAMW, one],
        fused_adamw,
        {"lr": 1e-3, "eta": 1.0, "wd": 1e-5},
        in_place=(0, 2, 3),
        goals=(0.95, 1.3),
    ),
    Case(
        "_multi_adamw_update",
        [*[part(maker, 4) for maker in ADAMW] * 4, one],
        fused_adamw,
        {"lrs": [1e-3] * 4, "etas": [1.0] * 4, "wds": [1e-5] * 4},
        label="4 weights",
        in_place=[slot for slot in range(16) if slot % 4 != 1],
        goals=(0.95, 1.3),
    ),
]
