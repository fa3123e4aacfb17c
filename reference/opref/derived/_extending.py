"""What a reference uses to say more than its formula does: marks, and rules for functions."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from opref._propagation.numpy_front import RULES, TracedArray
from opref._propagation.numpy_front.operands import computed
from opref._propagation.returned import claimed
from opref._propagation.rules import elementary
from opref._propagation.rules.movement import leaves
from opref._propagation.trace import SHORT_PRODUCTS, Untraceable, current, is_tracing, untraced
from opref.derived._libraries import is_tensor, named_dtype
from opref.dtypes import Array, is_float

_Values = TypeVar("_Values")

# Each registered function, as numpy's own or by PyTorch's name for it, with its rule.
registered: dict[Any, Callable[..., Any]] = {}


def may_round(x: _Values, dtype: Any = None) -> _Values:
    """Mark an intermediate that a kernel may keep in the tensors' dtype, or in a named one.

    On ordinary arrays and tensors it returns its argument.
    """
    name = dtype if dtype is None or str(dtype) in SHORT_PRODUCTS else named_dtype(dtype)
    if name and not (is_float(name) or name in SHORT_PRODUCTS):
        raise ValueError(f"may_round takes a float dtype, not {name}: write a cast to quantise")
    name = name or current().dtype
    if isinstance(x, TracedArray):
        return x.marked(name)  # type: ignore[return-value]
    if is_tracing() and is_tensor(x):
        from opref._propagation.torch_front import marked

        return marked(x, name)  # type: ignore[no-any-return]
    return x


def as_returned(x: _Values, output: int) -> _Values:
    """Let the steps that follow take `x`, which is also a result, as the kernel returned it.

    So codes are judged given the kernel's scale, and weights given its indices. `output` is the
    place of `x` among the results. On ordinary arrays and tensors it returns its argument.
    """
    if isinstance(x, TracedArray):
        return claimed(x, output)  # type: ignore[return-value]
    if is_tracing() and is_tensor(x) and current().returned is not None:
        from opref._propagation.torch_front import through_arrays

        return through_arrays(lambda _, given: claimed(given[0], output), None, [x], {})  # type: ignore[no-any-return]
    return x


def register_rule(
    function: Any, formula: Callable[..., Any] | None = None, *, ulps: float | None = None
) -> Callable[..., Any]:
    """Give an error bound to a function that has none, or another bound to one that has.

    Without `formula` and `ulps` it is a decorator for the formula.

    Args:
        function: One of numpy's, scipy's or PyTorch's, or any other that takes arrays.
        formula: Takes the same arguments, and computes the result with functions that have rules.
        ulps: For an elementwise function of one or two floats: by how much a kernel's may err.

    Returns:
        A function that follows the rule in a reference, and elsewhere is `function`. It is needed
        only for one that neither numpy nor PyTorch dispatches, such as a C extension's.
    """
    if not callable(function):
        raise TypeError(f"register_rule takes the function itself, not {function!r:.60}")
    if formula is None and ulps is None:
        return partial(register_rule, function)
    if ulps is not None and (formula is not None or not 0 <= ulps < np.inf):
        raise ValueError("give register_rule either a formula, or ulps= of 0 or more")
    name = _torch_name(function)
    rule = formula or partial(_within_ulps, name or function, ulps or 0)
    install({name or function: rule})
    return partial(_ruled, function, rule)


def install(rules: dict[Any, Callable[..., Any]]) -> None:
    """Also called in a process that an operator is sent to."""
    registered.update(rules)
    for function, rule in rules.items():
        if isinstance(function, str):
            from opref._propagation.torch_front import USER_RULES

            USER_RULES[function] = rule
        else:
            RULES[function] = rule


def _torch_name(function: Any) -> str | None:
    schema = getattr(getattr(function, "_opoverload", function), "_schema", None)
    if name := getattr(function, "_qualified_op_name", None) or getattr(schema, "name", None):
        return str(name)
    is_torch = str(getattr(function, "__module__", "")).partition(".")[0] == "torch"
    return f"aten::{function.__name__}" if is_torch else None


def _ruled(function: Any, rule: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    has_bounds = any(isinstance(x, TracedArray) or is_tensor(x) for x in leaves([args, keywords]))
    return (rule if is_tracing() and has_bounds else function)(*args, **keywords)


def _within_ulps(function: Any, ulps: float, /, *args: Any, **keywords: Any) -> Any:
    if any(map(is_tensor, args)):
        from opref._propagation.torch_front import through_arrays

        return through_arrays(
            lambda f, arrays: _within_ulps(f, ulps, *arrays), function, args, keywords
        )
    places = [i for i, x in enumerate(args) if isinstance(x, TracedArray)]
    if len(places) not in (1, 2):
        raise Untraceable(
            f"a rule with ulps= is for one or two arrays, but there are {len(places)}"
        )

    def exact(*values: Array) -> Array:
        given = dict(zip(places, values, strict=True))
        with untraced():
            result = function(*(given.get(i, x) for i, x in enumerate(args)), **keywords)
        return np.asarray(result, np.float64)

    if len(places) == 1:
        rule = partial(elementary.applied, elementary.Curve(exact, ulps))
        return computed(rule, None, args[places[0]])
    first, second = (args[i] for i in places)
    return computed(lambda a, b: elementary.on_corners(exact, a, b, ulps), None, first, second)
