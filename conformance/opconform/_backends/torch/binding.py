"""Tells from a function's parameters how it is to be called, and fits ATen's arguments to them."""

from collections.abc import Sequence
from inspect import Parameter
from typing import Any

import torch

from opconform._backends.base import Unsupported
from opconform._backends.convention import Parameters
from opconform._backends.torch.aten import OUTS, AtenArgument, AtenCall, AtenSpelling
from opconform._backends.torch.callables import TorchCallable
from opref import Operator

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
# The names that say nothing of a convention, since functions of both have them.
_NEUTRAL = {"x", "y", "out"}


def follows_contract(
    kernel: TorchCallable, op: Operator, spellings: Sequence[AtenSpelling]
) -> bool:
    """Whether a function for `op` has the contract's parameters, rather than those of ATen."""
    if not spellings:
        return True
    if not kernel.parameters:
        return False
    names = kernel.parameters.keys() - _NEUTRAL
    own = {part.name for part in op.inputs} | {attr.name for attr in op.attrs}
    atens = set[str]().union(*(spelling.parameter_names for spelling in spellings))
    if lead := len(names & own) - len(names & atens):
        return lead > 0
    if kernel.name != op.name and any(kernel.name == each.name for each in spellings):
        return False
    if any(p.kind is p.VAR_POSITIONAL for p in kernel.parameters.values()):
        return True
    inputs = [name for name in _positional(kernel.parameters) if name not in OUTS]
    needed = [name for name in inputs if kernel.parameters[name].default is Parameter.empty]
    attrs = {attr.name for attr in op.attrs}
    return len(set(needed) - attrs) <= len(op.inputs) <= len(inputs)


def nearest_name(kernel: TorchCallable, op: Operator, spellings: Sequence[AtenSpelling]) -> str:
    """The ATen name that a function stands for, if it was given under the contract's."""

    def likeness(spelling: AtenSpelling) -> tuple[int, bool, bool]:
        shared = len(kernel.parameters.keys() & spelling.parameter_names)
        return shared, kernel.name in (spelling.name, spelling.operator), spelling.returns_all(op)

    return max(spellings, key=likeness).name


def placed(call: AtenCall, parameters: Parameters) -> dict[str, str]:
    """For each argument that is passed, the function's parameter. Raises `Unsupported`.

    Names come first. Then a tensor goes by its position, and so does any other value unless the
    parameter there has a default: that one may be a block size, or `inplace`.
    """
    names = {argument.name for argument in call.arguments}
    free = [name for name in _positional(parameters) if name not in names and name not in OUTS]
    places = {}
    for argument in call.arguments:
        if argument.name in parameters:
            places[argument.name] = argument.name
        elif free and not argument.keyword_only and _may_fill(argument, parameters[free[0]]):
            places[argument.name] = free.pop(0)
    for name, parameter in parameters.items():
        needed = parameter.default is Parameter.empty and parameter.kind not in _VARIADIC
        if needed and name not in (*places.values(), *OUTS):
            raise Unsupported(f"the function needs {name}, which {call.overload} does not have")
    return places


def bound(call: AtenCall, parameters: Parameters) -> tuple[list[Any], dict[str, Any]]:
    """The arguments for a function with these parameters. Raises `Unsupported`."""
    places = placed(call, parameters)
    keywords = {places[each.name]: each.value for each in call.arguments if each.name in places}
    for name, value in keywords.items():
        # In Python's API a loss's reduction is a word, and in ATen a number.
        if isinstance(parameters[name].default, str) and isinstance(value, int):
            raise Unsupported(f"the function's {name} is a word, and that of ATen a number")
    keywords |= dict.fromkeys(call.outs_among(parameters), call.out)
    values = []
    for name in _positional(parameters):
        if name not in keywords:
            break
        values.append(keywords.pop(name))
    rest = [each for each in call.arguments if each.name not in places]
    if not parameters or any(p.kind is p.VAR_POSITIONAL for p in parameters.values()):
        # What is optional goes by name, since Python's API often takes it in no other way.
        values += [each.value for each in rest if not (each.optional or each.keyword_only)]
        rest = [each for each in rest if each.optional or each.keyword_only]
    if not parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        keywords |= {each.name: each.value for each in rest if not each.usual}
    elif lost := [each for each in rest if not _may_be_left_out(each)]:
        raise Unsupported(f"the function has no parameter {lost[0].name} of {call.overload}")
    return values, keywords


def passed(call: AtenCall, parameters: Parameters) -> list[AtenArgument]:
    """The call's arguments, but for a `dtype` that the function does not get."""
    if not parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        return list(call.arguments)
    places = placed(call, parameters)
    return [each for each in call.arguments if each.name in places or not _is_dtype(each)]


def _positional(parameters: Parameters) -> list[str]:
    return [name for name, parameter in parameters.items() if parameter.kind in _POSITIONAL]


def _may_fill(argument: AtenArgument, parameter: Parameter) -> bool:
    return parameter.default is Parameter.empty or isinstance(argument.value, torch.Tensor)


def _may_be_left_out(argument: AtenArgument) -> bool:
    """Without `dtype`, the result has ATen's usual one, which is often the contract's."""
    return argument.usual or _is_dtype(argument)


def _is_dtype(argument: AtenArgument) -> bool:
    return argument.name == "dtype" and argument.optional
