"""The types that the generated stubs refer to, as `_t.Float` and so on.

An operator may be called `list` or `range`, so a stub cannot rely on the names of builtins.
Stubs in other people's packages import this module, so it keeps its name.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from opnative._call.schema import NullType, _Null
from opnative._graph.symbol import NumpySymbol, Symbol
from opnative.abi._info import Array

__all__ = ["Any", "Array", "Callable", "Mapping", "NumpySymbol", "Sequence", "Symbol", "_Null"]


class DLPack(Protocol):
    def __dlpack__(self) -> Any: ...


Tensor: TypeAlias = Array | np.generic | DLPack | float | None
ConstTensor: TypeAlias = Tensor | Sequence[float]
Out: TypeAlias = Array | DLPack | Sequence[Array | DLPack] | None
Arrays: TypeAlias = list[Array]

Input: TypeAlias = Symbol | None
ConstInput: TypeAlias = Symbol | ConstTensor
NumpySymbols: TypeAlias = list[NumpySymbol]
Name: TypeAlias = str | None
Attributes: TypeAlias = Mapping[str, Any] | None

Int: TypeAlias = int | np.integer[Any] | NullType | None
Float: TypeAlias = float | np.floating[Any] | NullType | None
Bool: TypeAlias = bool | NullType | None
String: TypeAlias = str | NullType | None
Dtype: TypeAlias = DTypeLike | NullType | None
Ints: TypeAlias = Int | Sequence[int] | Array
Floats: TypeAlias = Float | Sequence[float] | Array
