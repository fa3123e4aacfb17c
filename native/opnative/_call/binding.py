"""What the generator needs from an operator, whichever ABI it comes from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from opnative._call.schema import OpDescription
from opnative.abi._info import Array


class Shaped:
    """What inference knows of a tensor so far.

    A `free` one is a variable: the first operator to use it may fill in what is missing, and
    `fallback` is the shape to assume if that operator cannot.
    """

    def __init__(
        self,
        shape: tuple[int, ...] | None = None,
        dtype: np.dtype[Any] | None = None,
        value: Array | None = None,
        free: bool = False,
    ) -> None:
        self.shape, self.dtype, self.value, self.free = shape, dtype, value, free
        self.fallback: tuple[int, ...] | None = None

    @classmethod
    def of(cls, array: Array) -> Shaped:
        return cls(array.shape, array.dtype, array)

    @property
    def known(self) -> bool:
        return self.shape is not None and self.dtype is not None


class Slot(NamedTuple):
    """One input of one call."""

    name: str
    optional: bool = False
    const: bool = False


class Layout(NamedTuple):
    """A call's checked parameters, its inputs in order, and its outputs' name suffixes.

    `defaulted` names the parameters that were not given.
    """

    params: Mapping[str, Any]
    inputs: Sequence[Slot]
    outputs: Sequence[str]
    defaulted: frozenset[str] = frozenset()


class BindingSource(Protocol):
    """What graphs and generated functions need of the `opnative.Library` that they belong to.

    The underscores keep these members out of that class's public interface.
    """

    abi: Literal["opconform", "mxnet"]
    operators: Mapping[str, OpDescription]
    _places: dict[str, tuple[str, str]]  # each operator's namespace and Python name

    def _binding(self, name: str) -> Binding:
        """The library's own operator of this name."""

    def _binding_or_bundled(self, name: str) -> Binding:
        """The same, but a library that lacks the operator borrows the bundled one."""


class Binding(ABC):
    """One operator of one library."""

    op: OpDescription
    owner: BindingSource  # set by the library, when it makes the binding

    def __reduce__(self) -> tuple[Any, ...]:
        return self.owner._binding, (self.op.name,)

    @abstractmethod
    def call(
        self,
        inputs: Sequence[Any],
        values: Sequence[Any],
        out: Any,
        name: object,
        keywords: Mapping[str, Any],
    ) -> Any:
        """The body of the `nd` function.

        `values` follow `op.parameters`, and may be empty; `keywords` adds parameters by name.
        `name` is MXNet's, and means nothing outside a graph.
        """

    @abstractmethod
    def layout(self, params: Mapping[str, Any], count: int) -> Layout:
        """Checks the parameters of a graph node that was given `count` inputs."""

    @abstractmethod
    def complete(self, inputs: Sequence[Shaped | None], layout: Layout) -> None:
        """Fills in the shapes of free inputs, where the others imply them."""

    @abstractmethod
    def infer(self, inputs: Sequence[Shaped | None], layout: Layout) -> list[Shaped]:
        """The outputs for inputs that are all known."""

    def run(self, inputs: Sequence[Array | None], layout: Layout) -> list[Array]:
        result = self.call(inputs, (), None, None, layout.params)
        return result if isinstance(result, list) else [result]

    def run_reference(self, inputs: Sequence[Array | None], layout: Layout) -> list[Array]:
        raise LookupError(f"{self.op.name} names no contract, so the reference cannot run it")
