"""Log-uniform sampling of classes."""

import math
from functools import partial
from typing import Any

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
    Shape,
    Spec,
    operator,
    signatures,
)


def _shapes(true_classes: Spec, *, num_sampled: int, **_: Any) -> list[Shape]:
    return [(num_sampled,), true_classes.shape, (num_sampled,)]


def _judge(range_max: int, samples: Array) -> str | None:
    if (outside := samples[(samples < 0) | (samples >= range_max)]).size:
        return f"{outside.size} draws lie outside [0, {range_max}), such as {outside[0]}"
    classes = np.concatenate([np.arange(8), np.geomspace(1, range_max, 32) - 2])
    points = np.unique(classes.astype(np.int64))
    points = points[(points >= 0) & (points < range_max - 1)]
    return misfit(samples, lambda c: np.log(c + 2.0) / math.log1p(range_max), points)


def _expected(classes: Array, scale: float) -> Estimate:
    c = classes.astype(np.float64)
    value = np.log1p(1 / (c + 1)) * scale
    # An infinite class gives inf / inf as the formula is written, and 0 in the limit.
    return Estimate(
        value, 4 * scale + 16 * np.abs(value), signed_zero=False, unspecified=np.isinf(c)
    )


@operator(
    Input("true_classes", "The classes to give expected counts for.", domain=(0, 100)),
    outputs=(
        Output("samples", "The classes drawn."),
        Output("expected_count_true", "expected(true_classes)."),
        Output("expected_count_sample", "expected(samples)."),
    ),
    signatures=signatures("T -> int64 float64 float64", T=(*FLOATS, "float64", "int32", "int64")),
    shapes=_shapes,
    arrange=lambda shape: [Sample((shape,), {"num_sampled": 2000, "range_max": 100})],
    forms=(Form("... N", attrs={"num_sampled": 2000, "range_max": 100}),),
    attrs=(
        Attr("num_sampled", "int", None, "How many classes to draw.", samples=(2000, 1, 33)),
        Attr("range_max", "int", None, "The number of classes.", samples=(100, 1, 2, 10**12)),
        Attr("seed", "int", 0, "Equal seeds give equal draws on one backend.", samples=(1,)),
    ),
    family="random",
    random=True,
    formula=(
        "L = ln(range_max + 1)\n"
        "r = a uniform draw from [0, L), anew for each sample\n"
        "samples = trunc(exp(r) - 1) modulo range_max\n"
        "expected(c) = ln((c + 2) / (c + 1)) / L * num_sampled"
    ),
    bound=(
        "Samples must lie in range and pass tests of fit and independence that a correct sampler "
        "fails less than once in 1e9 cases. Expected counts are float64: the three roundings of "
        "the ratio move its logarithm by up to 4u absolutely, and the two logarithms, the "
        "division and the product add 16u relatively."
    ),
    refusals=(
        Refusal("num_sampled < 1", lambda a: a["num_sampled"] < 1, {"num_sampled": 0}),
        Refusal(
            "range_max outside 1 to 2**53",
            lambda a: not 1 <= a["range_max"] <= 2**53,
            {"range_max": 0},
        ),
    ),
    example=Example(([3],), {"num_sampled": 4, "range_max": 5}),
)
def rand_zipfian(
    true_classes: Array, *, num_sampled: int, range_max: int, seed: int, call: Call
) -> tuple[Estimate, Estimate, Estimate]:
    """Draw classes from a log-uniform distribution, with replacement.

    The expected counts include the factor num_sampled. Classes are not validated: fractional and
    out-of-range ones go through the formula. Backends need not draw the same samples.
    """
    span = math.log1p(range_max)
    if call.observed is None:
        uniform = np.random.default_rng(seed % 2**64).uniform(0, span, num_sampled)
        samples = np.expm1(uniform).astype(np.int64) % range_max
    else:
        samples = call.observed[0]
    scale = num_sampled / span
    drawn = Estimate(samples, test=partial(_judge, range_max))
    return drawn, _expected(true_classes, scale), _expected(samples, scale)
