"""Arguments that ATen takes both as a tensor and as a number, such as the exponent of `pow`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from opconform._backends.base import Unsupported
from opconform._backends.convention import Parameters
from opconform._backends.torch.aten import AtenCall, takes_number
from opconform._backends.torch.binding import bound, placed
from opconform._backends.torch.callables import operator_name

# Each distinct value costs a call on the whole tensor.
MOST_VALUES = 64


def either_way(call: AtenCall) -> list[str]:
    operator = operator_name(call.overload)
    return [each.name for each in call.arguments if takes_number(operator, each.name)]


def wants_numbers(
    function: Callable[..., Any], parameters: Parameters, call: AtenCall
) -> bool | None:
    """True if the function takes only numbers there, False if only tensors, and else None.

    Without annotations, only a plain call of each kind tells.
    """
    places = placed(call, parameters)
    names = either_way(call)
    written = " ".join(str(parameters[places[n]].annotation) for n in names if n in places)
    numbers = bool(re.search(r"\b(float|int|[Nn]umber|Scalar)\b", written))
    tensors = "Tensor" in written
    if not (numbers or tensors):
        numbers, tensors = (_works(function, parameters, call, as_) for as_ in (names, ()))
    return None if numbers == tensors else numbers


def with_numbers(function: Callable[..., Any], parameters: Parameters, call: AtenCall) -> Any:
    """The result, from one call for each distinct value of the tensors that go as numbers."""
    given = {each.name: each.value for each in call.arguments}
    names = [name for name in either_way(call) if isinstance(given[name], torch.Tensor)]
    others = [x for name, x in given.items() if isinstance(x, torch.Tensor) and name not in names]
    lack = f"the function takes {' and '.join(names)} as a number, which"
    if torch.broadcast_shapes(*(x.shape for x in others)) != call.out.shape:
        raise Unsupported(f"{lack} cannot change the result's shape")
    if any(given[name].dtype != others[-1].dtype for name in names):
        raise Unsupported(f"{lack} has no dtype of its own")
    tensors = [x.cpu() for x in torch.broadcast_tensors(*(given[name] for name in names))]
    groups, firsts = _grouped(tensors)
    if len(firsts) > (1 if "out" in parameters else MOST_VALUES):
        raise Unsupported(f"{lack} cannot stand for so many values")
    result = None
    for group, first in enumerate(firsts or [None]):
        numbers = [1 if first is None else x.reshape(-1)[first].item() for x in tensors]
        values, keywords = bound(_with(call, dict(zip(names, numbers, strict=True))), parameters)
        part = function(*values, **keywords)
        if not isinstance(part, torch.Tensor) or _kind(part) != _kind(call.out):
            return part  # for the caller to say what is wrong with it
        chosen = (groups == group).to(part.device)
        result = part if result is None else torch.where(chosen, part, result)
    return result


def _grouped(tensors: Sequence[torch.Tensor]) -> tuple[torch.Tensor, list[int]]:
    """Each element's group, and each group's first element. By bits, for NaN's and -0's sake."""
    groups = torch.full(tensors[0].shape, -1)
    bits = [x.view(getattr(torch, f"int{8 * x.element_size()}")).reshape(-1) for x in tensors]
    flat, firsts = groups.view(-1), list[int]()
    while len(firsts) <= MOST_VALUES and len(left := (flat < 0).nonzero()):
        first = int(left[0])
        flat[torch.stack([x == x[first] for x in bits]).all(0)] = len(firsts)
        firsts.append(first)
    return groups, firsts


def _kind(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.dtype, tensor.shape, tensor.device.type


def _with(call: AtenCall, values: dict[str, Any]) -> AtenCall:
    arguments = [
        replace(each, value=values[each.name], usual=False) if each.name in values else each
        for each in call.arguments
    ]
    return replace(call, arguments=arguments)


def _works(
    function: Callable[..., Any], parameters: Parameters, call: AtenCall, numbers: Sequence[str]
) -> bool:
    """Whether the function takes ones: as numbers for `numbers`, and else as short vectors."""

    def ones(like: Any) -> torch.Tensor:
        dtype = like.dtype if isinstance(like, torch.Tensor) else first.dtype
        return torch.ones(16, dtype=dtype, device=first.device)

    first, either = call.arguments[0].value, either_way(call)
    plain = {
        each.name: ones(each.value)[0].item() if each.name in numbers else ones(each.value)
        for each in call.arguments
        if each.name in either or isinstance(each.value, torch.Tensor)
    }
    values, keywords = bound(replace(_with(call, plain), out=ones(call.out)), parameters)
    try:
        function(*values, **keywords)
    except Exception:
        return False
    return True
