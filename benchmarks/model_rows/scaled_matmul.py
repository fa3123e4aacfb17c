"""Products of int8 matrices with a scale for each token and channel, beside `torch._int_mm`."""

from __future__ import annotations

import torch

from model_rows import Goal, ModelRow

INT8 = Goal("`scaled_matmul`, int8", 0.7)


def _eager(
    a: torch.Tensor, b: torch.Tensor, scale_a: torch.Tensor, scale_b: torch.Tensor
) -> torch.Tensor:
    return torch._int_mm(a, b).float().mul_(scale_a).mul_(scale_b)


def _row(label: str, m: int, k: int, n: int, transposed: bool = True) -> ModelRow:
    """A linear layer keeps its weights transposed."""

    def codes(*shape: int) -> torch.Tensor:
        # Of 7 bits: held to AVX2, PyTorch saturates the sum of two larger products.
        return torch.randint(-64, 64, shape, dtype=torch.int8)

    def inputs() -> list[torch.Tensor]:
        b = codes(n, k).T if transposed else codes(k, n)
        return [codes(m, k), b, torch.rand(m, 1), torch.rand(1, n)]

    return ModelRow("scaled_matmul", label, inputs, _eager, INT8, dtype="int8")


ROWS = [
    _row("1024^3, row-major", 1024, 1024, 1024, transposed=False),
    _row("Llama 3 8B projection, 256 tokens", 256, 4096, 4096),
    _row("Llama 3 8B projection, 16 tokens", 16, 4096, 4096),
    _row("Llama 3 8B projection, 1 token", 1, 4096, 4096),
    _row("BERT base feed-forward, 128 tokens", 128, 768, 3072),
]
