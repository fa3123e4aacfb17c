"""What differs between functions, modules, compiled functions and registered operators."""

import contextlib
import copy
import inspect
import sys
from collections.abc import Iterable
from inspect import Parameter
from typing import Any

import torch

from opconform._backends.convention import Parameters, parameters_of
from opconform._backends.kernels import UserFunction


class TorchCallable:
    """A user's kernel.

    Attributes:
        name: What it calls itself, which may be nothing.
        parameters: Empty if it does not say, as PyTorch's built-in functions do not.
    """

    def __init__(self, function: UserFunction) -> None:
        self._function = function
        self._copies: dict[tuple[torch.device, torch.dtype | None], UserFunction] = {}
        inner = _unwrapped(function)
        schema = getattr(inner, "_schema", None)
        self.name = operator_name(inner)
        self.parameters = _declared(schema) if schema is not None else _told(inner)

    def on(self, device: torch.device, inputs: Iterable[torch.Tensor]) -> UserFunction:
        """What to call. A module is copied, and its floats get the first float input's dtype."""
        if not isinstance(self._function, torch.nn.Module):
            return self._function
        dtype = next((x.dtype for x in inputs if x.is_floating_point()), None)
        if (device, dtype) not in self._copies:
            self._copies[device, dtype] = copy.deepcopy(self._function).to(device, dtype)
        return self._copies[device, dtype]


def operator_name(function: Any) -> str:
    """An overload is called `sum.dim_IntList`, and its operator `sum`."""
    return str(getattr(function, "__name__", "")).partition(".")[0]


def always_compiling() -> contextlib.AbstractContextManager[object]:
    """After eight kinds of input, `torch.compile` would run the plain function in silence."""
    if (dynamo := sys.modules.get("torch._dynamo")) is None:
        return contextlib.nullcontext()
    limits = dict.fromkeys(("cache_size_limit", "accumulated_cache_size_limit"), 1 << 20)
    patch: contextlib.AbstractContextManager[object] = dynamo.config.patch(limits)
    return patch


def _unwrapped(function: Any) -> Any:
    """The object that knows the parameters. Those around it take `*args` and `**kwargs`."""
    if isinstance(function, torch.nn.Module):
        return getattr(function, "_orig_mod", function).forward  # under torch.compile
    if isinstance(function, torch._ops.OpOverloadPacket):
        first, *others = function.overloads()
        return function if others else getattr(function, first)
    inner = inspect.unwrap(function)
    return getattr(inner, "_opoverload", function)  # of torch.library.custom_op


def _told(function: Any) -> Parameters:
    if isinstance(function, torch._ops.OpOverloadPacket):
        return {}
    return parameters_of(function)


def _declared(schema: Any) -> Parameters:
    """A registered operator's parameters. An annotation is the text of the schema's type."""
    return {
        argument.name: Parameter(
            "_",  # a schema may use names that Python reserves, such as `from`
            Parameter.KEYWORD_ONLY if argument.kwarg_only else Parameter.POSITIONAL_OR_KEYWORD,
            default=argument.default_value if argument.has_default_value() else Parameter.empty,
            annotation=str(argument.type),
        )
        for argument in schema.arguments
    }
