"""ONNX's numbers for dtypes."""

from onnx import TensorProto

from opconform._mappings.conversions import Inexpressible
from opref.dtypes import DTYPES

# The others have the same name in capitals, without underscores.
_SPELLED = {"FLOAT": "float32", "DOUBLE": "float64"}
_OURS = {name.replace("_", "").upper(): name for name in DTYPES} | _SPELLED
_NAMES = {code: _OURS.get(name, name.lower()) for name, code in TensorProto.DataType.items()}
_CODES = {name: code for code, name in _NAMES.items()}

# The attributes that hold such a number.
DTYPE_ATTRS = frozenset(
    {"to", "dtype", "output_dtype", "output_datatype", "stash_type", "precision"}
    | {"softmax_precision"}
)


def name_of(code: int) -> str:
    return _NAMES.get(code, f"type {code}")


def held_dtype(code: int) -> str:
    """The name of a dtype that tensors can have here."""
    if (name := name_of(code)) not in DTYPES:
        raise Inexpressible(f"opconform has no dtype {name}")
    return name


def code_of(dtype: str) -> int:
    if dtype not in _CODES:
        raise Inexpressible(f"has no {dtype}")
    return int(_CODES[dtype])
