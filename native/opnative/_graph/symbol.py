"""Symbols: handles on the outputs of a graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from opnative._call.binding import BindingSource
from opnative._graph import arithmetic
from opnative._graph.evaluate import Graph
from opnative._graph.nodes import Entry, GraphNode, entry_name, in_creation_order, substitute, walk
from opnative._graph.scopes import HIDDEN_KEYS
from opnative.abi._errors import InputError
from opnative.abi._info import Array

Shapes = list[tuple[int, ...]]
DTypes = list[np.dtype[Any]]


def _arithmetic(operation: str, reflected: bool = False) -> Callable[[Symbol, Any], Symbol]:
    """The method for one of Python's binary operators."""

    def method(self: Symbol, other: Any) -> Symbol:
        if isinstance(other, np.generic):
            other = other.item()
        if not isinstance(other, Symbol | int | float):
            return NotImplemented  # type: ignore[no-any-return]
        numpy = isinstance(self, NumpySymbol)
        binding = arithmetic.find(self._library, operation, numpy)
        entry = single_entry(self, "an operand")
        if not isinstance(other, Symbol):
            return self._like(arithmetic.with_number(binding, operation, entry, other, reflected))
        check_flavour(other, numpy, binding.op.name, operation)
        pair = [entry, single_entry(other, "an operand")]
        return self._like(arithmetic.of_pair(binding, operation, pair[::-1] if reflected else pair))

    return method


class Symbol:
    """One or more outputs of a graph. `sym.var` and the functions of `sym` make them.

    A symbol never changes. Indexing and iterating give its outputs, not elements. The operators
    ``+ - * / ** < <= > >= == !=`` take symbols and Python numbers, and broadcast.
    """

    __module__ = "opnative"
    __array_ufunc__ = None  # so that `np.float32(2) * symbol` comes here

    def __init__(self, entries: Sequence[Entry], library: BindingSource) -> None:
        self._entries = tuple(entries)
        self._library = library

    @functools.cached_property
    def _graph(self) -> Graph:
        return Graph(self._entries)

    @property
    def _node(self) -> GraphNode | None:
        nodes = {node for node, _ in self._entries}
        return nodes.pop() if len(nodes) == 1 else None

    def _like(self, entries: Sequence[Entry]) -> Self:
        return type(self)(entries, self._library)

    @property
    def name(self) -> str | None:
        """The node's name; None for a group of several nodes."""
        return self._node.name if self._node else None

    @property
    def params(self) -> dict[str, Any]:
        """The operator's parameters. Those of the C ABI are typed, and include the defaults."""
        return dict(self._node.step.params) if self._node and self._node.step else {}

    def attr(self, key: str) -> str | None:
        return self.list_attr().get(key)

    def list_attr(self) -> dict[str, str]:
        """The attributes that the node was given, as strings."""
        return _readable(self._node.attrs) if self._node else {}

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """The attributes of every node of the graph, by its name."""
        return {node.name: _readable(node.attrs) for node in walk(self._entries) if node.attrs}

    def list_arguments(self) -> list[str]:
        """The names of the variables that the graph depends on."""
        return list(self._graph.variables)

    def list_outputs(self) -> list[str]:
        return [entry_name(entry) for entry in self._entries]

    def get_internals(self) -> Self:
        """A group of every output of every node."""
        return self._like([entry for node in walk(self._entries) for entry in node.entries])

    def infer_shape(
        self, /, *shapes: Any, **named: Any
    ) -> tuple[Shapes, Shapes, Shapes] | tuple[None, None, None]:
        """The shapes of the arguments, of the outputs, and an empty list (MXNet's aux states).

        Takes a shape or an array for each argument. All three are None if too little is given.
        """
        arguments, outputs = self._graph.infer_shapes(self._graph.by_name(shapes, named))
        return _all_or_none([x.shape for x in arguments], [x.shape for x in outputs])

    def infer_type(
        self, /, *dtypes: Any, **named: Any
    ) -> tuple[DTypes, DTypes, DTypes] | tuple[None, None, None]:
        """Like `infer_shape`, for dtypes. One left out takes its neighbour's, or float32."""
        arguments, outputs = self._graph.infer_dtypes(self._graph.by_name(dtypes, named))
        return _all_or_none([x.dtype for x in arguments], [x.dtype for x in outputs])

    def eval(self, /, **arrays: Any) -> list[Array]:
        """Runs the graph on the native library, and returns one array for each output."""
        return self._graph.evaluate(arrays, reference=False)

    def eval_reference(self, /, **arrays: Any) -> list[Array]:
        """Like `eval`, with each operator replaced by its contract in `opref`."""
        return self._graph.evaluate(arrays, reference=True)

    def as_np_ndarray(self) -> NumpySymbol:
        """The same outputs, for the operators of the numpy namespaces."""
        return NumpySymbol(self._entries, self._library)

    def as_nd_ndarray(self) -> Symbol:
        """The same outputs, for the operators outside the numpy namespaces."""
        return Symbol(self._entries, self._library)

    def __call__(self, /, *symbols: Symbol, **named: Symbol) -> Self:
        """Composes: a copy of the graph in which symbols stand for its arguments."""
        given = self._graph.by_name(symbols, named)
        values = {name: single_entry(value, f"argument {name}") for name, value in given.items()}
        return self._like(substitute(self._entries, values))

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Self]:
        return (self._like([entry]) for entry in self._entries)

    def __getitem__(self, index: int | str | slice) -> Self:
        if isinstance(index, slice):
            return self._like(self._entries[index])
        if isinstance(index, str):
            names = self.list_outputs()
            if names.count(index) != 1:
                raise ValueError(f"{names.count(index)} outputs are named {index!r}, not one")
            index = names.index(index)
        return self._like([self._entries[index]])

    def __repr__(self) -> str:
        names = ", ".join(dict.fromkeys(node.name for node, _ in self._entries))
        return f"<{type(self).__name__} {names if self._node else f'group [{names}]'}>"

    def __bool__(self) -> bool:
        raise TypeError("a Symbol has no value yet: branch on it with sym.contrib.cond")

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        nodes = in_creation_order(walk(self._entries))  # first: see GraphNode.__reduce__
        return _unpickled, (nodes, type(self), self._entries, self._library)

    def __neg__(self) -> Symbol:
        return self.__mul__(-1)

    def __ne__(self, other: object) -> Symbol:  # type: ignore[override]
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else equal.__eq__(False)

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", True)
    __truediv__, __rtruediv__ = _arithmetic("div"), _arithmetic("div", True)
    __pow__, __rpow__ = _arithmetic("pow"), _arithmetic("pow", True)
    __lt__, __le__ = _arithmetic("less"), _arithmetic("less_equal")
    __gt__, __ge__ = _arithmetic("greater"), _arithmetic("greater_equal")
    __eq__ = _arithmetic("equal")  # type: ignore[assignment]
    __hash__ = object.__hash__


