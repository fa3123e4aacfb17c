"""How a value changes between a foreign function's parameter and the contract."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from opconform._model.dtype_names import NUMBERED
from opref.dtypes import DTYPES, Shape

# PyTorch's ScalarType. torch_npu numbers further dtypes as CANN does, from 256 on.
_SCALAR_TYPES = {
    0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32",
    7: "float64", 11: "bool", 15: "bfloat16", 23: "float8_e5m2", 24: "float8_e4m3fn",
    **{256 + number: name for number, name in NUMBERED.items()},
}  # fmt: skip


class Inexpressible(ValueError):
    """A contract's call has no counterpart in a foreign function, or the other way round."""


class LibraryLacks(Inexpressible):
    """Its message continues a sentence that starts with the library's name."""


def need(condition: object, lack: str) -> None:
    if not condition:
        raise LibraryLacks(lack)


def only(condition: object, case: str) -> None:
    """For a record's `implies`. `case` continues "the function is this contract only ..."."""
    if not condition:
        raise Inexpressible(case)


@dataclass(frozen=True)
class Conversion:
    """Both directions take a value and the shape of the contract's first input."""

    to_contract: Callable[[Any, Shape], Any]
    to_function: Callable[[Any, Shape], Any]
    words: Sequence[str] = ()  # those of `numbered`


def _unchanged(value: Any, _: Shape) -> Any:
    return value


def _single(axes: Sequence[int], _: Shape) -> int:
    need(len(axes) == 1, f"takes one axis, not {len(axes)}")
    return axes[0]


def _all_if_empty(axes: Sequence[int], shape: Shape) -> Sequence[int]:
    return tuple(range(len(shape))) if axes == () else axes


def _not_empty(axes: Sequence[int], shape: Shape) -> Sequence[int]:
    need(axes or not shape, "reads an empty list of axes as all of them")
    return axes


def _trailing(dims: Sequence[int], shape: Shape) -> Shape:
    return (1,) * (len(dims) - len(shape)) + shape[max(len(shape) - len(dims), 0) :]


def _not_zero(threshold: float, _: Shape) -> float:
    if abs(threshold) <= 2**-23:
        raise Inexpressible("with a threshold of 0, or within 2^-23 of it, aclnn runs relu_grad")
    return threshold


def numbered(*words: str) -> Conversion:
    """The function takes a number: the position of the contract's word among `words`."""

    def word(code: Any, _: Shape) -> str:
        if code not in range(len(words)):
            raise Inexpressible(f"{code!r:.60} is not a number from 0 to {len(words) - 1}")
        return words[int(code)]

    return Conversion(word, lambda given, _: words.index(given), words)


def _torch_dtype(dtype: Any, _: Shape) -> Any:
    return _SCALAR_TYPES.get(dtype, str(dtype)) if isinstance(dtype, int) else dtype


def _negated(value: Any, _: Shape) -> Any:
    if not isinstance(value, int | float):
        raise Inexpressible(f"{value!r:.60} is not a number")
    return -value


UNCHANGED = Conversion(_unchanged, _unchanged)
NEGATED = Conversion(_negated, _negated)
# A row may write a dtype as PyTorch's number for it.
TORCH_DTYPE = Conversion(_torch_dtype, _unchanged)
# The function takes one axis, and the contract a list.
SINGLE_AXIS = Conversion(lambda axis, _: (axis,), _single)
# To the function, an empty list of axes means all of them.
EMPTY_MEANS_ALL = Conversion(_all_if_empty, _not_empty)
# The function takes CANN's number of a dtype as an integer. A contract accepts that too.
DTYPE_NUMBER = Conversion(_unchanged, lambda name, _: DTYPES[name].cann)
NONZERO_THRESHOLD = Conversion(_unchanged, _not_zero)
# The kernel reads only the length of normalized_shape, while aclnn checks its values.
TRAILING_SHAPE = Conversion(_unchanged, _trailing)
