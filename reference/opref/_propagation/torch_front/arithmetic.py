"""ATen's elementwise operators and matrix products, in numpy's terms."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opref._propagation import numpy_front
from opref._propagation.numpy_front import TracedArray, traced
from opref._propagation.numpy_front.elementwise import clip, nan_to_num, where
from opref.dtypes import is_float

_ALIKE = (
    *("abs", "ceil", "copysign", "cos", "cosh", "exp", "exp2", "expm1", "floor", "floor_divide"),
    *("fmax", "fmin", "fmod", "frexp", "hypot", "isinf", "isnan", "ldexp", "log", "log10", "log1p"),
    *("log2", "logaddexp", "maximum", "minimum", "pow", "reciprocal", "remainder", "sign"),
    *("signbit", "sin", "sinh", "sqrt", "tan", "tanh", "trunc", "dot"),
    *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh"),
    *(f"{kind}_{word}" for kind in ("logical", "bitwise") for word in ("and", "or", "xor", "not")),
)


def _scaled(x: Any, factor: Any) -> Any:
    return x if factor == 1 else x * factor


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "floor":
        return a // b
    return a / b if rounding_mode is None else np.trunc(a / b)


def _add_product(bias: Any, a: Any, b: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    product = _scaled(a @ b, alpha)
    return product + _scaled(bias, beta) if beta else product


def _gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "none":
        return x * numpy_front.RULES["ndtr"](x)
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) / 2


def _softplus(x: Any, beta: float = 1, threshold: float = 20) -> Any:
    scaled = _scaled(x, beta)
    return where(scaled > threshold, x, _scaled(np.logaddexp(scaled, 0.0), 1 / beta))


def _scalar(x: TracedArray) -> Any:
    if x.name == "bool":
        return bool(x)
    return float(x) if is_float(x.name) else int(x)


_FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _ALIKE},
    **{name: numpy_front.RULES[name] for name in ("rsqrt", "erf", "erfc")},
    "add": lambda a, b, alpha=1: a + _scaled(b, alpha),
    "sub": lambda a, b, alpha=1: a - _scaled(b, alpha),
    "rsub": lambda a, b, alpha=1: b - _scaled(a, alpha),
    "mul": np.multiply,
    "div": _divide,
    "neg": np.negative,
    "sgn": np.sign,
    "round": lambda x, decimals=0: np.round(x, decimals),
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "equal": lambda a, b: a.shape == b.shape and bool(np.all(a == b)),
    "where": where,
    "masked_fill": lambda x, mask, value: where(mask, TracedArray.of(x.as_assigned(value)), x),
    "clamp": clip,
    "clamp_min": clip,
    "clamp_max": lambda x, max: clip(x, None, max),
    "hardtanh": lambda x, min_val=-1.0, max_val=1.0: clip(x, min_val, max_val),
    "relu": lambda x: clip(x, 0),
    "nan_to_num": lambda x, nan=None, *limits: nan_to_num(x, True, nan or 0.0, *limits),
    "sigmoid": numpy_front.RULES["expit"],
    "silu": lambda x: x * numpy_front.RULES["expit"](x),
    "gelu": _gelu,
    **dict.fromkeys(
        ("hardshrink_backward", "softshrink_backward"),
        lambda grad, x, limit: where(abs(x) <= limit, 0.0, grad),
    ),
    "softplus": _softplus,
    **dict.fromkeys(("mm", "bmm", "mv"), np.matmul),
    **dict.fromkeys(("addmm", "baddbmm", "addmv"), _add_product),
    "_local_scalar_dense": _scalar,
}


def ignoring_overload(formula: Callable[..., Any]) -> Callable[..., Any]:
    """A rule gets the operator itself first. Its first operand may be a plain number."""

    def rule(_: Any, first: Any, *args: Any, **keywords: Any) -> Any:
        return formula(traced(first), *args, **keywords)

    return rule


RULES = {name: ignoring_overload(formula) for name, formula in _FORMULAS.items()}
