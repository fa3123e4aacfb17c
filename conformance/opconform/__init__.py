"""The harness: reads cases, runs them on a backend and judges the results. See `opconform -h`.

The names here are what a backend in another distribution needs. It registers its class in the entry
point group `opconform.backends`.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opconform._backends.base import Ability, Backend, Invocation, Rejected, Unsupported
    from opconform._memory.buffers import Buffer

__all__ = ["Ability", "Backend", "Buffer", "Invocation", "Rejected", "Unsupported"]


def __getattr__(name: str) -> object:
    # On demand, so that importing the package does not import numpy.
    if name not in __all__:
        raise AttributeError(f"module 'opconform' has no attribute {name!r}")
    from opconform._backends import base

    return getattr(base, name)
