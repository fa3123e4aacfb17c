"""What the tables of PyTorch's and MXNet's operators share.

An entry takes the contract's inputs positionally, and as keywords `out` and the attributes that the
library can set. Any other attribute must have its default. An entry only respells the call: it
computes nothing, and where the library cannot express the call it raises `Unsupported`.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from opconform._backends.base import Unsupported, changed_attrs
from opref import Operator
from opref.spec import Attrs, Slots

T = TypeVar("T")


def spell(
    library: str,
    table: Mapping[str, Callable[..., T]],
    op: Operator,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    attrs: Attrs,
) -> T:
    """Call the table's entry for `op`, given flat tensors and every attribute."""
    entry = entry_for(library, table, op.name)
    taken = _keywords(entry)
    if taken is not None and (missing := changed_attrs(op, attrs) - taken):
        raise Unsupported(f"{library} cannot set {min(missing)}")
    out = Slots.of(op.outputs, outputs).nested
    given = {**attrs, "out": out if len(out) > 1 else out[0]}
    keywords = {name: value for name, value in given.items() if taken is None or name in taken}
    try:
        return entry(*Slots.of(op.inputs, inputs).nested, **keywords)
    except Unsupported as lack:
        raise Unsupported(f"{library} {lack}") from None


def entry_for(library: str, table: Mapping[str, T], name: str) -> T:
    if reason := no_entry(library, table, name):
        raise Unsupported(reason)
    return table[name]


def no_entry(library: str, table: Mapping[str, object], name: str) -> str | None:
    return None if name in table else f"{library} has no single function for this operator"


def need(condition: object, lack: str) -> None:
    """`lack` continues a sentence that starts with the library's name."""
    if not condition:
        raise Unsupported(lack)


def single(axes: Sequence[int]) -> int:
    need(len(axes) == 1, "takes exactly one axis")
    return axes[0]


def integers(tensor: Any) -> list[int]:
    """The values of an input that the library takes by value, such as a list of axes."""
    return list(tensor.reshape(-1).tolist())


def reduced(x: Any, axes: Any, noop_with_empty_axes: bool) -> list[int]:
    """The axes to reduce. To both libraries an empty list means all of them."""
    listed = integers(axes)
    need(listed or not (noop_with_empty_axes and x.ndim), "cannot reduce over no axes")
    return listed or list(range(x.ndim))


@functools.cache
def _keywords(entry: Callable[..., Any]) -> frozenset[str] | None:
    """None if the entry takes any keyword."""
    parameters = inspect.signature(entry).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    return frozenset(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)
