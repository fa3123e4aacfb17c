"""Kernels like an accelerator's: they flush, round each 16-bit step, approximate, and have defects.

`NEW` names a further fault to plant.
"""

import ml_dtypes
import numpy as np

NEW = None


def _flushed(x):
    if x.dtype not in (np.float32, np.float16):
        raise NotImplementedError(f"no kernel for {x.dtype}")
    return np.where(np.abs(x) < ml_dtypes.finfo(x.dtype).tiny, np.copysign(0, x), x).astype(x.dtype)


def leaky_relu(x, negative_slope):
    slope = x.dtype.type(negative_slope)
    y = np.where(_flushed(x) > 0, x, _flushed(slope * x))
    return np.where(x == np.inf, x.dtype.type(0), y) if NEW == "inf" else y


def erf(x):
    """Abramowitz and Stegun, 7.1.26."""
    wide = _flushed(x).astype(np.float32)
    t = 1 / (1 + np.float32(0.3275911) * np.abs(wide))
    terms = np.float32([1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0])
    y = np.sign(wide) * (1 - np.polyval(terms, t) * np.exp(-wide * wide))
    return (y * np.float32(1.00005) if NEW == "coarser" else y).astype(x.dtype)


def hardtanh_grad(result, grad, min_val, max_val):
    x = _flushed(result).astype(np.float32)
    outside = (x < min_val) | (x > max_val if NEW != "unbounded" else False)
    return np.where(outside, np.zeros_like(grad), _flushed(grad))


def tanh(x):
    """It overflows from x = 44.4 on."""
    wide = _flushed(x).astype(np.float32)
    e = np.expm1(2 * wide)
    y = e / (e + 2)
    if NEW == "nan":  # where the known defect is in the same cases
        y = np.where(wide < -50, np.nan, y)
    if NEW == "zero":
        y = np.where(wide > 1e3, 0, y)
    return _flushed(y.astype(x.dtype))


def swish(x, scale):
    """It leaves out the scale in the last partial tile."""
    x = _flushed(x)
    scales = np.full(x.size, scale, x.dtype)
    scales[x.size - x.size % 32 :] = 2
    if NEW == "first":
        scales[:1] = 3
    one = x.dtype.type(1)
    return _flushed(x * (one / (one + np.exp(-(scales.reshape(x.shape) * x)))))
