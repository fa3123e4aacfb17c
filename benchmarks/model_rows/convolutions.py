"""Convolutions of one image, in both of PyTorch's memory formats."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import torch

from model_rows import Goal, ModelRow, normal

RESNET = Goal("`conv2d` on ResNet-50's layers", 0.7)


class Layer(NamedTuple):
    channels: int
    filters: int
    taps: int
    stride: int
    side: int  # of the input
    groups: int = 1


# The stem, and from each stage the layers that take most of its time.
RESNET_50 = (
    Layer(3, 64, 7, 2, 224),
    Layer(64, 64, 3, 1, 56),
    Layer(64, 256, 1, 1, 56),
    Layer(256, 64, 1, 1, 56),
    Layer(256, 512, 1, 2, 56),
    Layer(128, 128, 3, 2, 56),
    Layer(128, 128, 3, 1, 28),
    Layer(128, 512, 1, 1, 28),
    Layer(256, 256, 3, 1, 14),
    Layer(1024, 256, 1, 1, 14),
    Layer(512, 512, 3, 1, 7),
    Layer(512, 2048, 1, 1, 7),
)
MOBILENET_V3 = (Layer(72, 72, 3, 1, 56, 72), Layer(672, 672, 5, 2, 14, 672))


def _row(model: str, layer: Layer, channels_last: bool, goal: Goal | None) -> ModelRow:
    channels, filters, taps, stride, side, groups = layer
    layout = torch.channels_last if channels_last else torch.contiguous_format
    shapes = (1, channels, side, side), (filters, channels // groups, taps, taps)
    attrs = {"stride": [stride], "padding": [taps // 2], "groups": groups}
    label = f"{model}, {channels} to {filters}, {taps}x{taps} by {stride} on {side}x{side}"
    return ModelRow(
        "conv2d",
        f"{label}, channels last" if channels_last else label,
        lambda: [normal(*shape).contiguous(memory_format=layout) for shape in shapes],
        partial(torch.conv2d, **attrs),
        goal,
        attrs,
    )


ROWS = [
    *(_row("ResNet-50", layer, last, RESNET) for last in (False, True) for layer in RESNET_50),
    *(
        _row("MobileNetV3 depthwise", layer, last, None)
        for last in (False, True)
        for layer in MOBILENET_V3
    ),
    ModelRow(
        "conv1d",
        "Whisper tiny, 80 to 384, 3 taps on 3,000",
        lambda: [normal(1, 80, 3000), normal(384, 80, 3), normal(384)],
        partial(torch.conv1d, padding=1),
        None,
        {"padding": [1]},
    ),
]
