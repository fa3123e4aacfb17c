"""Makes a module fit to be judged: the same on every call, and a function of tensors alone."""

import inspect
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

_RESERVED = ("self", "out", "call", "variant")


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002 - the generator that a problem would use
    torch.manual_seed(seed)


def stop_randomness(module: nn.Module) -> None:
    """All but the layers that would change over to their running statistics go into eval mode."""
    for part in module.modules():
        if not any("running_" in name for name, _ in part.named_buffers(recurse=False)):
            part.training = False


def input_names(module: nn.Module, count: int) -> list[str]:
    parameters = inspect.signature(module.forward).parameters.values()
    names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    names += [f"input{i}" for i in range(len(names), count)]
    return [f"{name}_" if name in _RESERVED else name for name in names[:count]]


def of_tensors(module: nn.Module, names: Sequence[str], inputs: Sequence[Any]) -> nn.Module:
    """It takes the tensors among `inputs`, and the floats as attributes. The rest are built in."""
    given = dict(zip(names, inputs, strict=True))
    tensors = [name for name, x in given.items() if isinstance(x, torch.Tensor)]
    others = {name: x for name, x in given.items() if name not in tensors}

    def forward(self: Any, *values: Any, **attrs: float) -> Any:
        arguments = others | attrs | dict(zip(tensors, values, strict=True))
        with torch.no_grad():
            returned = self.model(*(arguments[name] for name in names))
        return tuple(returned) if isinstance(returned, list) else returned

    kinds = inspect.Parameter
    signature = inspect.Signature(
        [kinds(name, kinds.POSITIONAL_OR_KEYWORD) for name in ("self", *tensors)]
        + [kinds(n, kinds.KEYWORD_ONLY, default=x) for n, x in others.items() if type(x) is float]
    )
    vars(forward).update(__signature__=signature, __wrapped__=type(module).forward)
    wrapper = type(type(module).__name__, (nn.Module,), {"forward": forward})()
    wrapper.model = module
    return wrapper
