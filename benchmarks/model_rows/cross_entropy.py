"""The mean loss of a batch, over a vocabulary, a thousand classes, or a few for each pixel."""

from __future__ import annotations

from functools import partial

import torch
import torch.nn.functional as F

from model_rows import Goal, ModelRow, normal

GOAL = Goal("`cross_entropy`", 1)


def _row(
    model: str, shape: tuple[int, ...], dtype: str = "float32", last: bool = False, **attrs: float
) -> ModelRow:
    def inputs() -> list[torch.Tensor]:
        layout = torch.channels_last if last else torch.contiguous_format
        logits = normal(*shape, dtype=dtype).contiguous(memory_format=layout)
        return [logits, torch.randint(shape[1], shape[:1] + shape[2:])]

    label = f"{model}, {'x'.join(map(str, shape))}{', channels last' * last}"
    peer = partial(F.cross_entropy, **attrs)
    return ModelRow("cross_entropy", label, inputs, peer, GOAL, attrs, dtype)


ROWS = [
    _row("Llama 3", (64, 128256)),
    _row("Llama 3", (64, 128256), "bfloat16"),
    _row("GPT-2", (128, 50257)),
    _row("DeepLabV3", (1, 21, 260, 260)),
    _row("DeepLabV3", (1, 21, 260, 260), last=True),
    _row("ImageNet with smoothing", (256, 1000), label_smoothing=0.1),
    _row("ImageNet", (256, 1000)),
]
