"""An operator's default attributes, as a kernel receives them."""

import functools
from collections.abc import Mapping
from typing import Any

from opref import Operator


@functools.lru_cache(1024)
def defaults(op: Operator) -> Mapping[str, Any]:
    """Each attribute's default, or None for one that has no default.

    Cached, since a probe repeats its call in a rounding mode that would give other floats.
    """
    return {a.name: None if a.default is None else a.coerce(a.default) for a in op.attrs}
