"""Graph nodes, and walks over them. Nothing here recurses, so a chain may be of any length."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from opnative._call.binding import Shaped
from opnative.abi._info import Array

_serials = itertools.count(1)


def next_serial() -> int:
    """A number above that of every existing node, and below that of every later one."""
    return next(_serials)


class Step(ABC):
    """What a node does. An absent optional input is None."""

    outputs: Sequence[str] = ("output",)
    params: Mapping[str, Any] = {}

    @abstractmethod
    def run(self, inputs: Sequence[Any], reference: bool) -> list[Array]: ...

    @abstractmethod
    def infer(self, inputs: Sequence[Any]) -> list[Shaped]: ...


class GraphNode:
    """Immutable. A node without a step is a variable, which may declare its shape and dtype."""

    __slots__ = ("attrs", "dtype", "inputs", "name", "serial", "shape", "step")

    def __init__(
        self,
        name: str,
        step: Step | None = None,
        inputs: Iterable[Entry | None] = (),
        attrs: Mapping[str, str] | None = None,
    ) -> None:
        self.name, self.step, self.inputs, self.attrs = name, step, tuple(inputs), attrs or {}
        self.serial = next_serial()
        self.shape: tuple[int, ...] | None = None
        self.dtype: np.dtype[Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A node gets a new serial when it is loaded.

        pickle recurses into inputs that it has not met. So whatever holds nodes lists them in
        creation order first, which also keeps their serials in order.
        """
        declared = {"shape": self.shape, "dtype": self.dtype}
        return GraphNode, (self.name, self.step, self.inputs, self.attrs), (None, declared)

    @property
    def entries(self) -> list[Entry]:
        return [(self, i) for i in range(len(self.step.outputs) if self.step else 1)]


Entry: TypeAlias = tuple[GraphNode, int]  # one output of one node


def entry_name(entry: Entry) -> str:
    node, index = entry
    return f"{node.name}_{node.step.outputs[index]}" if node.step else node.name


def walk(outputs: Sequence[Entry], since: int = 0) -> list[GraphNode]:
    """The nodes that `outputs` depend on, inputs first and left to right, as MXNet lists them.

    Nodes older than the serial `since` are left out, with all that they depend on.
    """
    order: list[GraphNode] = []
    seen: set[GraphNode] = set()
    stack = [(node, False) for node, _ in reversed(outputs)]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen and node.serial > since:
            seen.add(node)
            stack.append((node, True))
            stack += [(entry[0], False) for entry in reversed(node.inputs) if entry]
    return order


def in_creation_order(nodes: Iterable[GraphNode]) -> list[GraphNode]:
    """Inputs still come first, and updates in place happen as they would imperatively."""
    return sorted(nodes, key=lambda node: node.serial)


def substitute(outputs: Sequence[Entry], values: Mapping[str, Entry]) -> list[Entry]:
    """A copy of the graph in which the named variables are replaced."""
    new: dict[Entry, Entry] = {}
    for node in in_creation_order(walk(outputs)):
        if node.step is None and node.name in values:
            new[node, 0] = values[node.name]
        elif any(entry in new for entry in node.inputs):
            inputs = [entry and new.get(entry, entry) for entry in node.inputs]
            copy = GraphNode(node.name, node.step, inputs, node.attrs)
            new.update(zip(node.entries, copy.entries, strict=True))
    return [new.get(entry, entry) for entry in outputs]


class Program:
    """The part of a graph that was made after the serial `since`, ready to run.

    Its `sources` are the given placeholders, then whatever else it `captured`: variables, and the
    outputs of older nodes.
    """

    def __init__(
        self, outputs: Sequence[Entry], placeholders: Sequence[Entry] = (), since: int = 0
    ) -> None:
        nodes = [node for node in walk(outputs, since) if node.step]
        inside, given = set(nodes), set(placeholders)
        used = [*(entry for node in nodes for entry in node.inputs if entry), *outputs]
        self.captured = [e for e in dict.fromkeys(used) if e[0] not in inside and e not in given]
        self.sources = [*placeholders, *self.captured]
        self.outputs, self.nodes = list(outputs), in_creation_order(nodes)
        last_use = {e: node for node in self.nodes for e in (*node.entries, *node.inputs) if e}
        self._dead: dict[GraphNode, list[Entry]] = {node: [] for node in nodes}
        for entry in last_use.keys() - set(outputs):
            self._dead[last_use[entry]].append(entry)

    def __getstate__(self) -> dict[str, Any]:
        return {"nodes": self.nodes} | vars(self)  # the nodes first: see GraphNode.__reduce__

    def run(self, sources: Sequence[Array], reference: bool) -> list[Array]:
        return self._visit(sources, lambda step, inputs: step.run(inputs, reference))

    def infer(self, sources: Sequence[Shaped]) -> list[Shaped]:
        return self._visit(sources, lambda step, inputs: step.infer(inputs))

    def _visit(
        self, sources: Sequence[Any], do: Callable[[Any, list[Any]], list[Any]]
    ) -> list[Any]:
        values = dict(zip(self.sources, sources, strict=True))
        for node in self.nodes:
            try:
                results = do(node.step, [entry and values[entry] for entry in node.inputs])
            except Exception as error:
                error.add_note(f"in the graph node {node.name!r}")
                raise
            values.update(zip(node.entries, results, strict=True))
            for entry in self._dead[node]:
                del values[entry]
        return [values[entry] for entry in self.outputs]
