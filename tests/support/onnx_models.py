"""Models with random weights, exported and quantised. `small` ones keep each kind of node."""

import contextlib
import io
import logging
import warnings

import torch
from torch import nn
from torch.nn import functional as F


def conv(given, made, size=1, stride=1, groups=1, activation=nn.ReLU):
    convolution = nn.Conv2d(given, made, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(made), activation())


class Residual(nn.Module):
    def __init__(self, body, shortcut, after=nn.Identity):
        super().__init__()
        self.body, self.shortcut, self.after = body, shortcut, after()

    def forward(self, x):
        return self.after(self.body(x) + self.shortcut(x))


def classifier(*layers):
    return nn.AdaptiveAvgPool2d(1), nn.Flatten(), *layers


def resnet50(small):
    width, depths = (8, (2, 1)) if small else (64, (3, 4, 6, 3))
    layers, channels = [conv(3, width, 7, 2), nn.MaxPool2d(3, 2, 1)], width
    for stage, depth in enumerate(depths):
        inner = width << stage
        for block in range(depth):
            stride = 2 if stage and not block else 1
            last = conv(inner, 4 * inner, activation=nn.Identity)
            body = nn.Sequential(conv(channels, inner), conv(inner, inner, 3, stride), last)
            projection = conv(channels, 4 * inner, 1, stride, activation=nn.Identity)
            layers.append(Residual(body, nn.Identity() if block else projection, nn.ReLU))
            channels = 4 * inner
    return nn.Sequential(*layers, *classifier(nn.Linear(channels, 1000))), images(small)


class SqueezeExcite(nn.Module):
    def __init__(self, channels):
        super().__init__()
        inner = -(-channels // 32) * 8
        squeeze, excite = nn.Conv2d(channels, inner, 1), nn.Conv2d(inner, channels, 1)
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), squeeze, nn.ReLU(), excite, nn.Hardsigmoid()
        )

    def forward(self, x):
        return x * self.gate(x)


# MobileNetV3-Large: kernel, expanded and output channels, squeeze-excite, hard swish, stride.
BLOCKS = (
    (3, 16, 16, 0, 0, 1), (3, 64, 24, 0, 0, 2), (3, 72, 24, 0, 0, 1), (5, 72, 40, 1, 0, 2),
    (5, 120, 40, 1, 0, 1), (5, 120, 40, 1, 0, 1), (3, 240, 80, 0, 1, 2), (3, 200, 80, 0, 1, 1),
    (3, 184, 80, 0, 1, 1), (3, 184, 80, 0, 1, 1), (3, 480, 112, 1, 1, 1), (3, 672, 112, 1, 1, 1),
    (5, 672, 160, 1, 1, 2), (5, 960, 160, 1, 1, 1), (5, 960, 160, 1, 1, 1),
)  # fmt: skip


def mobilenet_v3(small):
    layers, channels = [conv(3, 16, 3, 2, activation=nn.Hardswish)], 16
    for size, inner, made, gated, swish, stride in BLOCKS[:4:3] if small else BLOCKS:
        activation = nn.Hardswish if swish else nn.ReLU
        body = nn.Sequential(
            *([conv(channels, inner, activation=activation)] if inner != channels else []),
            conv(inner, inner, size, stride, inner, activation),
            *([SqueezeExcite(inner)] if gated else []),
            conv(inner, made, activation=nn.Identity),
        )
        layers.append(Residual(body, nn.Identity()) if (channels, 1) == (made, stride) else body)
        channels = made
    head = nn.Linear(6 * channels, 1280), nn.Hardswish(), nn.Dropout(), nn.Linear(1280, 1000)
    layers.append(conv(channels, 6 * channels, activation=nn.Hardswish))
    return nn.Sequential(*layers, *classifier(*head)), images(small)


def images(small):
    return torch.randn(1, 3, *[32 if small else 224] * 2)


