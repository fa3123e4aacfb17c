"""The norms of images, in both of PyTorch's memory formats."""

from __future__ import annotations

from collections.abc import Iterator

import torch
import torch.nn.functional as F

from model_rows import Goal, ModelRow, normal

GOAL = Goal("Batch, group and instance norm", 1)
LAYOUTS = {"": torch.contiguous_format, ", channels last": torch.channels_last}


def _row(op: str, model: str, shape: tuple[int, ...], layout: str, dtype: str, **attrs) -> ModelRow:
    def inputs() -> list[torch.Tensor]:
        x = normal(*shape, dtype=dtype).contiguous(memory_format=LAYOUTS[layout])
        count = 4 if op == "batch_norm" else 2
        return [x, *(normal(shape[1], dtype=dtype).abs() + 0.1 for _ in range(count))]

    def batch(x, scale, offset, mean, variance):
        return F.batch_norm(x, mean, variance, scale, offset, attrs["is_training"])

    def group(x, gamma, beta):
        return F.group_norm(x, attrs["num_groups"], gamma, beta)

    def instance(x, gamma, beta):
        return F.instance_norm(x, weight=gamma, bias=beta)

    peer = {"batch_norm": batch, "instance_norm": instance}.get(op, group)
    label = f"{model}, {'x'.join(map(str, shape))}{layout}"
    return ModelRow(op, label, inputs, peer, GOAL, attrs, dtype)


def _rows(op: str, model: str, *shapes: tuple[int, ...], **attrs) -> Iterator[ModelRow]:
    """The first shape is timed in bfloat16 too."""
    for layout in LAYOUTS:
        yield _row(op, model, shapes[0], layout, "bfloat16", **attrs)
        yield from (_row(op, model, shape, layout, "float32", **attrs) for shape in shapes)


_RESNET = (64, 112, 112), (512, 28, 28), (2048, 7, 7)
ROWS = [
    *_rows("batch_norm", "ResNet-50 training", *((8, *s) for s in _RESNET), is_training=True),
    *_rows("batch_norm", "ResNet-50 inference", *((1, *s) for s in _RESNET), is_training=False),
    *_rows("group_norm", "Stable Diffusion", (2, 320, 64, 64), (2, 1280, 8, 8), num_groups=32),
    *_rows("group_norm_v2", "Stable Diffusion's VAE", (1, 512, 64, 64), num_groups=32),
    *_rows("instance_norm", "CycleGAN", (1, 64, 256, 256), (1, 256, 64, 64)),
]
