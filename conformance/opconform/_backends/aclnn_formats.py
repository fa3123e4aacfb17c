"""Tells aclnn the formats that a row gives its tensors. A convolution refuses ND."""

from collections.abc import Sequence
from typing import Any

from opconform._model.case import ApiRow
from opnative.aclnn import AclFunction, AclTensor

# These only name the axes, one letter each, and leave the elements where they are.
_NAMING_AXES = ("NC", "NCL", "NCHW", "NHWC", "HWCN", "NCDHW", "NDHWC")


def labelled(function: AclFunction, arguments: Sequence[Any], row: ApiRow | None) -> list[Any]:
    formats = iter(row.formats if row else ())
    return [
        _labelled(value, next(formats, "ND")) if parameter.type.startswith("aclTensor") else value
        for parameter, value in zip(function.parameters, arguments, strict=True)
    ]


def _labelled(value: Any, format: str) -> Any:
    if isinstance(value, list):
        return [_labelled(member, format) for member in value]
    fits = isinstance(value, AclTensor) and len(value.shape) == len(format)
    return value._replace(format=format) if fits and format in _NAMING_AXES else value
