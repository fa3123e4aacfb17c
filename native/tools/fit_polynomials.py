"""Print the polynomial coefficients of src/isa/math.h and src/isa/trigonometry.h.

Each fit is a weighted minimax one, by Lawson's iteration. Coefficients are rounded to float32
from the lowest up, and those above are fitted again to absorb each rounding.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import erfc, erfcx

Array = NDArray[np.float64]


def nodes(low: float, high: float) -> Array:
    return (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(400) + 0.5) / 400)


def minimax(basis: Array, target: Array) -> Array:
    emphasis = np.ones(len(target))
    for _ in range(200):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], target * root)[0]
        emphasis *= np.abs(basis @ solution - target) + 1e-30
        emphasis /= emphasis.sum()
    return np.asarray(solution)


def fit(name: str, count: int, z: Array, wanted: Array, weight: Array) -> None:
    """Fit `wanted` in powers of z; `weight` turns its error into the function's relative one."""
    basis, rest = np.vander(z, count, increasing=True) * weight[:, None], wanted * weight
    found = []
    for i in range(count):
        found.append(np.float32(minimax(basis[:, i:], rest)[0]))
        rest = rest - found[-1] * basis[:, i]
    listed = ", ".join(f"{c!s}f" for c in found)
    print(f"constexpr float {name}[] = {{{listed}}};  // {np.abs(rest).max() * 2**24:.2f}u")


def main() -> None:
    r = nodes(-0.35, 0.35)
    fit("kExpm1", 5, r, (np.expm1(r) - r) / r**2, r**2 / np.expm1(r))
    f = nodes(0.5**0.5 - 1, 2**0.5 - 1)
    fit("kLog1p", 8, f, (np.log1p(f) - f) / f**2, f**2 / np.log1p(f))
    f = nodes(0, 1)
    fit("kLog1pUnit", 8, f, (np.log1p(f) - f) / f**2, f**2 / np.log1p(f))
    a = nodes(0, 4)
    fit("kErf", 8, a, -np.log(erfc(a)) / a, a * erfc(a) / (1 - erfc(a)))
    a = nodes(0, 10.5)
    t = 1 / (1 + 0.4 * a)
    fit("kErfc", 9, t, erfcx(a) / t, t / erfcx(a))
    r = nodes(0.01, 1.6)
    fit("kSin", 4, r**2, (np.sin(r) - r) / r**3, r**3 / np.sin(r))
    s = nodes(0.01, 0.5)
    fit("kAsin", 5, s**2, (np.arcsin(s) - s) / s**3, s**3 / np.arcsin(s))
    s = nodes(0.01, 1)
    fit("kAtan", 8, s**2, (np.arctan(s) - s) / s**3, s**3 / np.arctan(s))


if __name__ == "__main__":
    main()
