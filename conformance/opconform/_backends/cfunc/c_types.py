"""C's names for types, and the dtypes that they stand for."""

import ctypes
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from opconform._model.dtype_names import NAMES
from opref.dtypes import DTYPES

VOID = "void"

_OF_C = {
    "char": "int8",
    "short": "int16",
    "int": np.dtype(ctypes.c_int).name,
    "long": np.dtype(ctypes.c_long).name,
    "long long": "int64",
    "float": "float32",
    "double": "float64",
    "float complex": "complex64",
    "double complex": "complex128",
    **dict.fromkeys(("bool", "_Bool"), "bool"),
    **dict.fromkeys(("size_t", "uintptr_t"), np.dtype(ctypes.c_size_t).name),
    **dict.fromkeys(("ssize_t", "ptrdiff_t", "intptr_t"), np.dtype(ctypes.c_ssize_t).name),
    **dict.fromkeys(("_Float16", "__fp16", "__half", "half"), "float16"),
    **dict.fromkeys(("__bf16", "__nv_bfloat16"), "bfloat16"),
    VOID: VOID,
}
KNOWN = (*_OF_C, "unsigned", *(f"{name}_t" for name in DTYPES if "int" in name), *DTYPES)

# The word that ends a function's name, and how to write its dtype in a prototype.
SUFFIXES = {
    "f32": "float",
    "f64": "double",
    "f16": "float16",
    "bf16": "bfloat16",
    **{f"{kind}{bits}": f"int{bits}_t" for kind in "is" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}_t" for bits in (8, 16, 32, 64)},
}
_HALVES = {"f16": "float16", "fp16": "float16", "half": "float16", "float16": "float16"}
_HALVES |= {"bf16": "bfloat16", "bfloat16": "bfloat16"}


def dtype_of(words: Sequence[str]) -> str | None:
    """`VOID`, or None if the words are no type. Any dtype's own name is one too."""
    if len(words) == 2 and words[0] == "enum":
        return _OF_C["int"]
    sign = [word for word in words if word in ("signed", "unsigned")]
    rest = [word.replace("_Complex", "complex") for word in words if word not in sign]
    if rest[1:] and rest[-1] == "int" and rest[0] in ("short", "long"):
        rest.pop()
    name = " ".join(rest) or ("int" if sign else "")
    if sign:
        plain = _OF_C.get(name, "") if len(sign) == 1 else ""
        prefix = "u" if sign == ["unsigned"] else ""
        return prefix + plain if plain.startswith("int") else None
    found = _OF_C.get(name) or NAMES.get(name.removesuffix("_t"))
    return found if found == VOID or found in DTYPES else None


def readings(dtype: str, function: str) -> list[str]:
    """The dtypes that a tensor of this C type may have, the likeliest first.

    C passes a 16-bit float as its bits, so the function's name must tell which one it is.
    """
    halves = {_HALVES[word] for word in re.split(r"_+", function.lower()) if word in _HALVES}
    if dtype in ("uint16", VOID) and len(halves) == 1:
        return [*halves, dtype]
    return [dtype, "bool"] if dtype in ("uint8", "int8") else [dtype]


def by_value(dtype: str) -> Any:
    """The type for ctypes, or None if it cannot pass one."""
    numpy = np.dtype(DTYPES[dtype].numpy)
    if numpy.kind in "iub" or dtype in ("float32", "float64"):
        return np.ctypeslib.as_ctypes_type(numpy)
    return None


def is_integer(dtype: str) -> bool:
    return dtype != VOID and np.dtype(DTYPES[dtype].numpy).kind in "iu"
