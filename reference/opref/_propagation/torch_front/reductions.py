"""ATen's sums, extremes and orderings, in numpy's terms."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opref._propagation.enclosure import Enclosure, is_set
from opref._propagation.numpy_front import TracedArray, reductions
from opref._propagation.numpy_front.elementwise import where
from opref._propagation.rules import casts, ranking
from opref._propagation.torch_front.arithmetic import ignoring_overload
from opref._propagation.torch_front.tensor import name_of
from opref._propagation.trace import current
from opref.dtypes import DTYPES, is_float


def _axes(x: TracedArray, dim: Any) -> Any:
    """No dimensions means all of them, and a scalar may be given one."""
    if dim is None or not x.ndim or dim in ([], ()):
        return None
    return dim if isinstance(dim, int) else tuple(dim)


def _in(dtype: Any, x: TracedArray) -> TracedArray:
    if dtype is None or (is_float(name_of(dtype)) and is_float(x.name)):
        return x
    return x.astype(DTYPES[name_of(dtype)].numpy)


def _over(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(x: TracedArray, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
        return function(_in(dtype, x), _axes(x, dim), keepdims=keepdim)

    return reduce


def _along(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, dim, dtype=None: function(_in(dtype, x), dim).reshape(x.shape)


def _variance(
    x: TracedArray, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> Any:
    lost = 1 if correction is None else correction
    return reductions.variance(x, _axes(x, dim), ddof=lost, keepdims=keepdim)


def _with_mean(
    x: TracedArray, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> Any:
    return _variance(x, dim, correction, keepdim), _over(np.mean)(x, dim, keepdim)


def _extreme(of: Any, index: Any, x: TracedArray, dim: Any = None, keepdim: bool = False) -> Any:
    return of(x) if dim is None else (_over(of)(x, dim, keepdim), _over(index)(x, dim, keepdim))


def _top(x: TracedArray, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    if k is not None and k > x.shape[dim]:
        raise RuntimeError("selected index k out of range")
    values = np.flip(reductions.sort(x, dim), dim) if largest else reductions.sort(x, dim)
    indices = ranking.ranked(x.read(), dim % x.ndim, descending=largest, count=k)
    return values[(*[slice(None)] * (dim % x.ndim), slice(k))], TracedArray.of(indices)


def _sort(x: TracedArray, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    values, indices = _top(x, None, dim, descending)
    if stable and x.read().is_given and x.read().is_finite:
        indices = reductions.argsort(-x if descending else x, dim, stable=True)
    return values, indices


def _kth(x: TracedArray, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    return tuple(np.take(y, [k - 1] if keepdim else k - 1, dim) for y in _top(x, k, dim, False))


def _median(x: TracedArray, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of the two in the middle."""
    if dim is None:
        return _median(x.reshape(-1), 0)[0]
    return _kth(x, (x.shape[dim] + 1) // 2, dim, keepdim)


def _running(ufunc: Any, x: TracedArray, dim: int) -> Any:
    """The indices are left open."""
    values = ufunc.accumulate(x, dim)
    return values, np.empty_like(values, np.int64)


def _running_log_sum(x: TracedArray, dim: int) -> Any:
    """A kernel may keep the logarithm as it goes, and round that at every step."""
    count = x.shape[dim]
    logs = reductions.picked(partial(np.logaddexp.accumulate, axis=dim), x, count, is_largest=False)
    error = (count + 8) * current().rounding * (logs.read().absolute + 1)
    return logs + TracedArray.of(Enclosure(np.zeros(x.shape), error=error))


def _shifted(x: TracedArray, dim: int) -> Any:
    return x - _over(np.max)(x, dim, True) if x.size else x


def _softmax(x: TracedArray, dim: int, half_to_float: bool = False) -> Any:
    terms = np.exp(_shifted(x, dim))
    return terms / _over(np.sum)(terms, dim, True)


def _log_softmax(x: TracedArray, dim: int, half_to_float: bool = False) -> Any:
    shifted = _shifted(x, dim)
    return shifted - np.log(_over(np.sum)(np.exp(shifted), dim, True))


def _attention_weights(x: TracedArray, dim: int, dtype: Any = None) -> Any:
    """Only `scaled_dot_product_attention` calls it, whose kernels keep these in 16 bits."""
    weights = where(np.all(x == -np.inf, dim, keepdims=True), 0.0, _softmax(x, dim))
    return weights.marked(current().dtype)


def _softmax_gradient(grad: Any, y: Any, dim: int, input_dtype: Any) -> Any:
    if is_set(y.read().shared):  # the weights are marked, and so their gradient is
        grad = TracedArray.of(casts.from_rounded_terms(grad.read(), current().dtype))
    return y * (grad - _over(np.sum)(grad * y, dim, True))


def _norm(x: Any, ord: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    return reductions.vector_norm(x, ord, _axes(x, dim), keepdim)


def _bucketize(x: Any, edges: Any, out_int32: bool = False, right: bool = False) -> Any:
    places = np.searchsorted(edges, x, "right" if right else "left")
    return places.astype(np.int32) if out_int32 else places


_FORMULAS: dict[str, Callable[..., Any]] = {
    **{
        name: _over(getattr(np, name))
        for name in ("sum", "mean", "prod", "amax", "amin", "argmax", "argmin", "any", "all")
    },
    "max": partial(_extreme, np.max, np.argmax),
    "min": partial(_extreme, np.min, np.argmin),
    "var": _variance,
    "var_mean": _with_mean,
    "std": lambda *args, **keywords: np.sqrt(_variance(*args, **keywords)),
    "cumsum": _along(np.cumsum),
    "cumprod": _along(np.cumprod),
    "logcumsumexp": _running_log_sum,
    "cummax": partial(_running, np.maximum),
    "cummin": partial(_running, np.minimum),
    "topk": _top,
    "sort": _sort,
    "kthvalue": _kth,
    "median": _median,
    "_softmax": _softmax,
    "_log_softmax": _log_softmax,
    "_safe_softmax": _attention_weights,
    "_softmax_backward_data": _softmax_gradient,
    "linalg_vector_norm": _norm,
    "bucketize": _bucketize,
}

RULES = {name: ignoring_overload(formula) for name, formula in _FORMULAS.items()}
