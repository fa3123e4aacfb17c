"""What a library says about its operators, as plain data."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]


class TensorFlag(enum.IntFlag):
    OPTIONAL = 1
    LIST = 2
    CONST = 4
    OWN_LENGTH = 8
    BLOCKED = 16


class OpFlag(enum.IntFlag):
    ELEMENTWISE = 1


class AttrType(enum.IntEnum):
    INT = 1
    FLOAT = 2
    BOOL = 3
    STRING = 4
    DTYPE = 5
    INTS = 6
    FLOATS = 7


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. `updates` names the input that an output overwrites."""

    name: str
    description: str
    flags: TensorFlag
    updates: str | None = None

    @property
    def optional(self) -> bool:
        return TensorFlag.OPTIONAL in self.flags

    @property
    def is_list(self) -> bool:
        return TensorFlag.LIST in self.flags

    @property
    def const(self) -> bool:
        return TensorFlag.CONST in self.flags


@dataclass(frozen=True)
class AttrInfo:
    """An attribute. Its default is None when it is required, and a name for a dtype."""

    name: str
    description: str
    type: AttrType
    default: Any = None
    choices: tuple[str, ...] = ()

    @property
    def required(self) -> bool:
        return self.default is None


@dataclass(frozen=True)
class OpInfo:
    """An operator. `contract` names the reference operator, and is `name` unless one was given."""

    index: int
    name: str
    summary: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    attrs: tuple[AttrInfo, ...]
    flags: OpFlag
    count_attr: str | None
    contract: str


class TensorSpec(NamedTuple):
    """A dense tensor without data: enough to plan a call."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class StoredTensor(NamedTuple):
    """A dense tensor that is packed or has a format. `data` holds its bytes as they are stored.

    `shape` and `dtype` are the logical ones. Only a blocked format has a `storage_shape`.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    data: Array
    format: str = "ND"
    storage_shape: tuple[int, ...] = ()
