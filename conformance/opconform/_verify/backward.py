"""Turns a differentiable PyTorch kernel into a kernel of its operator's gradients."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opref import Operator


class NotDifferentiable(Exception):
    """The kernel's results give autograd nothing to go back through."""


def with_named_parameters(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """The `apply` of an autograd function, with the parameters of its `forward`.

    By itself it claims to take any attribute by name. Any other kernel is returned as it is.
    """
    import torch

    owner: Any = getattr(kernel, "__self__", kernel)
    if torch.autograd.Function not in getattr(owner, "__mro__", ()):
        return kernel
    if kernel is not owner and kernel.__name__ != "apply":
        return kernel
    takes_context = owner.setup_context is torch.autograd.Function.setup_context
    parameters = list(inspect.signature(owner.forward).parameters.values())
    signature = inspect.Signature(parameters[1:] if takes_context else parameters)

    def apply(*args: Any, **attrs: Any) -> Any:
        bound = signature.bind(*args, **attrs)
        if bound.kwargs:  # they follow a parameter that was left out
            bound.apply_defaults()
        return owner.apply(*bound.args, **bound.kwargs)

    apply.__signature__ = signature  # type: ignore[attr-defined]
    return apply


def gradient_kernel(
    kernel: Callable[..., Any], op: Operator, parameters: Sequence[str]
) -> Callable[..., Any]:
    """A function of the inputs and then of each float output's gradient.

    It returns the gradient of each float input, and then of each of the kernel's `parameters`.
    """
    import torch

    from opconform._backends.torch.callables import TorchCallable

    forward = TorchCallable(kernel)

    def gradients(*tensors: Any, **attrs: Any) -> Any:
        given, incoming = tensors[: len(op.inputs)], tensors[len(op.inputs) :]
        # Detaching keeps the memory and the strides, so the checks of both still apply.
        inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in given]
        leaves = [x for x in inputs if x.requires_grad]
        placed: Any = forward.on(given[0].device, given)
        leaves += [placed.get_parameter(name) for name in parameters]
        with torch.enable_grad():
            pairs = _with_gradients(placed(*inputs, **attrs), incoming)
            found = torch.autograd.grad(
                [y for y, _ in pairs],
                leaves,
                [grad for _, grad in pairs],
                allow_unused=True,
                materialize_grads=True,
            )
        return tuple(found) if len(found) > 1 else found[0]

    gradients.__signature__ = _signature(forward.parameters, op)  # type: ignore[attr-defined]
    return gradients


def _with_gradients(returned: Any, incoming: Sequence[Any]) -> list[tuple[Any, Any]]:
    """Each result that autograd has followed, and the gradient that comes back to it."""
    import torch

    results = returned if isinstance(returned, list | tuple) else [returned]
    floats = [y for y in results if isinstance(y, torch.Tensor) and y.is_floating_point()]
    if len(floats) != len(incoming):
        raise NotDifferentiable(
            f"the kernel must return its float results as tensors: there are {len(incoming)}, "
            f"and it returned {len(floats)}"
        )
    if pairs := [(y, grad) for y, grad in zip(floats, incoming, strict=True) if y.requires_grad]:
        return pairs
    raise NotDifferentiable(
        "the kernel's result has no grad_fn, so it has no gradients to check; wrap it in a "
        "torch.autograd.Function, or leave out backward=True"
    )


def _signature(own: Mapping[str, inspect.Parameter], op: Operator) -> inspect.Signature:
    """Any tensors, and just the attributes that the kernel takes, so that it gets no others."""
    takes_all = any(each.kind is each.VAR_KEYWORD for each in own.values())
    attrs = [attr.name for attr in op.attrs if takes_all or attr.name in own]
    return inspect.Signature(
        [
            inspect.Parameter("tensors", inspect.Parameter.VAR_POSITIONAL),
            *(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in attrs),
        ]
    )
