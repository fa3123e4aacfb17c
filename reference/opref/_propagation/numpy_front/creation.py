"""Makes `np.zeros`, `np.asarray` and their kin give traced arrays to a reference that calls them.

numpy's protocols do not reach these functions. Yet a loop that fills a buffer needs one that can
hold bounds, and angles made from `np.arange` have a kernel's errors too. So the module's attributes
are replaced while a reference runs. For every other caller they do what they always did.
"""

import contextlib
import functools
import math
import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from opref._propagation.numpy_front.array import RULES, TracedArray, no_rule, traced
from opref._propagation.numpy_front.moving import filled, plain
from opref._propagation.rules.movement import leaves
from opref._propagation.trace import is_tracing
from opref.dtypes import DTYPES, dtype_name

_CONVERTING = ("array", "asarray", "asanyarray", "ascontiguousarray")
_CREATING = ("zeros", "ones", "empty", "full", "arange", "linspace", "eye", "identity", "tri")
_ORIGINALS = {name: getattr(np, name) for name in (*_CONVERTING, *_CREATING)}
_VECTORISE = np.vectorize.__call__
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})

_lock = threading.Lock()
# A worker may be a fork, made while another thread runs a reference.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_users = 0
_homes: dict[str, None] = {}  # the files of references, which may be installed too


@contextlib.contextmanager
def intercepting_creation(home: str) -> Iterator[None]:
    """`home` is the file of the reference."""
    global _users
    with _lock:
        _homes[home] = None
        _users += 1
        vars(np).update(_REPLACEMENTS)
        np.vectorize.__call__ = _vectorised  # type: ignore[method-assign]
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                vars(np).update(_ORIGINALS)
                np.vectorize.__call__ = _VECTORISE  # type: ignore[method-assign]


def _is_reference(frame: FrameType) -> bool:
    """A module that the reference imports must not be left with traced arrays as its constants."""
    code, module = frame.f_code, str(frame.f_globals.get("__name__"))
    # numpy may lie outside `_LIBRARIES`, as in a user's own site.
    if code.co_name == "<module>" or module.startswith("numpy."):
        return False
    if module.startswith("opref."):
        return is_tracing() and module.startswith("opref._ops.")
    return is_tracing() and (
        code.co_filename in _homes or not code.co_filename.startswith(_LIBRARIES)
    )


def _converting(name: str) -> Callable[..., Any]:
    original = _ORIGINALS[name]

    def convert(*args: Any, **keywords: Any) -> Any:
        source = args[0] if args else None
        if isinstance(source, list | tuple) and is_tracing():
            if not any(isinstance(x, TracedArray) for x in leaves(source)):
                return _for_caller(original(*args, **keywords), sys._getframe(1))
        elif not isinstance(source, TracedArray):
            return original(*args, **keywords)
        array, dtype = traced(source), args[1] if len(args) > 1 else keywords.get("dtype")
        if dtype is not None and np.dtype(dtype) != array.dtype:
            return array.astype(dtype)
        return array.copy() if name in ("array", "ascontiguousarray") else array

    return functools.wraps(original)(convert)


def _creating(name: str) -> Callable[..., Any]:
    original = _ORIGINALS[name]

    def create(*args: Any, **keywords: Any) -> Any:
        if not _is_reference(caller := sys._getframe(1)):
            return original(*args, **keywords)
        if name == "full" and len(args) > 1 and isinstance(args[1], TracedArray):
            return filled(args[0], args[1], keywords.get("dtype", args[1].dtype))
        made = original(*plain(args), **keywords)
        if name == "empty" and dtype_name(made.dtype) in DTYPES:
            return filled(made.shape, None, made.dtype)
        return _for_caller(made, caller)

    return functools.wraps(original)(create)


def _vectorised(self: Any, *args: Any, **keywords: Any) -> Any:
    """`np.vectorize(math.erf)` is how a reference gets erf without scipy."""
    if not any(isinstance(x, TracedArray) for x in args):
        return _VECTORISE(self, *args, **keywords)
    name = getattr(self.pyfunc, "__name__", "")
    if self.pyfunc is getattr(math, name, None):
        if not (rule := RULES.get(name) or RULES.get(getattr(np, name, None))):
            raise no_rule(f"math.{name}")
        return rule(*args)
    spread = np.broadcast_arrays(*args)
    each = [self.pyfunc(*(x[at] for x in spread), **keywords) for at in np.ndindex(spread[0].shape)]
    return traced(each).reshape(spread[0].shape)


def _for_caller(made: Any, caller: FrameType) -> Any:
    is_numbers = isinstance(made, np.ndarray) and dtype_name(made.dtype) in DTYPES
    return traced(made) if is_numbers and _is_reference(caller) else made


_REPLACEMENTS = {
    **{name: _converting(name) for name in _CONVERTING},
    **{name: _creating(name) for name in _CREATING},
}
