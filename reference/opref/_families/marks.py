"""What a plain formula can say of its intermediates. On ordinary arrays each does nothing."""

from typing import Any

import numpy as np


def may_round(x: Any, dtype: str | None = None) -> Any:
    """Marks an intermediate that a kernel may keep in the tensors' dtype, or in a named one."""
    if isinstance(x, np.ndarray | np.generic):
        return x
    from opref._propagation.trace import current  # which listing the operators does not need

    return x.marked(dtype or current().dtype)


def as_returned(x: Any, output: int) -> Any:
    """`x` is output number `output`, which the steps that follow take as the kernel gave it."""
    if isinstance(x, np.ndarray | np.generic):
        return x
    from opref._propagation.returned import settled

    return settled(x, output)
