"""Finds an operator's traits: those that it declares, or else what its reference is seen to do."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

import numpy as np

from opref import Operator
from opref.declare import Trait
from opref.dtypes import Array
from opref.spec import Call

# As numpy, scipy, math and PyTorch name them. A kernel may build any of these from exp.
_EXPONENTIALS = frozenset(
    {"exp", "exp2", "exp10", "expm1", "logaddexp", "logaddexp2", "logsumexp"}
    | {"sinh", "cosh", "tanh", "erf", "erfc", "ndtr", "log_ndtr"}
    | {"expit", "log_expit", "sigmoid", "log_sigmoid", "softplus", "softmax", "log_softmax"}
    | {"elu", "gelu", "silu", "mish"}
)
_WHOLE_DIVISIONS = frozenset({"floor_divide", "remainder", "mod", "fmod"})
_DIVISIONS = frozenset({"divide", "div"})
_ROUNDINGS = frozenset({"floor", "trunc", "fix"})
_NOT_THE_REFERENCE = frozenset({"opconform", "numpy", "ml_dtypes", "scipy", "torch"})


def traits_of(op: Operator, call: Call, inputs: Sequence[Array | None]) -> frozenset[Trait]:
    if op.traits is not None:
        return frozenset(op.traits)
    applied = _functions_applied(op, call, inputs)
    found = set()
    if _EXPONENTIALS.intersection(applied):
        found.add(Trait.EXPONENTIAL)
    if _WHOLE_DIVISIONS.intersection(applied) or _rounds_after_dividing(applied):
        found.add(Trait.ROUNDED_QUOTIENT)
    return frozenset(found)


def _rounds_after_dividing(applied: Sequence[str]) -> bool:
    first_division = next((i for i, name in enumerate(applied) if name in _DIVISIONS), len(applied))
    return not _ROUNDINGS.isdisjoint(applied[first_division:])


def _functions_applied(op: Operator, call: Call, inputs: Sequence[Array | None]) -> list[str]:
    """Evaluate the reference, and name the functions that it applies, in order.

    If it cannot work on the tracing arrays and raises, the list ends there.
    """
    applied: list[str] = []
    tracing = _tracing_array_type(applied)
    copies = [None if x is None else np.array(x).view(tracing) for x in inputs]
    with contextlib.suppress(Exception), _noting_names_in_code(applied):
        op.evaluate(call, copies)
    return applied


def _tracing_array_type(applied: list[str]) -> type[Array]:
    """An array type that adds to `applied` whatever numpy does to it, or to a result made of it."""

    def plain(value: Any) -> Any:
        return np.asarray(value) if isinstance(value, Tracing) else value

    def traced(result: Any) -> Any:
        if type(result) in (tuple, list):
            return type(result)(map(traced, result))
        if isinstance(result, np.ndarray | np.generic):
            return np.asarray(result).view(Tracing)
        return result

    class Tracing(np.ndarray[Any, Any]):
        def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
            if ufunc in (np.power, np.float_power) and not isinstance(args[0], Tracing):
                applied.append("exp")  # a constant to the power of the data
            elif ufunc is np.divmod:  # by name, Python's own would count, which divides sizes
                applied.append("remainder")
            else:
                applied.append(ufunc.__name__.removesuffix(" (vectorized)"))
            keywords = {name: plain(value) for name, value in keywords.items()}
            if "out" in keywords:
                keywords["out"] = tuple(map(plain, keywords["out"]))
            return traced(getattr(ufunc, method)(*map(plain, args), **keywords))

        def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
            applied.append(function.__name__)
            return traced(super().__array_function__(function, types, args, keywords))

    return Tracing


@contextlib.contextmanager
def _noting_names_in_code(applied: list[str]) -> Iterator[None]:
    """Add the names that the reference's own functions refer to, as each of them is called.

    A tracing array does not survive `np.asarray`, and so sees nothing after one. Nor does it see
    `math.exp`, `scipy.special.softmax` or PyTorch.
    """

    def note(frame: FrameType, event: str, _: object) -> None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if event == "call" and package not in _NOT_THE_REFERENCE:
            applied.extend(frame.f_code.co_names)

    if sys.getprofile():  # a profiler is running, and could not be put back
        yield
        return
    sys.setprofile(note)
    try:
        yield
    finally:
        sys.setprofile(None)
