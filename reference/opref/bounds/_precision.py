"""The type in which the kernel of the call being evaluated promises to compute."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Self

from opref.dtypes import finfo


@dataclass(frozen=True)
class Precision:
    """A compute type, with what bounds ask of it.

    Attributes:
        u: The unit roundoff.
        tiny: The smallest subnormal number.
        normal: The smallest normal number.
        flushes: The kernel may turn a subnormal intermediate into zero.
        adding: The unit roundoff of the type in which sums add, as a share of `u`.
    """

    dtype: str
    u: float
    tiny: float
    normal: float
    largest: float
    flushes: bool = False
    adding: float = 1.0

    @classmethod
    def of(cls, dtype: str) -> Self:
        info = finfo(dtype)
        limits = info.eps / 2, info.smallest_subnormal, info.smallest_normal, info.max
        u, tiny, normal, largest = map(float, limits)
        return cls(dtype, u, tiny, normal, largest)


_SINGLE, _DOUBLE = Precision.of("float32"), Precision.of("float64")
_current = ContextVar("precision", default=_SINGLE)


def precision() -> Precision:
    """float32, except inside `double_precision` and `computing_in`."""
    return _current.get()


def is_double() -> bool:
    return precision().dtype == "float64"


def double_precision() -> contextlib.AbstractContextManager[None]:
    return _using(replace(_DOUBLE, flushes=precision().flushes))


def computing_in(
    dtype: str, *, flushes: bool = False, sums: str | None = None
) -> contextlib.AbstractContextManager[None]:
    """Evaluate references for a kernel that computes in `dtype`, and perhaps `sums` in another.

    An `Estimate` then counts its error in the unit roundoff of that type.
    """
    compute = Precision.of(dtype)
    adding = Precision.of(sums or dtype).u / compute.u
    return _using(replace(compute, flushes=flushes, adding=adding))


@contextlib.contextmanager
def _using(chosen: Precision) -> Iterator[None]:
    token = _current.set(chosen)
    try:
        yield
    finally:
        _current.reset(token)
