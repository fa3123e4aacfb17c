"""Sends each of ATen's operators to a rule, or to a decomposition into others that have one."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from opref._propagation.enclosure import given
from opref._propagation.numpy_front.array import TracedArray, is_certain, no_rule, traced
from opref._propagation.rules.movement import leaves, mapped
from opref._propagation.torch_front import arithmetic, moving, reductions, windows
from opref._propagation.torch_front.tensor import TracedTensor, array_of, name_of, tensor_of
from opref._propagation.trace import Untraceable, current
from opref.dtypes import DTYPES, is_float
from opref.spec import Attrs

# By an operator's name without its overload. These take tensors, and the built-in ones arrays.
USER_RULES: dict[str, Callable[..., Any]] = {}
_RULES = {
    f"aten::{name}": rule
    for module in (arithmetic, moving, reductions, windows)
    for name, rule in module.RULES.items()
}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_CASTS = ("aten::_to_copy", "prims::convert_element_type")


def call(function: Callable[..., Any], arrays: Sequence[TracedArray | None], attrs: Attrs) -> Any:
    tensors = [x if x is None else TracedTensor(x) for x in arrays]
    mode = _Propagation()
    with torch.no_grad(), _unfused(), mode:
        returned = function(*tensors, **attrs)
    return mapped(mode.unwrapped, returned)


@contextlib.contextmanager
def _unfused() -> Iterator[None]:
    """Makes attention and recurrent layers call the operators that they stand for."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    had_onednn, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.mkldnn.enabled = had_onednn
        torch.backends.mha.set_fastpath_enabled(was_enabled)


def through_arrays(rule: Callable[..., Any], function: Any, args: Any, keywords: Any) -> Any:
    """Apply a rule for arrays, which gets the function as one of arrays, and then the arguments.

    `function` may be an operator's name.
    """
    if isinstance(function, str):
        namespace, _, name = function.partition("::")
        function = getattr(getattr(torch.ops, namespace), name)

    def of_arrays(*values: Any) -> Any:
        is_array = (isinstance(x, np.ndarray | np.generic) for x in values)
        tensors = [tensor_of(np.asarray(x)) if next(is_array) else x for x in values]
        return array_of(function(*tensors, **keywords))

    arrays = [x.clone().array if isinstance(x, torch.Tensor) else x for x in args]
    with _disable_current_modes():
        return _wrapped(rule(of_arrays, arrays), _float_dtype(arrays, {}))


