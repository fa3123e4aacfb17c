"""Convolutions, pooling and interpolation, which PyTorch itself computes in float64."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from opref._propagation.enclosure import either, given, plus
from opref._propagation.numpy_front import TracedArray
from opref._propagation.numpy_front.contractions import bilinear
from opref._propagation.numpy_front.moving import plain
from opref._propagation.numpy_front.reductions import linear, picked
from opref._propagation.rules.sums import Bilinear
from opref._propagation.torch_front.moving import on_arrays
from opref._propagation.torch_front.tensor import tensor_of
from opref._propagation.trace import current


def _convolved(contract: Bilinear, x: TracedArray, weight: TracedArray, terms: int) -> TracedArray:
    """A kernel may multiply the padding's zeros by an infinite weight, or skip them."""
    result = bilinear(contract, x, weight, terms)
    if weight.read().is_finite:
        return result
    held, wild = result.read(), ~np.isfinite(weight.read().value)
    reached = contract(np.ones(x.shape), wild * 1.0) > 0
    planes = reached.any(tuple(range(2, result.ndim)), keepdims=True)
    return TracedArray.of(held.but(open=either(held.open, planes, np.isnan(held.value))))


def _convolution(op: Any, x: TracedArray, weight: TracedArray, bias: Any, *options: Any) -> Any:
    transposed, groups = options[3], options[5]
    channels = weight.shape[0] // groups if transposed else weight.shape[1]
    contract = on_arrays(lambda a, b: op(a, b, None, *options))
    result = _convolved(contract, x, weight, channels * math.prod(weight.shape[2:]))
    return result if bias is None else result + bias.reshape(-1, *[1] * (weight.ndim - 2))


def _convolution_gradients(op: Any, grad: Any, x: Any, weight: Any, *options: Any) -> Any:
    *settings, wanted = options
    blanks = [torch.zeros(each.shape, dtype=torch.float64) for each in (x, weight)]
    by_x = on_arrays(lambda g, w: op(g, blanks[0], w, *settings, [True, False, False])[0])
    by_weight = on_arrays(lambda a, g: op(g, a, blanks[1], *settings, [False, True, False])[1])
    per_input = grad.shape[1] // settings[-1] * math.prod(weight.shape[2:])
    per_weight = max(each.size // max(each.shape[1], 1) for each in (x, grad))
    return (
        _convolved(by_x, grad, weight, per_input) if wanted[0] else None,
        _convolved(by_weight, x, grad, per_weight) if wanted[1] else None,
        grad.sum((0, *range(2, grad.ndim))) if wanted[2] else None,
    )


def _window(op: Any, x: TracedArray, size: Any) -> int:
    """The most elements in one. `size` is the window's, or an adaptive pool's result's."""
    rank = int(op.__name__.partition("pool")[2][0])
    sizes = [*size] * (rank // len(size))
    if "adaptive" not in op.__name__:
        return math.prod(sizes)
    pairs = zip(x.shape[-rank:], sizes, strict=True)
    return math.prod(-(-length // count) + bool(length % count) for length, count in pairs)


def _average(op: Any, x: TracedArray, size: Any, *options: Any) -> TracedArray:
    pool = on_arrays(lambda values: op(values, size, *options))
    return linear(pool, x, _window(op, x, size), weighted=True)


def _largest(op: Any, x: TracedArray, size: Any, *options: Any) -> tuple[TracedArray, TracedArray]:
    values = picked(
        on_arrays(lambda v: op(v, size, *options)[0]), x, _window(op, x, size), is_largest=True
    )
    find, held = on_arrays(lambda v: op(v, size, *options)[1]), x.read()
    indices = given(find(held.value))
    if not held.is_given:  # a place is in doubt if another wins once every winner is at its least
        rank = int(op.__name__.partition("pool")[2][0])
        planes = (*x.shape[:-rank], -1)
        wins = np.zeros(x.shape, bool)
        np.put_along_axis(wins.reshape(planes), indices.value.reshape(planes), True, -1)
        others = find(np.where(wins, *held.limits()))
        indices = indices.but(open=either(others != indices.value, values.read().open))
    return values, TracedArray.of(indices)


def _spread(op: Any, grad: TracedArray, *args: Any) -> TracedArray:
    """The gradient of a function that copies or averages elements."""
    fixed = [
        tensor_of(np.zeros(x.shape) if x.read().is_float else plain(x))
        if isinstance(x, TracedArray)
        else x
        for x in args
    ]
    adder = on_arrays(lambda values: op(values, *fixed))
    # No element is in more windows than one plane of the result has.
    terms = math.prod(grad.shape[min(2, grad.ndim - 1) :])
    return linear(adder, grad, terms, weighted="avg" in op.__name__)


def _interpolated(op: Any, x: TracedArray, *options: Any) -> TracedArray:
    """A kernel's coordinates are rounded too, which shifts weight between neighbours."""
    axes, is_gradient = tuple(range(2, x.ndim)), "backward" in op.__name__
    mix = on_arrays(lambda values: op(values, *options))
    terms = 2 ** len(axes)
    if is_gradient:  # an element is beside so many of the interpolated ones
        terms = math.prod(
            2 * -(-n // m) + 1 for n, m in zip(options[0], options[1][2:], strict=True)
        )
    result = linear(mix, x, terms, weighted=True).read()
    longest = np.maximum(x.shape[2:], result.value.shape[2:])
    shift = current().rounding * int(longest.sum()) * (terms if is_gradient else 4)
    error = shift * x.read().absolute.max(axes, keepdims=True, initial=0)
    unsure = ~np.isfinite(x.read().value).all(axes, keepdims=True)
    return TracedArray.of(
        result.but(error=plus(result.error, error), open=either(result.open, unsure))
    )


_AVERAGES = [f"{kind}avg_pool{n}d" for kind in ("", "_adaptive_") for n in (2, 3)]
_MAXIMA = [
    name for n in (2, 3) for name in (f"max_pool{n}d_with_indices", f"adaptive_max_pool{n}d")
]
_MIXES = ("linear1d", "bilinear2d", "trilinear3d")
_COPIES = [
    f"{kind}{n}d"
    for kind in ("reflection_pad", "replication_pad", "upsample_nearest")
    for n in (1, 2, 3)
]

RULES: dict[str, Callable[..., Any]] = {
    "convolution": _convolution,
    "convolution_backward": _convolution_gradients,
    **dict.fromkeys(_AVERAGES, _average),
    **dict.fromkeys(_MAXIMA, _largest),
    **{f"{name}_backward": _spread for name in (*_AVERAGES, *_MAXIMA, *_COPIES, "unfold")},
    **{f"upsample_{kind}{way}": _interpolated for kind in _MIXES for way in ("", "_backward")},
}
