"""A contract's call as a call of an ATen operator, by the records of `_mappings`."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from opconform._backends.base import Invocation, Unsupported
from opconform._backends.spelling import ByParams, spell
from opconform._backends.torch.callables import operator_name
from opconform._mappings.pytorch import TorchFunction
from opconform._mappings.registry import registry
from opconform._memory.buffers import Buffer
from opref import Operator

# What ATen calls the tensor to write to.
OUTS = ("out", "grad_input")


@dataclass(frozen=True)
class AtenArgument:
    """`usual` says that the value is what leaving the argument out means."""

    name: str
    value: Any
    keyword_only: bool
    optional: bool
    usual: bool


@dataclass(frozen=True)
class AtenCall:
    """Every argument of one overload, in its order. `out` is what could be written to."""

    overload: Any
    arguments: Sequence[AtenArgument]
    out: Any

    def outs_among(self, parameters: Collection[str]) -> list[str]:
        """Those to write to. The gradient of attention has an input called `out`."""
        inputs = {argument.name for argument in self.arguments}
        return [name for name in OUTS if name in parameters and name not in inputs]


@dataclass(frozen=True)
class AtenSpelling:
    """A name that a function may have, and the ATen operator that it stands for.

    `entry` is as in `spelling`, and returns a `partial` of the operator.
    """

    name: str
    operator: str
    entry: Callable[..., Any]

    @property
    def parameter_names(self) -> set[str]:
        """Of all the overloads. In Python's API, `self` is `input`."""
        schemas = (overload._schema for overload in _overloads(self.operator))
        return {"input"}.union(*({each.name for each in schema.arguments} for schema in schemas))

    def returns_all(self, op: Operator) -> bool:
        """`layer_norm` does not, since it keeps its mean and its deviation to itself."""
        return len(op.outputs) - len(self.omits(op)) in self._result_counts

    def omits(self, op: Operator) -> set[str]:
        """The optional outputs, if it returns only the others, as `group_norm` does."""
        optional = {part.name for part in op.outputs if part.optional}
        counts, count = self._result_counts, len(op.outputs)
        return optional if count not in counts and count - len(optional) in counts else set()

    @property
    def _result_counts(self) -> set[int]:
        return {len(overload._schema.returns) for overload in _overloads(self.operator)}

    def call(self, call: Invocation, views: Mapping[Buffer, torch.Tensor]) -> AtenCall:
        """Raises `Unsupported` if the operator cannot express the call."""
        if not self.returns_all(call.op):
            names = ", ".join(part.name for part in call.op.outputs)
            full = [each.name for each in aten_spellings(call.op) if each.returns_all(call.op)]
            advice = f"; {full[0]} does" if full else ""
            raise Unsupported(
                f"{self.name} does not return the contract's outputs ({names}){advice}"
            )
        omitted = self.omits(call.op)
        if wanted := omitted.difference(call.outputs.omitted):
            raise Unsupported(f"{self.name} does not return {min(wanted)}")
        inputs = call.inputs.like(views[buffer] if buffer else None for buffer in call.inputs)
        outputs = call.outputs.like(views[buffer] for buffer in call.outputs)
        table = {call.op.name: self.entry}
        made = spell(f"aten.{self.operator}", table, call.op, inputs, outputs, call.attrs, omitted)
        if not isinstance(made, partial):
            raise Unsupported(f"this call takes more than aten.{self.operator}")
        if (needed := operator_name(made.func)) not in (self.operator, self.name):
            raise Unsupported(f"this call is aten.{needed}, not aten.{self.operator}")
        keywords = {name: value for name, value in made.keywords.items() if name not in OUTS}
        out = next((made.keywords[name] for name in OUTS if name in made.keywords), outputs[0])
        for overload in _overloads(self.operator):
            if (arguments := _matched(overload._schema, made.args, keywords)) is not None:
                return AtenCall(overload, arguments, out)
        raise Unsupported(f"no overload of aten.{self.operator} takes this call")


