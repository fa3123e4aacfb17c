"""The record of an MXNet operator.

The classic operator is used where there is one with the contract's dtypes, and otherwise its
numpy-style counterpart. The few contracts that MXNet writes in Python are the same calls in the
same order, since its Python package cannot be imported beside numpy 2. MXNet gains no operators,
so none is ever assumed.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self, TypeAlias

from opconform._mappings import py_params as py
from opconform._mappings.conversions import need
from opconform._mappings.records import ForeignFunction
from opconform._mappings.respelling import respelling_faults
from opref import Operator
from opref.dtypes import Array


class MXNetCall:
    """One call of an operator. An input may be another call, which stands for its result."""

    def __init__(self, name: str, *inputs: Any, out: Any = None, **params: Any) -> None:
        self.name, self.inputs, self.params = name, inputs, params
        self.out: Sequence[Array] | None = out if isinstance(out, list | None) else [out]


MXNetRespelling: TypeAlias = Callable[..., MXNetCall | list[MXNetCall]]


@dataclass(frozen=True)
class MXNetOperator(ForeignFunction):
    """Only the backend follows it, since no row names one.

    Attributes:
        params: Left out, they are the contract's inputs, then its attributes as keywords.
        aliases: Other operators that run the contract.
        respell: Makes the call where `params` cannot. It takes the operator's name, then what
            `respelling` describes.
    """

    _: KW_ONLY
    aliases: Sequence[str] = ()
    respell: MXNetRespelling | None = None

    def completed(self, op: Operator) -> Self:
        params = tuple(self.params or (*py.tensors_of(op), *py.keywords_of(op)))
        return replace(self, op=op.name, params=params)

    def faults(self, op: Operator) -> Iterator[str]:
        yield from super().faults(op)
        if self.respell:
            yield from respelling_faults(partial(self.respell, self.name), op)

    @property
    def names(self) -> list[str]:
        return [self.name, *self.aliases]


def from_input(name: str, g: Array, x: Array, *, out: Array) -> MXNetCall:
    """Respells the gradient of an elementwise function, for a contract that takes (dy, x)."""
    need((g.shape, g.dtype) == (x.shape, x.dtype), "needs one shape and dtype in a gradient")
    return MXNetCall(name, g, x, out=out)


def from_output(name: str, y: Array, g: Array, *, out: Array) -> MXNetCall:
    """The same, for a contract that takes (y, dy)."""
    return from_input(name, g, y, out=out)
