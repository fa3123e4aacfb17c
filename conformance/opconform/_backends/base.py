"""What the harness asks of a backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from opconform._buffers import Buffer
from opref import Operator
from opref._attrs import Attrs


@dataclass(frozen=True)
class Invocation:
    """One call. Tensors are flat and in the contract's order; `attrs` has every attribute.

    An output that shares an input's memory is the same `Buffer` object. `workspace` gives a
    guarded, poisoned buffer of so many bytes. `api` is the name that the row used, if any.
    """

    op: Operator
    inputs: Sequence[Buffer | None]
    outputs: Sequence[Buffer]
    attrs: Attrs
    workspace: Callable[[int], Buffer]
    api: str | None = None


class Unsupported(Exception):
    """The backend lacks the operator, dtype or layout."""


class Rejected(Exception):
    """The backend answered with an error. `status` is its code, if it has codes."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Backend(ABC):
    """Lives in a worker process. A constructor that raises makes the run exit with code 2."""

    def describe(self) -> str:
        """How the backend runs here, for the head of a report."""
        return ""

    @abstractmethod
    def run(self, call: Invocation) -> None:
        """Write the outputs, or raise `Unsupported` or `Rejected`.

        Pass the call through faithfully: never repair or hide what the library does. Any other
        exception counts as the harness's error, not the library's.
        """
