"""The parameters of each version of an operator, from onnx or else from ONNX Runtime."""

import functools
import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from onnx import AttributeProto, numpy_helper

from opconform._onnx.dtypes import DTYPE_ATTRS, name_of


@dataclass(frozen=True)
class Schema:
    """`kinds` has each attribute's `AttributeProto` type. A variadic parameter is the last."""

    since: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    kinds: Mapping[str, int]
    defaults: Mapping[str, Any]


def full_name(domain: str, op_type: str) -> str:
    return op_type if domain in ("", "ai.onnx") else f"{domain}.{op_type}"


def attribute_value(attribute: AttributeProto) -> Any:
    """As `Node.attrs` has it."""
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.name in DTYPE_ATTRS and isinstance(value, int):
        return name_of(value) if value else None
    return tuple(map(_plain, value)) if isinstance(value, list) else _plain(value)


def _plain(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


@functools.cache
def versions(name: str) -> Sequence[Schema]:
    """The newest first. There are none for an operator that neither library knows."""
    found = _standard().get(name) or _of_the_runtime().get(name, [])
    return sorted(map(_schema, found), key=lambda schema: -schema.since)


def _schema(schema: Any) -> Schema:
    defaults = {}
    for name, attribute in schema.attributes.items():
        default = AttributeProto.FromString(attribute._default_value)
        defaults[name] = attribute_value(default) if default.type else None
    return Schema(
        schema.since_version,
        tuple(each.name for each in schema.inputs),
        tuple(each.name for each in schema.outputs),
        {name: int(attribute.type) for name, attribute in schema.attributes.items()},
        defaults,
    )


@functools.cache
def _standard() -> Mapping[str, list[Any]]:
    return _by_name(onnx.defs.get_all_schemas_with_history())


@functools.cache
def _of_the_runtime() -> Mapping[str, list[Any]]:
    if importlib.util.find_spec("onnxruntime") is None:
        return {}
    from onnxruntime.capi import _pybind_state

    return _by_name(_pybind_state.get_all_operator_schema())


def _by_name(schemas: Sequence[Any]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for schema in schemas:
        found.setdefault(full_name(schema.domain, schema.name), []).append(schema)
    return found
