"""Pickles Triton's functions, which hold locks and compiled code, by decorating them again.

A fork cannot stand in for that, since a process that has looked for a GPU cannot share it.
"""

import inspect
import linecache
import re
import sys
from collections.abc import Mapping
from typing import Any

_KINDS = ("JITFunction", "ConstexprFunction")
# The arguments of `triton.jit` that are kept under another name.
_KEPT_AS = {"repr": "_repr"}


def reduction(value: Any) -> Any:
    """What a pickler makes of the value, or None if it is no function of Triton's."""
    jit = sys.modules.get("triton.runtime.jit")
    if not jit or type(value) not in (getattr(jit, name, None) for name in _KINDS):
        return None
    function, kind = value.fn, type(value)
    _, *names = inspect.signature(kind).parameters
    options = {name: getattr(value, _KEPT_AS.get(name, name), None) for name in names}
    file = function.__code__.co_filename
    # Triton also evaluates the annotations and the defaults, whose names the bytecode lacks.
    words = re.findall(r"\w+", value.src.partition(":\n")[0].partition("(")[2])
    scope = function.__globals__
    named = {w: scope[w] for w in words if w in scope and w not in function.__code__.co_varnames}
    arguments = kind, function, options, file, linecache.getlines(file, scope)
    return _decorated, arguments, named, None, None, _add_globals


def _decorated(
    kind: type, function: Any, options: Mapping[str, Any], file: str, lines: list[str]
) -> Any:
    """Triton reads the source, which may be a notebook's cell or may have changed since."""
    linecache.cache[file] = sum(map(len, lines)), None, lines, file
    return kind(function, **options)


def _add_globals(value: Any, named: Mapping[str, Any]) -> None:
    value.fn.__globals__.update(named)
