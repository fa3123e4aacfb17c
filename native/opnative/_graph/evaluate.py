"""Binds a graph's variables by name, to evaluate it or to infer its shapes and dtypes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from opnative._call.arrays import as_array, is_tensor
from opnative._call.binding import Shaped
from opnative._graph.nodes import Entry, GraphNode, Program, walk
from opnative._graph.steps import assume_dtypes, assume_shapes
from opnative.abi._dtypes import as_dtype
from opnative.abi._errors import NativeError
from opnative.abi._info import Array


def as_shape(value: Iterable[int]) -> tuple[int, ...]:
    shape = tuple(map(operator.index, value))
    if not all(0 <= size < 2**63 for size in shape):
        raise ValueError(f"{shape} is not a shape")
    return shape


class Graph:
    """A whole graph. Variables of one name are one argument."""

    def __init__(self, outputs: Sequence[Entry]) -> None:
        self.program = Program(outputs)
        self.variables: dict[str, GraphNode] = {}
        for node in walk(outputs):
            if node.step is None:
                self.variables.setdefault(node.name, node)

    def by_name(self, positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        names = ", ".join(self.variables) or "none"
        if positional and named:
            raise TypeError("give the arguments either all by position or all by name")
        if len(positional) > len(self.variables):
            raise TypeError(f"{len(positional)} are too many: the graph's arguments are {names}")
        for name in named:
            if name not in self.variables:
                raise TypeError(f"the graph has no argument {name!r}: its arguments are {names}")
        given = dict(named) or dict(zip(self.variables, positional, strict=False))
        return {name: value for name, value in given.items() if value is not None}

    def evaluate(self, named: Mapping[str, Any], reference: bool) -> list[Array]:
        given = self.by_name((), named)
        if missing := [name for name in self.variables if name not in given]:
            raise TypeError(f"the graph needs a value for {', '.join(missing)}")
        arrays = {name: as_array(value, f"argument {name}") for name, value in given.items()}
        for name, array in arrays.items():
            shape, dtype = self.variables[name].shape, self.variables[name].dtype
            if shape is not None and shape != array.shape:
                raise ValueError(f"{name} is declared with shape {shape}, but has {array.shape}")
            if dtype is not None and dtype != array.dtype:
                raise ValueError(f"{name} is declared with dtype {dtype}, but has {array.dtype}")
        return self.program.run([arrays[node.name] for node, _ in self.program.sources], reference)

    def infer_shapes(self, given: Mapping[str, Any]) -> tuple[list[Shaped], list[Shaped]]:
        arguments = self._arguments(given, "shape", as_shape)
        untyped = [name for name, x in arguments.items() if x.dtype is None]
        try:
            return self._infer(arguments)
        except NativeError as error:
            assumed = [f"{n} as {arguments[n].dtype}" for n in untyped if arguments[n].dtype]
            if assumed:
                error.add_note(
                    f"took {', '.join(assumed)}: pass arrays, or declare dtypes in var()"
                )
            raise

    def infer_dtypes(self, given: Mapping[str, Any]) -> tuple[list[Shaped], list[Shaped]]:
        """A library plans only with shapes, so missing ones are tried as ones, rank by rank."""
        failures: list[Exception] = []
        for rank in (1, 2, 3, 4):
            arguments = self._arguments(given, "dtype", as_dtype)
            shapeless = [x for x in arguments.values() if x.shape is None]
            for x in shapeless:
                x.fallback = (1,) * rank
            assume_shapes([x for x in shapeless if x.dtype is not None])
            try:
                return self._infer(arguments)
            except (NativeError, ValueError) as error:
                if not shapeless:
                    raise
                failures.append(error)
        failures[0].add_note("shapes were assumed: pass arrays, or declare shapes in var()")
        raise failures[0]

    def _arguments(
        self, given: Mapping[str, Any], field: str, convert: Callable[[Any], Any]
    ) -> dict[str, Shaped]:
        arguments = {n: Shaped(v.shape, v.dtype, free=True) for n, v in self.variables.items()}
        for name, value in given.items():
            if is_tensor(value) and not isinstance(value, type):
                arguments[name] = Shaped.of(as_array(value, name))
            else:
                setattr(arguments[name], field, convert(value))
        return arguments

    def _infer(self, arguments: Mapping[str, Shaped]) -> tuple[list[Shaped], list[Shaped]]:
        outputs = self.program.infer([arguments[node.name] for node, _ in self.program.sources])
        assume_dtypes(list(arguments.values()))
        return list(arguments.values()), outputs
