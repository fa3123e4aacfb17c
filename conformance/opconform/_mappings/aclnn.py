"""The record of an aclnn function."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from enum import StrEnum
from typing import Self

from opconform._mappings import c_params as c
from opconform._mappings.c_params import CParam
from opconform._mappings.records import ForeignFunction, unknown
from opref import Operator


class OpApi(StrEnum):
    """The shared library in which CANN keeps a function."""

    MATH = "opapi_math"
    NN = "opapi_nn"


@dataclass(frozen=True)
class AclnnFunction(ForeignFunction):
    """An invalid call is passed on only where the function is known to refuse it.

    Attributes:
        params: Up to workspaceSize. Left out, they are (self, out) or (self, other, out).
        header: The stem of ``aclnnop/aclnn_<header>.h``. Left out, it is the name in snake case.
        only_if_named: It runs only for a row that names it, and the stand-in does not export it.
        nullable: Inputs that the contract requires, and for which the function accepts NULL.
        other_kernel: It launches another kernel of the same meaning, so a pass would say nothing
            of the contract's own. It runs only for a row that names it. The stand-in exports it.
    """

    params: Sequence[CParam] = ()
    _: KW_ONLY
    header: str = ""
    library: OpApi = OpApi.MATH
    only_if_named: bool = False
    nullable: Sequence[str] = ()
    other_kernel: bool = False

    @classmethod
    def assumed_for(cls, op: Operator) -> Self | None:
        """The function of the same name. The C types of attributes cannot be guessed."""
        if op.attrs or not _tensors_in_order(op):
            return None
        return cls(f"aclnn{pascal_case(op.name)}", assumed=True)

    def completed(self, op: Operator) -> Self:
        header = self.header or re.sub(r"\B(?=[A-Z])", "_", self.name.removeprefix("aclnn")).lower()
        params = tuple(self.params or _tensors_in_order(op))
        return replace(self, op=op.name, params=params, header=header)

    def faults(self, op: Operator) -> Iterator[str]:
        yield from super().faults(op)
        yield from unknown("input", self.nullable, [part.name for part in op.inputs])
        if not self.params:
            yield "must list its parameters, since the contract is not one or two tensors to one"

    def in_place(self) -> Self | None:
        """aclnnInplaceX is aclnnX without the output at its end, which replaces the first input."""
        first, *middle, last = self.params
        if first.name not in ("self", "input") or not (last.is_tensor and last.output == 0):
            return None
        updated = replace(first, name=f"{first.name}Ref", output=0, const=False)
        name = self.name.replace("aclnn", "aclnnInplace")
        return replace(self, name=name, params=(updated, *middle), only_if_named=True)


def pascal_case(name: str) -> str:
    """How CANN writes an operator's name in a graph: relu_grad is ReluGrad."""
    return "".join(word[:1].upper() + word[1:] for word in name.split("_"))


def _tensors_in_order(op: Operator) -> list[CParam]:
    """Empty unless the contract makes one new tensor from one or two."""
    if len(op.inputs) not in (1, 2) or len(op.outputs) != 1:
        return []
    special = any(part.many or part.optional or part.const or part.scalar for part in op.inputs)
    if special or op.outputs[0].many or op.outputs[0].updates or op.data_dependent:
        return []
    inputs = zip(("self", "other"), op.inputs, strict=False)
    return [*(c.tensor(name, part.name) for name, part in inputs), c.output("out")]