class NumpySymbol(Symbol):
    """A symbol for the operators of the numpy namespaces, which take no other."""

    __module__ = "opnative"


def _unpickled(
    nodes: Sequence[GraphNode], kind: type[Symbol], entries: Sequence[Entry], library: BindingSource
) -> Symbol:
    return kind(entries, library)


def check_flavour(symbol: Symbol, numpy: bool, op: str, function: str) -> None:
    if isinstance(symbol, NumpySymbol) != numpy:
        wanted, given = ("numpy", "legacy") if numpy else ("legacy", "numpy")
        raise TypeError(
            f"{op}, which Python knows as {function}, is a {wanted} operator but was given the "
            f"{given} symbol {symbol!r}: convert it with as_{'np' if numpy else 'nd'}_ndarray()"
        )


def single_entry(value: object, what: str) -> Entry:
    if not isinstance(value, Symbol):
        raise InputError(f"{what} must be a Symbol, not {type(value).__name__}")
    if len(value) != 1:
        raise ValueError(f"{what} must be one tensor, but {value!r} has {len(value)} outputs")
    return value._entries[0]


def _readable(attrs: Mapping[str, str]) -> dict[str, str]:
    return {**attrs, **{key: attrs[f"__{key}__"] for key in HIDDEN_KEYS if f"__{key}__" in attrs}}


def _all_or_none(
    arguments: list[Any], outputs: list[Any]
) -> tuple[list[Any], list[Any], list[Any]] | tuple[None, None, None]:
    if any(item is None for item in (*arguments, *outputs)):
        return None, None, None
    return arguments, outputs, []
