"""What the gradients of the normalisations by mean and variance share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opref._ops.normalisation._standardising import inverse_root
from opref.bounds._sums import add_up, count
from opref.declare import (
    Array,
    Axes,
    Call,
    Input,
    round_to,
)
from opref.dtypes import dtype_name, widen

DY, X = Input("dy", "The incoming gradient."), Input("x", "The forward input.")
EMPTY = "No elements give the parameters a gradient of 0."
ROW = [1, 0, 0, 0], [-1, -1, 1, 1]  # dy, and an x of mean 0 and variance 1


def backward(
    dy: Any, x: Any, mean: Any, rstd: Any, gamma: Any, slices: Axes | None, across: Axes
) -> tuple[Any, Any, Any]:
    """Without `slices`, the statistics are constants."""
    h, t = (x - mean) * rstd, dy * gamma
    if slices is not None:
        t = t - t.mean(slices, keepdims=True) - h * (t * h).mean(slices, keepdims=True)
    return t * rstd, (dy * h).sum(across), dy.sum(across)


def forward_statistics(
    slices: Callable[[Call, Array], tuple[Array, Axes]],
) -> Callable[[Call, list[Any], np.random.Generator], list[Any]]:
    """A `prepare` that gives the statistics of x. `slices` says how x is cut."""

    @np.errstate(all="ignore")
    def prepare(call: Call, inputs: list[Any], _: np.random.Generator) -> list[Any]:
        if not call.attrs.get("is_training", True):
            return inputs
        named = {part.name: x for part, x in zip(call.inputs.parts, inputs, strict=True)}
        x, axes = slices(call, widen(named["x"]))
        k = max(count(x.shape, axes), 1)
        mean = add_up(x, axes) / k
        variance = add_up(np.square(x - mean), axes) / k
        found = {"mean": mean, "variance": variance, "rstd": inverse_root(variance, 1e-5)}
        for name, old in named.items():
            if (new := found.get(name.removeprefix("saved_").removeprefix("save_"))) is not None:
                named[name] = round_to(new, dtype_name(old.dtype)).reshape(old.shape)
        return list(named.values())

    return prepare
