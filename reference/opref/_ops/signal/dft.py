"""The discrete Fourier transform."""

import math
from collections.abc import Iterator

import numpy as np

from opref.bounds._precision import precision
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Estimate,
    Example,
    Form,
    Input,
    Output,
    Refusal,
    Refused,
    Sample,
    Shape,
    Spec,
    operator,
    signatures,
)
from opref.spec import MAX_RANK

_MOST_PROBED = 1031  # the bound grows with the length, and so does the time of a direct sum


def _length(size: int, length: int, *, inverse: bool, onesided: bool) -> int:
    return length or (2 * (size - 1) if inverse and onesided else size)


def _shapes(x: Spec, *, axis: int, length: int, inverse: bool, onesided: bool) -> list[Shape]:
    rank = len(x.shape)
    parts = (2,) if inverse and onesided else (1,) if onesided else (1, 2)
    if rank < 2 or x.shape[-1] not in parts:
        wanted = " or ".join(map(str, parts))
        raise Refused(f"x is {x.shape}, but must have a signal's axis and end in {wanted}")
    if not -rank <= axis < rank or axis % rank == rank - 1:
        raise Refused(f"axis {axis} is not among the signal's axes of {x.shape}")
    n = _length(x.shape[axis], length, inverse=inverse, onesided=onesided)
    if n < 1 or not x.shape[axis]:
        raise Refused("the signal is empty")
    shape = [*x.shape[:-1], 1 if inverse and onesided else 2]
    shape[axis] = n // 2 + 1 if onesided and not inverse else n
    return [tuple(shape)]


def _calls(shape: Shape) -> Iterator[Sample]:
    if shape and 0 < shape[-1] <= _MOST_PROBED and len(shape) < MAX_RANK:
        yield Sample(((*shape, 2),))
        yield Sample(((*shape, 1),), {"onesided": True})
        if 0 < shape[0] <= _MOST_PROBED:
            yield Sample(((*shape, 1),), {"axis": 0})
        if shape[-1] > 1:
            yield Sample(((*shape, 2),), {"onesided": True, "inverse": True})


@operator(
    Input("x", "The last axis holds a real value, or a real and an imaginary part."),
    outputs=[Output("y", "The last axis holds a real and an imaginary part, or a real value.")],
    signatures=signatures("T -> T", T=FLOATS),
    shapes=_shapes,
    arrange=_calls,
    forms=(
        Form("B N 2", "N >= 1", {"B": "batch", "N": "reduced"}, largest={"N": _MOST_PROBED}),
        Form(
            "B N 1",
            "N >= 1",
            {"B": "batch"},
            "real",
            {"onesided": True},
            largest={"N": _MOST_PROBED},
        ),
    ),
    family="signal",
    attrs=(
        Attr("axis", "int", -2, "The signal's axis, which is not the last."),
        Attr("length", "int", 0, "The signal is cut or padded with zeros to it.", samples=(5, 64)),
        Attr("inverse", "bool", False, "Transform back.", samples=(True,)),
        Attr("onesided", "bool", False, "The signal is real, and the spectrum is its first half."),
    ),
    refusals=(Refusal("length < 0", lambda a: a["length"] < 0, {"length": -1}),),
    formula=(
        "N = length, or if it is 0 the number of elements along axis\nn = each of range(N)\n"
        "j = sqrt(-1)\n"
        "y[k] = sum(x[n] * exp(-2 * pi * j * k * n / N) for n in range(N))\n"
        "y[n] = sum(x[k] * exp(2 * pi * j * k * n / N) for k in range(N)) / N if inverse"
    ),
    bound=(
        "(N + 24 * ln(4 * N)) * u * S, where S is the sum of the terms' magnitudes: N roundings "
        "for a direct sum, and about 16 for each stage of a fast transform and its twiddle factor. "
        "A signal's result is unspecified if it has a value that is not finite, or 4 * N * S "
        "overflows float32."
    ),
    constraints=(
        "x ends in 1 or 2. With onesided it ends in 1, or in 2 for the inverse.",
        "The signal is not empty.",
    ),
    reduces=lambda call: {"x": tuple(call.attrs["axis"] % len(x.shape) for x in call.inputs if x)},
    example=Example(([[1], [2], [3], [4]],)),
    traits=(),
)
def dft(x: Array, *, axis: int, length: int, inverse: bool, onesided: bool) -> Estimate:
    """Take the discrete Fourier transform along one axis, of pairs of reals.

    With onesided, the transform gives the first N // 2 + 1 frequencies. Its inverse takes those,
    ignores the imaginary parts that a real signal cannot have, and has a default length of twice
    the axis less 2.
    """
    axis %= x.ndim
    n = _length(x.shape[axis], length, inverse=inverse, onesided=onesided)
    x = x.take(range(min(n // 2 + 1 if inverse and onesided else n, x.shape[axis])), axis)
    size = np.abs(x).sum((axis, -1), keepdims=True) * (2 if inverse and onesided else 1)
    lost = ~(4 * n * size < precision().largest)
    x = np.where(lost, 0, x)
    signal = x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]
    if inverse and onesided:
        value = np.fft.irfft(signal, n, axis)[..., None]
    else:
        found = (np.fft.ifft if inverse else np.fft.rfft if onesided else np.fft.fft)(
            signal, n, axis
        )
        value = np.stack([found.real, found.imag], -1)
    roundings = n + 24 * math.log(4 * n)
    error = roundings * size / (n if inverse else 1)
    return Estimate(value, error, n * roundings, signed_zero=False, unspecified=lost)
