"""What the records of all libraries have in common."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import Enum, auto
from typing import Any, Self, TypeAlias

from opconform._mappings.conversions import UNCHANGED, Conversion
from opconform._model.errors import hint
from opref import Operator
from opref.spec import Spec

# Gets a row's values by parameter, and its tensors by the contract's names. Gives attributes.
Implication: TypeAlias = Callable[[Mapping[str, Any], Mapping[str, Spec]], Mapping[str, Any]]


class RecordError(ValueError):
    """A record does not fit the contract that it spells."""


class Role(Enum):
    """What a parameter takes, which tells where a row writes it."""

    TENSOR = auto()
    TENSOR_LIST = auto()
    SCALAR = auto()  # a number with a dtype of its own, which a row may leave to be drawn
    DTYPE = auto()
    VALUE = auto()  # anything else among a row's attributes


@dataclass(frozen=True)
class Param:
    """One parameter of a foreign function.

    Attributes:
        target: The contract's input or attribute that it is.
        output: Its position among the contract's outputs. A tensor that has a `target` as well is
            updated in place, and a dtype is that of the output.
        fixed: The value that it must have for the contract to apply.
        also: Further values that it may have in a row, which are passed on.
        default: What the function assumes if it is left out.
        optional: It may be left out, or null, even with no default.
    """

    name: str
    role: Role
    _: KW_ONLY
    target: str | None = None
    output: int | None = None
    fixed: Any = None
    also: tuple[Any, ...] = ()
    conversion: Conversion = UNCHANGED
    default: Any = None
    optional: bool = False

    @property
    def is_tensor(self) -> bool:
        return self.role in (Role.TENSOR, Role.TENSOR_LIST)


@dataclass(frozen=True)
class ForeignFunction:
    """One way in which a library's function runs a contract.

    An attribute of the contract that the record does not mention must have its default.

    Attributes:
        params: In the function's order. Left out, they are the contract's, in its order.
        op: The contract's name, which `Spellings` fills in.
        floats_only: For other dtypes, the function is not this contract.
        strict_dtypes: It refuses other dtypes and shapes, where most functions convert them.
        irrelevant: Attributes that the function lacks and that make no difference.
        fillers: Inputs that the function lacks and whose values make no difference, each with the
            input whose shape and dtype it has.
        all_axes: A list of axes that the function lacks, since it always reduces every axis.
        implies: Finds the attributes that follow from the rest of a row. It raises `Inexpressible`
            for a row that is not this contract.
        borrowed: The function is another contract's, and its name does not stand for this one.
        assumed: Nobody wrote this record: it follows from the contract's name alone.
    """

    name: str
    params: Sequence[Param] = ()
    _: KW_ONLY
    op: str = ""
    floats_only: bool = False
    strict_dtypes: bool = False
    irrelevant: Sequence[str] = ()
    fillers: Mapping[str, str] = field(default_factory=dict)
    all_axes: str | None = None
    implies: Implication | None = None
    borrowed: bool = False
    assumed: bool = False

    @classmethod
    def assumed_for(cls, op: Operator) -> Self | None:
        """The record that goes without saying, if the library has such a rule and it fits `op`."""
        return None

    def completed(self, op: Operator) -> Self:
        """With what was left out filled in."""
        return replace(self, op=op.name)

    @property
    def names(self) -> list[str]:
        return [self.name]

    @property
    def implied(self) -> list[str]:
        """The inputs that the function lacks."""
        return [*self.fillers, self.all_axes] if self.all_axes else list(self.fillers)

    def faults(self, op: Operator) -> Iterator[str]:
        """What the record says of `op` that is not so. Each continues "the record ..."."""
        inputs, attrs = [part.name for part in op.inputs], [attr.name for attr in op.attrs]
        for param in self.params:
            if param.target is not None and param.is_tensor:
                yield from unknown("input", [param.target], inputs)
            elif param.target is not None:
                yield from unknown("input or attribute", [param.target], inputs + attrs)
            if param.output is not None and param.output not in range(len(op.outputs)):
                yield f"names output {param.output}, but they go from 0 to {len(op.outputs) - 1}"
        yield from unknown("input", [*self.implied, *self.fillers.values()], inputs)
        yield from unknown("attribute", self.irrelevant, attrs)


def unknown(kind: str, names: Sequence[str], known: Sequence[str]) -> Iterator[str]:
    """A fault for each of `names` that is not among the contract's `known` ones."""
    for name in names:
        if name not in known:
            yield f"names the {kind} {name}, which the contract lacks{hint(name, known)}"
