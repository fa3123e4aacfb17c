"""CANN's cubeMathType: the precision that a caller lets a product or a convolution have."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

_mode: ContextVar[int | None] = ContextVar("cube_math", default=None)


def cube_math_type() -> int | None:
    """None outside `cube_math`."""
    return _mode.get()


@contextlib.contextmanager
def cube_math(mode: int) -> Iterator[None]:
    """Evaluate products and convolutions for an aclnn call with this `cubeMathType`.

    With 1, 2 and 3 the factors of a float32 call may be rounded to hf32 or to float16. With any but
    4, a 16-bit product may be rounded before a tensor is added to it.
    """
    token = _mode.set(mode)
    try:
        yield
    finally:
        _mode.reset(token)
