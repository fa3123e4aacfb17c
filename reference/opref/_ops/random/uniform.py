"""Uniform sampling."""

import math
from functools import partial

import numpy as np

from opref._ops.random._goodness_of_fit import misfit
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Refusal,
    Sample,
    Variant,
    operator,
    round_to,
    signatures,
)
from opref.dtypes import widen


def _judge(
    low: float, high: float, dtype: str, samples: Array, *, wraps: bool = False
) -> str | None:
    draws = widen(samples).ravel()
    least, most = widen(round_to([low, high], dtype))
    if (outside := draws[~((least <= draws) & (draws <= most))]).size:
        return f"{outside.size} draws lie outside [{least:g}, {most:g}], such as {outside[0]:g}"
    if least == most:
        return None

    def cdf(points: Array) -> Array:
        # A draw rounds to a point or below if it lies below the midpoint to the next number.
        above = widen(np.nextafter(round_to(points, dtype), round_to(np.inf, dtype)))
        return np.asarray(np.clip(((points + above) / 2 - low) / (high - low), 0, 1))

    points = np.unique(widen(round_to(np.linspace(low, high, 33), dtype)))
    largest = widen(np.nextafter(round_to([np.inf], dtype), round_to(0.0, dtype)))
    points = points[np.abs(points) < largest]
    if not wraps:
        return misfit(draws, cdf, points)
    if (draws == most).any():
        return f"{np.sum(draws == most)} draws equal the upper end {most:g}"
    moved = 1 - cdf(widen(np.nextafter(round_to([most], dtype), round_to(-np.inf, dtype))))
    return misfit(draws, lambda at: np.minimum(cdf(at) + moved, 1), points)


def _wrapping(data: Array, *, low: float, high: float, seed: int, call: Call) -> Estimate:
    dtype = call.outputs[0].dtype
    samples = round_to(_draw(low, high, seed, data.shape), dtype)
    value = np.where(samples == round_to(high, dtype), low, widen(samples))
    return Estimate(value, test=partial(_judge, low, high, dtype, wraps=True))


def _draw(low: float, high: float, seed: int, shape: tuple[int, ...]) -> Array:
    return np.random.default_rng(seed % 2**64).uniform(low, high, shape)


@operator(
    Input("data", "Gives the shape and the dtype. Its values are not read."),
    outputs=(Output("y", "The samples."),),
    signatures=signatures("T -> T", T=(*FLOATS, "float64")),
    shapes=lambda data, **_: [data.shape],
    arrange=lambda shape: [Sample((shape,))],
    forms=(Form("... N"),),
    attrs=(
        Attr("low", "float", 0.0, "The lower end of the range.", samples=(-3.0, 1.0)),
        Attr("high", "float", 1.0, "The upper end of the range.", samples=(0.001, 250.0)),
        Attr("seed", "int", 0, "Equal seeds give equal draws on one backend.", samples=(1,)),
    ),
    family="random",
    random=True,
    formula="r = a uniform draw from [0, 1), anew for each element\ny = low + r * (high - low)",
    bound=(
        "Samples must lie between the rounded ends and pass tests of fit and independence that a "
        "correct sampler fails less than once in 1e9 cases. They allow for rounding to the dtype."
    ),
    refusals=(
        Refusal("low > high", lambda a: a["low"] > a["high"], {"low": 2.0}),
        Refusal(
            "an end that is infinite or NaN",
            lambda a: not (math.isfinite(a["low"]) and math.isfinite(a["high"])),
            {"high": math.inf},
        ),
    ),
    variants=(Variant("wrapping", "A draw that rounds to high becomes low.", _wrapping),),
    example=Example(([0, 0, 0],), {"low": -1.0, "high": 1.0}),
)
def uniform_like(data: Array, *, low: float, high: float, seed: int, call: Call) -> Estimate:
    """Draw uniform samples in the shape and dtype of a tensor.

    Rounding to the dtype can give high itself. Backends need not draw the same samples.
    """
    samples = _draw(low, high, seed, data.shape)
    return Estimate(samples, test=partial(_judge, low, high, call.outputs[0].dtype))
