"""Pools, in both of PyTorch's memory formats."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from model_rows import Goal, ModelRow, normal

GOAL = Goal("Pooling", 1)
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def _rows(
    op: str, model: str, shape: tuple[int, ...], dtype: str = "float32", **attrs: list[int]
) -> Iterator[ModelRow]:
    given: dict[str, Any] = {name: v[0] if len(v) == 1 else v for name, v in attrs.items()}
    peer, label = partial(getattr(F, op), **given), f"{model}, {'x'.join(map(str, shape))}"

    def planes() -> list[torch.Tensor]:
        return [normal(*shape, dtype=dtype)]

    def pixels() -> list[torch.Tensor]:
        return [planes()[0].contiguous(memory_format=CHANNELS_LAST[len(shape)])]

    yield ModelRow(op, label, planes, peer, GOAL, attrs, dtype)
    if len(shape) in CHANNELS_LAST:
        yield ModelRow(op, f"{label}, channels last", pixels, peer, GOAL, attrs, dtype)


_STEM = {"kernel_size": [3], "stride": [2], "padding": [1]}
_SAME = {"kernel_size": [3], "stride": [1], "padding": [1]}
ROWS = [
    *_rows("max_pool1d", "SincNet", (8, 80, 2950), kernel_size=[3]),
    *_rows("max_pool2d", "ResNet-50", (1, 64, 112, 112), "float32", **_STEM),
    *_rows("max_pool2d", "ResNet-50", (1, 64, 112, 112), "bfloat16", **_STEM),
    *_rows("max_pool2d", "YOLOv8", (1, 256, 20, 20), kernel_size=[5], stride=[1], padding=[2]),
    *_rows("max_pool2d", "VGG-16", (1, 512, 14, 14), kernel_size=[2]),
    *_rows("max_pool3d", "C3D", (1, 256, 8, 28, 28), kernel_size=[2]),
    *_rows("avg_pool1d", "Qwen2-Audio", (1, 1280, 1500), kernel_size=[2]),
    *_rows("avg_pool2d", "Inception v3", (1, 288, 35, 35), "float32", **_SAME),
    *_rows("avg_pool2d", "DenseNet-121", (1, 128, 56, 56), kernel_size=[2]),
    *_rows("avg_pool2d", "DenseNet-121", (1, 512, 14, 14), kernel_size=[2]),
    *_rows("avg_pool3d", "I3D", (1, 1024, 8, 7, 7), kernel_size=[2, 7, 7], stride=[1]),
    *_rows("adaptive_avg_pool1d", "Swin-T", (8, 768, 49), output_size=[1]),
    *_rows("adaptive_avg_pool2d", "PSPNet", (1, 2048, 33, 33), output_size=[6]),
    *_rows("adaptive_avg_pool2d", "MobileNetV3", (1, 120, 28, 28), output_size=[1]),
    *_rows("adaptive_avg_pool2d", "ResNet-50", (1, 2048, 7, 7), output_size=[1]),
    *_rows("adaptive_avg_pool3d", "R3D-18", (1, 512, 2, 7, 7), output_size=[1]),
]
