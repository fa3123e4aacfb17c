"""The contexts that name graph nodes and give them attributes.

They live in context variables, so a new thread starts with none. Each holds a chain of
(current, enclosing) pairs, which lets one object be entered again, or by several threads.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Self

from opnative.mxnet._spelling import spell

_DEFAULT_PROFILER_SCOPE = "<unk>:"

_managers: ContextVar[tuple[NameManager, Any] | None] = ContextVar("managers", default=None)
_attributes: ContextVar[tuple[dict[str, str], Any] | None] = ContextVar("attributes", default=None)
_profiler = ContextVar("profiler", default=_DEFAULT_PROFILER_SCOPE)


class NameManager:
    """Names the nodes made inside its ``with`` block, counting from 0 for each operator."""

    def __init__(self) -> None:
        self._counts: collections.Counter[str] = collections.Counter()

    def get(self, name: str | None, hint: str) -> str:
        """`name` if there is one, else `hint` with its next number."""
        if name:
            return name
        self._counts[hint] += 1
        return f"{hint}{self._counts[hint] - 1}"

    def __enter__(self) -> Self:
        _managers.set((self, _managers.get()))
        return self

    def __exit__(self, *exception: object) -> None:
        _leave(_managers)


class Prefix(NameManager):
    """Puts `prefix` before the name of every operator node. It replaces an enclosing prefix."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)


class AttrScope:
    """Gives attributes, which are strings, to the nodes made inside its ``with`` block."""

    def __init__(self, /, **attrs: str) -> None:
        for key, value in attrs.items():
            if not isinstance(value, str):
                raise ValueError(f"attribute {key} must be a string, not {value!r}")
        self._attrs = attrs

    def __enter__(self) -> Self:
        _attributes.set(({**scope_attributes(), **self._attrs}, _attributes.get()))
        return self

    def __exit__(self, *exception: object) -> None:
        _leave(_attributes)


def _leave(variable: ContextVar[Any]) -> None:
    variable.set(variable.get()[1])


@contextlib.contextmanager
def profiler_scope(name: str = _DEFAULT_PROFILER_SCOPE, append_mode: bool = True) -> Iterator[str]:
    """Sets the ``profiler_scope`` attribute of the nodes made inside the block, and yields it.

    In append mode it extends the enclosing scope: ``a:``, then ``a:b:``.
    """
    scope = name if name.endswith(":") else f"{name}:"
    if append_mode and _profiler.get() != _DEFAULT_PROFILER_SCOPE:
        scope = _profiler.get() + scope
    token = _profiler.set(scope)
    try:
        yield scope
    finally:
        _profiler.reset(token)


def next_name(name: str | None, hint: str) -> str:
    if not isinstance(name, str | None):
        raise TypeError(f"name must be a string, not {name!r}")
    chain = _managers.get()
    if chain is None:
        _managers.set(chain := (NameManager(), None))
    return chain[0].get(name, hint)


def scope_attributes() -> Mapping[str, str]:
    chain = _attributes.get()
    return chain[0] if chain else {}


# Attributes that any node may carry. They are stored between double underscores.
HIDDEN_KEYS = (
    "lr_mult",
    "wd_mult",
    "ctx_group",
    "force_mirroring",
    "mirror_stage",
    "profiler_scope",
)


def node_attributes(own: Mapping[str, Any], attr: Mapping[str, Any] | None) -> dict[str, Any]:
    """A new node's attributes: `attr` beats the scope, which beats the call's `own` keywords."""
    merged = {"__profiler_scope__": _profiler.get()}
    for source in (own, scope_attributes(), attr or {}):
        for key, value in source.items():
            if key.endswith(tuple(f"_{hidden}" for hidden in HIDDEN_KEYS)):
                raise ValueError(f"{key} is not an attribute: set it on the variable itself")
            merged[f"__{key}__" if key in HIDDEN_KEYS else key] = value
    return merged


def text_attributes(attrs: Mapping[str, Any]) -> dict[str, str]:
    return {key: spell(value) for key, value in attrs.items()}


def is_annotation(key: str) -> bool:
    """Whether an attribute is the user's own, and so never reaches a library."""
    return len(key) > 4 and key.startswith("__") and key.endswith("__")
