"""Makes a contract's call in PyTorch or MXNet, by the records of `_mappings`.

A backend has a table with one entry for each operator. An entry is called as the records'
`respell` functions are: with the contract's inputs, and `out` and attributes as keywords.
"""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Generic, TypeVar

from opconform._backends.base import Unsupported, changed_attrs
from opconform._mappings.conversions import LibraryLacks, need
from opconform._mappings.first_release import name_clash
from opconform._mappings.records import ForeignFunction, Param
from opconform._mappings.respelling import number
from opref import Operator
from opref.spec import Attrs, Outputs, Slots

T = TypeVar("T")


class ByParams(Generic[T]):
    """The entry that follows a record's `params`.

    Args:
        op: The contract for which the record was written. A plug-in may replace it, so the inputs
            are matched by position.
        make: Takes the function's tensors, its keywords, and the contract's outputs.
    """

    def __init__(
        self,
        record: ForeignFunction,
        op: Operator,
        make: Callable[[list[Any], dict[str, Any], Any], T],
    ) -> None:
        self._params, self._make = record.params, make
        self._inputs = {part.name: part for part in op.inputs}
        targets = {param.target for param in record.params if param.target}
        self._attrs = targets - self._inputs.keys()
        self._unused = self._inputs.keys() - targets - set(record.implied)
        self.keywords = frozenset({"out", *self._attrs, *record.irrelevant})

    def __call__(self, /, *inputs: Any, out: Any, **attrs: Any) -> T:
        fits = len(inputs) == len(self._inputs) and self._attrs <= attrs.keys()
        need(fits, "is mapped to another operator of this name")
        given = dict(zip(self._inputs, inputs, strict=True))
        for name in sorted(self._unused):
            need(given[name] is None, f"takes no {name}")
        first = inputs[0][0] if inputs and isinstance(inputs[0], list) else next(iter(inputs), None)
        shape = () if first is None else tuple(first.shape)
        tensors, keywords = [], {}
        for param in self._params:
            if param.is_tensor:
                tensors.append(given[str(param.target)])
            elif (value := self._value(param, given, attrs)) is not None:
                keywords[param.name] = param.conversion.to_function(value, shape)
        return self._make(tensors, keywords, out)

    def _value(self, param: Param, inputs: Mapping[str, Any], attrs: Attrs) -> Any:
        """None for a keyword that is left out."""
        if param.target is None:
            return None if param.fixed == param.default else param.fixed
        if param.target in self._attrs:
            return attrs[param.target]
        tensor = inputs[param.target]
        if self._inputs[param.target].scalar:
            return number(tensor)
        return None if tensor is None else tensor.tolist()


def spell(
    library: str,
    table: Mapping[str, Callable[..., T]],
    op: Operator,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    attrs: Attrs,
    lacking: Collection[str] = (),
) -> T:
    """Call the table's entry for `op`, given its tensors and every attribute.

    `lacking` are the outputs that the entry never gives.
    """
    if clash := name_clash(op):
        raise Unsupported(clash)
    entry = entry_for(library, table, op.name)
    taken = _keywords(entry)
    if taken is not None and (missing := changed_attrs(op, attrs) - taken):
        raise Unsupported(f"{library} cannot set {min(missing)}")
    written: Outputs[Any] = Slots.of(op.outputs, outputs)
    slots = Slots.of(op.inputs, inputs).nested
    absent = {part.name for part, slot in zip(op.inputs, slots, strict=True) if slot is None}
    for part in op.outputs:
        if part.name in written.omitted and not (part.only_with in absent or part.name in lacking):
            raise Unsupported(f"{library} cannot do without the output {part.name}")
    out = written.nested
    given = {**attrs, "out": out if len(out) > 1 else out[0]}
    keywords = {name: value for name, value in given.items() if taken is None or name in taken}
    try:
        return entry(*slots, **keywords)
    except LibraryLacks as lack:
        raise Unsupported(f"{library} {lack}") from None


def entry_for(library: str, table: Mapping[str, T], name: str) -> T:
    if reason := no_entry(library, table, name):
        raise Unsupported(reason)
    return table[name]


def no_entry(library: str, table: Mapping[str, object], name: str) -> str | None:
    return None if name in table else f"{library} has no single function for this operator"


@functools.cache
def _keywords(entry: Callable[..., Any]) -> frozenset[str] | None:
    """None if the entry takes any keyword."""
    if isinstance(entry, ByParams):
        return entry.keywords
    parameters = inspect.signature(entry).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    return frozenset(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)
