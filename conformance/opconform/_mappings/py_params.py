"""The parameters of a function that takes tensors in order and the rest by keyword."""

from typing import Any

from opconform._mappings.conversions import TORCH_DTYPE, UNCHANGED, Conversion
from opconform._mappings.records import Param, Role
from opref import Operator


def tensor(target: str, *, optional: bool = False) -> Param:
    """The contract's input `target`."""
    return Param(f"tensor {target}", Role.TENSOR, target=target, optional=optional)


def tensor_list(target: str) -> Param:
    return Param(f"tensor {target}", Role.TENSOR_LIST, target=target)


def keyword(
    name: str,
    target: str | None = None,
    conversion: Conversion = UNCHANGED,
    *,
    default: Any = None,
    optional: bool = False,
) -> Param:
    """The contract's attribute, or its input by value, called `target` or else `name`."""
    target = target or name
    return Param(
        name, Role.VALUE, target=target, conversion=conversion, default=default, optional=optional
    )


def fixed(name: str, value: Any, *, default: Any = None) -> Param:
    """The contract applies only if the keyword is `value`."""
    return Param(name, Role.VALUE, fixed=value, default=default)


def redundant(name: str, *, optional: bool = False) -> Param:
    """A keyword that says only what a row's tensors do, or that has no bearing on the result."""
    return Param(name, Role.VALUE, optional=optional)


def output_dtype(name: str, *, default: str | None = None) -> Param:
    """The keyword that chooses the dtype of the first output."""
    return Param(name, Role.DTYPE, output=0, conversion=TORCH_DTYPE, default=default, optional=True)


def tensors_of(op: Operator) -> list[Param]:
    """The contract's inputs, in order."""
    return [
        tensor_list(part.name) if part.many else tensor(part.name, optional=part.optional)
        for part in op.inputs
    ]


def keywords_of(op: Operator) -> list[Param]:
    """The contract's attributes, with their own names and defaults."""
    return [
        Param(attr.name, Role.VALUE, target=attr.name, default=attr.default, optional=attr.optional)
        for attr in op.attrs
    ]