class DecoderLayer(nn.Module):
    """RMS norms, rotary positions, grouped causal attention and SwiGLU, after an embedding."""

    def __init__(self, width, heads, groups, inner):
        super().__init__()
        self.size, self.repeats = width // heads, heads // groups
        self.embedding = nn.Embedding(1000, width)
        self.norms = nn.ModuleList(nn.RMSNorm(width, 1e-5) for _ in range(2))
        widths = (width, groups * self.size, groups * self.size, width, inner, inner)
        self.q, self.k, self.v, self.o, self.gate, self.up = (
            nn.Linear(width, made, bias=False) for made in widths
        )
        self.down = nn.Linear(inner, width, bias=False)
        self.register_buffer("rates", 500_000 ** -torch.arange(0, 1, 2 / self.size))

    def forward(self, tokens):
        batch, length = tokens.shape
        angles = torch.arange(length).float()[:, None] * self.rates
        angles = torch.cat([angles, angles], -1)

        def rotated(x):
            first, second = x[..., : self.size // 2], x[..., self.size // 2 :]
            return x * angles.cos() + torch.cat([-second, first], -1) * angles.sin()

        def repeated(x):
            x = x[:, :, None].expand(-1, -1, self.repeats, -1, -1)
            return x.reshape(batch, -1, length, self.size)

        x = self.embedding(tokens)
        h = self.normed(0, x)
        q, k, v = (
            f(h).view(batch, length, -1, self.size).transpose(1, 2)
            for f in (self.q, self.k, self.v)
        )
        o = F.scaled_dot_product_attention(
            rotated(q), repeated(rotated(k)), repeated(v), is_causal=True
        )
        x = x + self.o(o.transpose(1, 2).reshape(batch, length, -1))
        h = self.normed(1, x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))

    def normed(self, which, x):
        """The first by its formula, as Transformers writes it. The old exporter knows no other."""
        norm = self.norms[which]
        if which and not torch.jit.is_tracing():
            return norm(x)
        return norm.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + norm.eps))


def llama_layer(small):
    """In full, it has the sizes of Llama 3.2 1B."""
    layer = DecoderLayer(64, 4, 2, 96) if small else DecoderLayer(2048, 32, 8, 8192)
    return layer, torch.randint(1000, (2, 16))


@contextlib.contextmanager
def quietly():
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


def export(make, path, *, dynamo, small, opset=None):
    """A language model's batch and length stay open. Returns the example input."""
    torch.manual_seed(0)
    model, x = make(small)
    for norm in (each for each in model.modules() if isinstance(each, nn.BatchNorm2d)):
        nn.init.uniform_(norm.weight, 1, 3)  # or the activations die away, and the biases are equal
        nn.init.normal_(norm.bias, std=0.1)
    axes = {} if x.is_floating_point() else {0: "batch", 1: "length"}
    open_axes = {"dynamic_shapes": [axes]} if dynamo else {"dynamic_axes": {"x": axes}}
    with quietly():
        options = {"input_names": ["x"], "dynamo": dynamo, "opset_version": opset}
        torch.onnx.export(model.eval(), (x,), path, **options, **(open_axes if axes else {}))
    return x


def quantise(source, path, form, x):
    """`form` is "QDQ", "QOperator" or "dynamic"."""
    from onnxruntime import quantization as q

    class Once(q.CalibrationDataReader):
        def __init__(self):
            self.feeds = iter([{"x": x.numpy()}])

        def get_next(self):
            return next(self.feeds, None)

    # Weights of 7 bits, since without VNNI a sum of two products saturates in 16.
    options = {"per_channel": form != "dynamic", "reduce_range": True}
    with quietly():
        if form == "dynamic":
            q.quantize_dynamic(source, path, weight_type=q.QuantType.QUInt8, **options)
        else:
            codes = q.QuantType.QInt8 if form == "QDQ" else q.QuantType.QUInt8
            q.quantize_static(
                source, path, Once(), q.QuantFormat[form], activation_type=codes, **options
            )