class _Propagation(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        # Ordinary tensors, such as parameters, are never written to: these take their place.
        self._shadows: dict[int, tuple[Any, TracedArray]] = {}
        self._decomposing: list[Any] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would take seconds to import

    def unwrapped(self, x: Any) -> Any:
        if isinstance(x, TracedTensor):
            return x.array
        if not isinstance(x, torch.Tensor):
            return x
        if id(x) not in self._shadows:
            array = TracedArray.of(given(array_of(x).copy()), name_of(x.dtype))
            self._shadows[id(x)] = x, array
        return self._shadows[id(x)][1]

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), keywords: Any = None) -> Any:
        current().steps += 1
        keywords, name = dict(keywords or {}), op._schema.name
        if rule := USER_RULES.get(name):
            with self:
                return rule(*args, **keywords)
        if outs := [keywords.pop(a.name) for a in op._schema.arguments if a.is_out]:
            return self._written(outs, op.overloadpacket, args, keywords)
        if name.endswith("_") and not name.endswith("__") and op.namespace == "aten":
            return self._in_place(op, args, keywords)
        if name in _CASTS:
            return self._cast(args[0], args[1] if len(args) > 1 else keywords.get("dtype"))
        arrays, options = mapped(self.unwrapped, [args, keywords])
        if op.is_view or name == "aten::_unsafe_view":
            return self._view(op, args, keywords, arrays)
        if (exact := _on_integers(op, arrays, options)) is not None:
            return exact
        if rule := _RULES.get(name):
            return _wrapped(rule(op, *arrays, **options), _float_dtype(arrays, options))
        return self._decomposed(op, args, keywords)

    def _view(self, op: Any, args: Any, keywords: Any, arrays: Any) -> Any:
        if op._can_decompose() or op.namespace != "aten":  # it is a view only at times
            return self._decomposed(op, args, keywords)
        return mapped(TracedTensor, moving.view(op, *arrays, **keywords))

    def _cast(self, x: Any, dtype: Any) -> Any:
        """A decomposition's own casts between floats are no marks: nobody declared them."""
        array = traced(self.unwrapped(x))
        name = name_of(dtype) if dtype else array.name
        if name == array.name or (self._decomposing and is_float(name) and is_float(array.name)):
            return TracedTensor(TracedArray.of(array.read(), name))
        return TracedTensor(array.astype(DTYPES[name].numpy))

    def _in_place(self, op: Any, args: Any, keywords: Any) -> Any:
        _refuse_random(op)
        plain = getattr(torch.ops.aten, op.overloadpacket.__name__.removesuffix("_"), None)
        if plain is None:
            raise no_rule(str(op.overloadpacket))
        if torch.Tag.inplace_view not in op.tags:
            return self._written([args[0]], plain, args, keywords)
        args[0].array = moving.view(plain, args[0].array, *args[1:], **keywords)
        with torch._C._DisableTorchDispatch():
            return op(*args, **keywords)

    def _written(self, targets: list[Any], plain: Any, args: Any, keywords: Any) -> Any:
        with self:
            results = plain(*args, **keywords)
        for target, result in zip(targets, leaves(results), strict=True):
            if target.shape != result.shape:
                raise Untraceable(f"{plain} would resize the tensor that it writes to")
            self.unwrapped(target).assign(self.unwrapped(result))
        return tuple(targets) if len(targets) > 1 else targets[0]

    def _decomposed(self, op: Any, args: Any, keywords: Any) -> Any:
        _refuse_random(op)
        written_out = decomposition_table.get(op) or getattr(op, "impl_aten", None)
        if op._can_decompose():
            written_out = op.decompose
        # A primitive is written in terms of the operator that was decomposed into it.
        if written_out is None or (op.namespace == "prims" and op in self._decomposing):
            raise no_rule(str((*self._decomposing, op)[0].overloadpacket))
        self._decomposing.append(op)
        try:
            with self:
                return written_out(*args, **keywords)
        finally:
            self._decomposing.pop()


def _refuse_random(op: Any) -> None:
    if torch.Tag.nondeterministic_seeded in op.tags and not op._can_decompose():
        raise Untraceable(
            f"{op.overloadpacket} draws random numbers, which no kernel can be held to. "
            "Call .eval() on a module with dropout, or make the random tensor an input"
        )


def _on_integers(op: Any, args: Any, keywords: Any) -> Any:
    """PyTorch's own result, if it is made from integers that are in no doubt, and is such too."""
    every = list(leaves([args, keywords]))
    arrays = [x for x in every if isinstance(x, TracedArray)]
    if not arrays or any(is_float(x.name) or not is_certain(x.read()) for x in arrays):
        return None
    if op.overloadpacket.__name__ in _COMPARISONS:  # whose numbers the trace notes
        return None
    if "empty" in op._schema.name or op is torch.ops.aten._local_scalar_dense.default:
        return None
    _refuse_random(op)
    args, keywords = mapped(
        lambda x: tensor_of(x.read().value) if isinstance(x, TracedArray) else x, [args, keywords]
    )
    results = op(*args, **keywords)
    if any(isinstance(x, torch.Tensor) and x.is_floating_point() for x in leaves(results)):
        return None
    return mapped(
        lambda x: TracedTensor(traced(array_of(x))) if isinstance(x, torch.Tensor) else x, results
    )


def _float_dtype(args: Any, keywords: Any) -> str:
    """That of a float result, by PyTorch's rules: a tensor without dimensions has less say."""
    if keywords.get("dtype") is not None:
        return name_of(keywords["dtype"])
    floats = [x for x in leaves(args) if isinstance(x, TracedArray) and is_float(x.name)]
    names = {x.name for x in floats if x.shape} or {x.name for x in floats}
    if len(names) > 1:
        return "float64" if "float64" in names else "float32"
    return names.pop() if names else name_of(torch.get_default_dtype())


def _wrapped(results: Any, dtype: str) -> Any:
    def wrap(x: Any) -> Any:
        return TracedTensor(TracedArray.of(x.read(), dtype)) if isinstance(x, TracedArray) else x

    return mapped(wrap, results)
