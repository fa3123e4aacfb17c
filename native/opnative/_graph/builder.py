"""Makes graph nodes: variables, groups, and the body of every `sym` function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from opnative._call.arrays import as_const
from opnative._call.binding import Binding, BindingSource, Slot
from opnative._call.schema import sent_parameters
from opnative._graph.evaluate import as_shape
from opnative._graph.nodes import Entry, GraphNode
from opnative._graph.scopes import is_annotation, next_name, node_attributes, text_attributes
from opnative._graph.steps import Constant, OpCall
from opnative._graph.symbol import NumpySymbol, Symbol, check_flavour, single_entry
from opnative.abi._dtypes import as_dtype
from opnative.abi._errors import InputError


def variable_function(library: BindingSource) -> Any:
    def var(
        name: str,
        attr: Mapping[str, Any] | None = None,
        shape: Sequence[int] | None = None,
        lr_mult: float | None = None,
        wd_mult: float | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> Symbol:
        """A named argument of a graph.

        A declared `shape` or `dtype` is used by inference and checked by evaluation. Further
        keywords become attributes, and must look like ``__key__``.
        """
        if not isinstance(name, str):
            raise TypeError(f"the name of a variable must be a string, not {name!r}")
        if unknown := [key for key in kwargs if not is_annotation(key)]:
            raise ValueError(f"a variable's own attributes look like __key__, unlike {unknown[0]}")
        own = {k: v for k, v in (("lr_mult", lr_mult), ("wd_mult", wd_mult)) if v is not None}
        node = GraphNode(
            name, attrs=text_attributes(node_attributes({}, {**(attr or {}), **own, **kwargs}))
        )
        node.shape = None if shape is None else as_shape(shape)
        node.dtype = None if dtype is None else as_dtype(dtype)
        return Symbol(node.entries, library)

    return var


def Group(symbols: Sequence[Symbol]) -> Symbol:
    """One symbol that has the outputs of all the given ones."""
    members = list(symbols)
    if not members or not all(isinstance(member, Symbol) for member in members):
        raise InputError("Group takes a non-empty list of symbols")
    return members[0]._like([entry for member in members for entry in member._entries])


def constant(value: Any, name: str) -> Entry:
    return GraphNode(name, Constant(as_const(value, name))), 0


class Builder:
    """The body of one `sym` function."""

    def __init__(self, library: BindingSource, binding: Binding, function: str) -> None:
        self.library, self.binding, self.function = library, binding, function
        self.op = binding.op

    def call(
        self,
        inputs: Sequence[Any],
        values: Sequence[Any],
        name: str | None,
        attr: Mapping[str, Any] | None,
        out: object,
        keywords: Mapping[str, Any],
    ) -> Any:
        op = self.op
        named = {key: value for key, value in keywords.items() if isinstance(value, Symbol)}
        own = {p.name: value for p, value in zip(op.parameters, values, strict=False)}
        own |= {key: value for key, value in keywords.items() if key not in named}
        if op.variadic and inputs and named:
            raise TypeError(f"{op.name} takes its inputs either all by position or all by name")
        if not op.variadic:
            named |= {a.name: x for a, x in zip(op.inputs, inputs, strict=True) if x is not None}
            inputs = ()
        self._check([*inputs, *named.values()])

        name = next_name(name, self.function.lower())
        attrs = sent_parameters(op, node_attributes(sent_parameters(op, own), attr))
        params = {key: value for key, value in attrs.items() if not is_annotation(key)}
        layout = self.binding.layout(params, len(inputs) + len(named))
        if op.count_parameter and op.count_parameter in layout.params:
            attrs.setdefault(op.count_parameter, layout.params[op.count_parameter])

        texts = text_attributes(attrs)
        given = self._match(layout.inputs, inputs, named)
        entries = [
            self._entry(s, x, name, texts) for s, x in zip(layout.inputs, given, strict=True)
        ]
        node = GraphNode(name, OpCall(self.binding, layout), entries, texts)
        result = (NumpySymbol if op.is_numpy else Symbol)(node.entries, self.library)
        return list(result) if op.is_numpy and (len(result) > 1 or op.returns_list) else result

    def _check(self, inputs: Sequence[Any]) -> None:
        takes_numbers = any(argument.const or argument.optional for argument in self.op.inputs)
        for value in inputs:
            if isinstance(value, Symbol):
                check_flavour(value, self.op.is_numpy, self.op.name, self.function)
            elif not takes_numbers:
                single_entry(value, f"{self.op.name}: an input")

    def _match(
        self, slots: Sequence[Slot], inputs: Sequence[Any], named: Mapping[str, Any]
    ) -> list[Any]:
        names = [slot.name for slot in slots]
        if len(inputs) > len(slots):
            raise TypeError(f"{self.op.name} takes {len(slots)} inputs here, not {len(inputs)}")
        for key in named:
            if key not in names:
                listed = ", ".join(names) or "none"
                raise TypeError(f"{self.op.name} has no input {key!r}; it takes {listed}")
        return [*inputs, *(named.get(name) for name in names[len(inputs) :])]

    def _entry(self, slot: Slot, value: Any, node: str, attrs: Mapping[str, str]) -> Entry | None:
        if value is None:
            return None if slot.optional else (GraphNode(f"{node}_{slot.name}", attrs=attrs), 0)
        if slot.const and not isinstance(value, Symbol):
            return constant(value, f"{node}_{slot.name}")
        return single_entry(value, f"{self.op.name}: input {slot.name}")
