"""How MXNet spells names and values."""

from typing import Any

import numpy as np

# What the names of the operators that follow numpy's conventions start with.
NUMPY_PREFIXES = ("_np_", "_npx_", "_npi_")


def spell(value: Any) -> str:
    """`str(value)`, but without the ``np.int64(1)`` that numpy writes inside a sequence."""
    return str(_plain(value))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return list(map(_plain, value)) if isinstance(value, list) else value
