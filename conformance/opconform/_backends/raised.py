"""Reads an exception from a kernel or a backend, trusting none of its methods."""

import operator
import sys
from enum import Enum
from typing import Any

from opconform._model.excerpts import excerpt


def is_skip(error: BaseException) -> bool:
    """Whether a test framework's way of skipping raised it."""
    pytest, unittest = sys.modules.get("pytest"), sys.modules.get("unittest")
    if pytest and isinstance(error, pytest.skip.Exception):
        return True
    return unittest is not None and isinstance(error, unittest.SkipTest)


def status_of(error: BaseException) -> Any:
    """An exception's `status`: as an integer if it stands for one, or else as text, or None."""
    try:
        status = getattr(error, "status", None)
    except BaseException:
        return None
    if status is None:
        return None
    try:
        number = getattr(status, "value", status)  # of an Enum or a ctypes integer
        if isinstance(number, float) and number.is_integer():
            number = int(number)
        if abs(code := int(operator.index(number))) < 2**64:
            return code
    except BaseException:
        pass
    return excerpt(status.name if isinstance(status, Enum) else status, 200)
