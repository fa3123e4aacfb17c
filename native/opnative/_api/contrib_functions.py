"""The hand-written part of `contrib`: control flow, and wrappers with MXNet's signatures.

A library gets a wrapper if it has the operator that the wrapper calls.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from opnative._api.docstrings import document, patch_type
from opnative._call.binding import BindingSource
from opnative._graph.builder import constant
from opnative._graph.flow import on_arrays, on_symbols
from opnative._graph.symbol import Symbol
from opnative.abi._errors import InputError

Function = Callable[..., Any]


def _rescale(value: Any, weight: Any) -> Any:
    if not isinstance(value, int | float | np.number):
        return value
    with np.errstate(over="ignore"):
        array = np.array([value], np.float32)
    return weight._like([constant(array, "rescale_grad")]) if isinstance(weight, Symbol) else array


def _adamw(op: Function) -> Function:
    def adamw_update(
        weight: Any, grad: Any, mean: Any, var: Any, rescale_grad: Any, lr: float, eta: float,
        beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, wd: float = 0,
        clip_gradient: float = -1, out: Any = None, name: str | None = None, **kwargs: Any,
    ) -> Any:  # fmt: skip
        return op(
            weight, grad, mean, var, _rescale(rescale_grad, weight), lr=lr, eta=eta, beta1=beta1,
            beta2=beta2, epsilon=epsilon, wd=wd, clip_gradient=clip_gradient, out=out, name=name,
            **kwargs,
        )  # fmt: skip

    return adamw_update


def _mp_adamw(op: Function) -> Function:
    def mp_adamw_update(
        weight: Any, grad: Any, mean: Any, var: Any, weight32: Any, rescale_grad: Any, lr: float,
        eta: float, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, wd: float = 0,
        clip_gradient: float = -1, out: Any = None, name: str | None = None, **kwargs: Any,
    ) -> Any:  # fmt: skip
        return op(
            weight, grad, mean, var, weight32, _rescale(rescale_grad, weight), lr=lr, eta=eta,
            beta1=beta1, beta2=beta2, epsilon=epsilon, wd=wd, clip_gradient=clip_gradient, out=out,
            name=name, **kwargs,
        )  # fmt: skip

    return mp_adamw_update


def _call_multi(
    op: Function, rescale_grad: Any, size: int, keywords: Mapping[str, Any], **lists: Sequence[Any]
) -> Any:
    for name, tensors in lists.items():
        if not isinstance(tensors, list | tuple):
            raise InputError(f"{name} must be a list of tensors, not {type(tensors).__name__}")
    count = size or len(lists["weights"])
    if not count or any(len(tensors) != count for tensors in lists.values()):
        found = ", ".join(f"{name} has {len(tensors)}" for name, tensors in lists.items())
        raise ValueError(f"each list must hold {count or 'one or more'} tensors, but {found}")
    interleaved = [tensor for group in zip(*lists.values(), strict=True) for tensor in group]
    return op(*interleaved, _rescale(rescale_grad, interleaved[0]), num_weights=count, **keywords)


def _multi_adamw(op: Function) -> Function:
    def multi_adamw_update(
        weights: Sequence[Any], grads: Sequence[Any], mean: Sequence[Any], var: Sequence[Any],
        rescale_grad: Any, lrs: Sequence[float], wds: Sequence[float], etas: Sequence[float],
        out: Any = None, name: str | None = None, size: int = 0, **kwargs: Any,
    ) -> Any:  # fmt: skip
        kwargs.update(lrs=lrs, wds=wds, etas=etas, out=out, name=name)
        lists = {"weights": weights, "grads": grads, "mean": mean, "var": var}
        return _call_multi(op, rescale_grad, size, kwargs, **lists)

    return multi_adamw_update


def _multi_mp_adamw(op: Function) -> Function:
    def multi_mp_adamw_update(
        weights: Sequence[Any], grads: Sequence[Any], mean: Sequence[Any], var: Sequence[Any],
        weights32: Sequence[Any], rescale_grad: Any, lrs: Sequence[float], wds: Sequence[float],
        etas: Sequence[float], out: Any = None, name: str | None = None, size: int = 0,
        **kwargs: Any,
    ) -> Any:  # fmt: skip
        kwargs.update(lrs=lrs, wds=wds, etas=etas, out=out, name=name)
        lists = {"weights": weights, "grads": grads, "mean": mean, "var": var}
        return _call_multi(op, rescale_grad, size, kwargs, **lists, weights32=weights32)

    return multi_mp_adamw_update


def _zipfian(op: Function, symbolic: bool) -> Function:
    def for_arrays(
        true_classes: Any, num_sampled: int, range_max: int, ctx: Any = None, *,
        seed: int | None = None,
    ) -> tuple[Any, ...]:  # fmt: skip
        return tuple(op(true_classes, num_sampled=num_sampled, range_max=range_max, seed=seed))

    def for_symbols(
        true_classes: Symbol, num_sampled: int, range_max: int, *, seed: int | None = None
    ) -> tuple[Symbol, ...]:
        return for_arrays(true_classes, num_sampled, range_max, seed=seed)

    return for_symbols if symbolic else for_arrays


_ADAMW = {
    "_adamw_update": _adamw,
    "_mp_adamw_update": _mp_adamw,
    "_multi_adamw_update": _multi_adamw,
    "_multi_mp_adamw_update": _multi_mp_adamw,
}


def _wrap_adamw(library: BindingSource, root: str, name: str, internal: ModuleType) -> Function:
    wrapper = _ADAMW[name](getattr(internal, name))
    document(wrapper, library.operators[name], root == "sym")
    patch_type(wrapper, "rescale_grad", " or float")
    return wrapper


def _wrap_zipfian(library: BindingSource, root: str, generated: Callable[[], Function]) -> Function:
    wrapper = _zipfian(generated(), root == "sym")
    document(wrapper, library.operators["_contrib_rand_zipfian"], root == "sym")
    patch_type(wrapper, "seed", " or None")
    doc = wrapper.__doc__ or ""
    wrapper.__doc__ = doc.replace("None, optional, default=0", "None, optional, default=None")
    return wrapper


def makers(
    library: BindingSource,
    root: str,
    generated: Mapping[str, Callable[[], Function]],
    internal: ModuleType,
) -> dict[str, Callable[[], Function]]:
    """What makes each hand-written function of ``<root>.contrib``, by its name.

    `generated` has the same for the generated functions, and `internal` is ``<root>._internal``.
    """
    flow = on_symbols if root == "sym" else on_arrays
    found: dict[str, Callable[[], Function]] = {
        name: functools.partial(getattr, flow, name) for name in ("foreach", "while_loop", "cond")
    }
    for name in _ADAMW:
        if name in library._places:
            maker = functools.partial(_wrap_adamw, library, root, name, internal)
            found[name.removeprefix("_")] = maker
    found = {name: maker for name, maker in found.items() if name not in generated}
    if "rand_zipfian" in generated:
        plain = generated["rand_zipfian"]
        found["rand_zipfian"] = functools.partial(_wrap_zipfian, library, root, plain)
    return found
