"""Attention, beside `scaled_dot_product_attention`, which runs PyTorch's CPU flash kernel."""

from __future__ import annotations

from functools import partial

from torch.nn.functional import scaled_dot_product_attention

from model_rows import Goal, ModelRow, normal

FLASH = Goal("`attention`, float32", 1.2)


def _row(
    label: str,
    heads: tuple[int, int],
    lengths: tuple[int, int],
    width: int,
    dtype: str,
    causal: bool = False,
) -> ModelRow:
    """`heads` and `lengths` are those of the queries, and then of the keys."""
    q, k = ((1, count, length, width) for count, length in zip(heads, lengths, strict=True))
    return ModelRow(
        "attention",
        label,
        lambda: [normal(*shape, dtype=dtype) for shape in (q, k, k)],
        partial(scaled_dot_product_attention, is_causal=causal, enable_gqa=q[1] != k[1]),
        FLASH if dtype == "float32" else None,
        {"causal": "top-left" if causal else "none"},
        dtype,
    )


ROWS = [
    row
    for dtype in ("bfloat16", "float32")
    for row in (
        _row("8 heads of 1,024 x 64", (8, 8), (1024, 1024), 64, dtype),
        _row("8 heads of 1,024 x 64, causal", (8, 8), (1024, 1024), 64, dtype, causal=True),
        _row("Llama 3 8B, decode over 4,096 keys", (32, 8), (1, 4096), 128, dtype),
        _row("8 heads of 64, decode over 4,096 keys", (8, 8), (1, 4096), 64, dtype),
    )
]