def aten_spellings(op: Operator) -> Sequence[AtenSpelling]:
    """Empty for a plug-in's operator, whose name may mean anything."""
    return _spellings(op.name) if _is_bundled(op) else ()


def namesake(op: Operator) -> str | None:
    """The contract that PyTorch means by this one's name, if it has no function for this one.

    MXNet's `isnan` gives floats, and that of PyTorch bools.
    """
    if not _is_bundled(op) or _spellings(op.name):
        return None
    return next((record.op for record in registry().pytorch if op.name in record.aten), None)


def takes_number(operator: str, parameter: str) -> bool:
    """Whether some overload has a number where others have a tensor, as `pow`'s exponent."""
    types = {
        str(argument.type)
        for overload in _overloads(operator)
        for argument in overload._schema.arguments[1:]
        if argument.name == parameter
    }
    return any("number" in text for text in types) and any("Tensor" in text for text in types)


def _is_bundled(op: Operator) -> bool:
    """Told by its inputs, since a profile makes a copy of the operator."""
    bundled = registry().operators.get(op.name)
    return bundled is not None and bundled.inputs is op.inputs


@functools.cache
def _spellings(op: str) -> Sequence[AtenSpelling]:
    found = []
    for record in registry().pytorch:
        if record.op != op or record.borrowed:
            continue
        stems = [name.rpartition(".")[2] for name in record.names if name.startswith("torch.")]
        for name in dict.fromkeys([*record.aten, *stems]):
            operator = name if _overloads(name) else record.aten[0]
            if _overloads(operator):
                found.append(AtenSpelling(name, operator, _entry(record, operator)))
    return found


@functools.cache
def _overloads(operator: str) -> Sequence[Any]:
    """Those that return new tensors. The others write to `out`, or serve TorchScript."""
    packet = getattr(torch.ops.aten, operator, None)
    every = [getattr(packet, name) for name in packet.overloads()] if packet else []
    return [
        overload
        for overload in every
        if not overload._schema.is_mutable
        and all(str(result.type) == "Tensor" for result in overload._schema.returns)
    ]


def _entry(record: TorchFunction, operator: str) -> Callable[..., Any]:
    if respell := record.respell_as.get(operator, record.respell):
        return partial(respell, torch)
    make = partial(_plain_call, getattr(torch.ops.aten, operator))
    return ByParams(record, registry().operators[record.op], make)


def _plain_call(packet: Any, tensors: list[Any], keywords: dict[str, Any], _: Any) -> Any:
    return partial(packet, *tensors, **keywords)


def _matched(
    schema: Any, values: Sequence[Any], keywords: Mapping[str, Any]
) -> list[AtenArgument] | None:
    """The schema's arguments with their values, or None if it is not this call's."""
    positional = [argument.name for argument in schema.arguments if not argument.kwarg_only]
    given = dict(zip(positional, values, strict=False)) | dict(keywords)
    names = {argument.name for argument in schema.arguments}
    if len(values) > len(positional) or not given.keys() <= names:
        return None
    arguments = list(_filled(schema, given))
    return arguments if len(arguments) == len(names) else None


def _filled(schema: Any, given: Mapping[str, Any]) -> Iterator[AtenArgument]:
    """Leaves out an argument that has no value, or one of another type."""
    for argument in schema.arguments:
        optional = argument.has_default_value()
        if argument.name not in given and not optional:
            continue
        value = given.get(argument.name, argument.default_value)
        if argument.name in given and not _is_of(str(argument.type), value):
            continue
        if isinstance(value, tuple):  # as the dispatcher passes it
            value = list(value)
        if optional:
            usual = not isinstance(value, torch.Tensor) and value == argument.default_value
        else:
            usual = value is None or value is False
        yield AtenArgument(argument.name, value, argument.kwarg_only, optional, usual)


def _is_of(kind: str, value: Any) -> bool:
    """Only as far as overloads differ: in tensors, lists and None."""
    if value is None:
        return kind.startswith("Optional")
    if "List" in kind or isinstance(value, list | tuple):
        return "List" in kind and isinstance(value, list | tuple)
    return ("Tensor" in kind) == isinstance(value, torch.Tensor)
