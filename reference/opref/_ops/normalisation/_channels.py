"""What the norms of images share: an axis of channels, with a scale and an offset for each."""

import dataclasses
from collections.abc import Callable, Iterable

import numpy as np

from opref._ops._moments import SQUARES_RULE, layer_norm, moments
from opref.bounds._sums import overflows
from opref.declare import FLOATS, Array, Attr, Axes, Estimate, Refused, Sample, Shape, Spec

# The dtype of x, and that of the parameters and the statistics.
PAIRS = [(dtype, dtype) for dtype in FLOATS] + [(dtype, "float32") for dtype in FLOATS[1:]]
# The same, with the running statistics apart from the parameters.
TRIPLES = [(t, p, r) for t, p in PAIRS for r in dict.fromkeys((p, "float32"))]
CHANNELS_LAST = {"data_format": "NHWC"}
DATA_FORMAT = Attr(
    "data_format",
    "str",
    "NCHW",
    "NHWC and NDHWC put the channels on the last axis, and the others on axis 1, at any rank.",
    ("NCHW", "NHWC", "NCDHW", "NDHWC", "ND"),
)
# For CANN's kernels that have no such attribute, and go by the format of their tensor.
FORMAT_OF_X = dataclasses.replace(DATA_FORMAT, format_of="x")
BOUND = f"""\
That of layer_norm_v3, where K is the number of elements in a slice. It admits the two-pass \
formula and Welford's, but not the mean of squares less the squared mean. A kernel may fold the \
statistics into one factor and one addend for each channel, so y is also unspecified where those \
overflow float32. {SQUARES_RULE}"""


def epsilon(name: str, default: float = 1e-5) -> Attr:
    """Libraries call it epsilon or eps."""
    other = tuple({"epsilon", "eps"} - {name})
    return Attr(
        name, "float", default, "Added to the variance.", samples=(1e-3, 0.0), aliases=other
    )


def channel_axis(rank: int, data_format: str) -> int:
    if rank < 2:
        raise Refused(f"x needs an axis of samples and one of channels, but has rank {rank}")
    return rank - 1 if data_format.endswith("HWC") else 1


def channel_count(x: Spec, data_format: str, **parameters: Spec | None) -> int:
    """Refuses a parameter that has not one element for each channel."""
    channels = x.shape[channel_axis(len(x.shape), data_format)]
    for name, spec in parameters.items():
        if spec is not None and spec.shape != (channels,):
            raise Refused(f"x has {channels} channels, but {name} has the shape {spec.shape}")
    return channels


def other_axes(rank: int, data_format: str) -> Axes:
    """All but that of the channels. The first is that of the samples."""
    return tuple(axis for axis in range(rank) if axis != channel_axis(rank, data_format))


def per_channel(parameter: Array | None, rank: int, data_format: str) -> Array | None:
    """As it broadcasts against x."""
    if parameter is None:
        return None
    return parameter.reshape(-1, *[1] * (rank - 1 - channel_axis(rank, data_format)))


def by_group(x: Array, groups: int) -> Array:
    """With four axes: samples, groups, the channels of a group, and all the rest."""
    samples, channels = x.shape[:2]
    return x.reshape(samples, groups, channels // groups, np.prod(x.shape[2:], dtype=int))


def images(calls: Callable[[Shape], Iterable[Sample]]) -> Callable[[Shape], Iterable[Sample]]:
    """An `arrange` that keeps the probes on images. A matrix would miss a kernel's main loop."""
    return lambda shape: calls(shape) if len(shape) > 2 else ()


def normalised(
    x: Array, gamma: Array | None, beta: Array | None, axes: Axes, epsilon: float
) -> tuple[Estimate, Estimate, Estimate, Estimate]:
    """Returns y, the mean, the variance and rstd."""
    found = moments(x, axes)
    y, mean, rstd = layer_norm(x, gamma, beta, axes, epsilon, found)
    # A kernel may compute x * factor + (beta - mean * factor).
    factor = rstd.value * np.abs(1.0 if gamma is None else gamma)
    reach = np.abs(x) + np.abs(mean.value)
    terms = np.maximum(reach, 1) * factor + np.abs(0.0 if beta is None else beta)
    y = dataclasses.replace(
        y,
        underflow=y.underflow + np.nan_to_num(reach, posinf=0),
        unspecified=y.unspecified | overflows(terms) | np.isinf(factor),
    )
    return y, mean, found.variance, rstd
