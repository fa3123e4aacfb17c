"""What the signature of a golden says it takes."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np


def taken_by_torch(function: Any, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes that PyTorch's own function takes. An aten operator has a schema for that."""
    schema = getattr(getattr(function, "default", function), "_schema", None)
    names = {p.name for p in (schema.arguments if schema else _parameters(function))}
    return {name: value for name, value in attrs.items() if name in names}


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return (
            []
            if isinstance(function, np.ufunc)
            else [*inspect.signature(function).parameters.values()]
        )
    except ValueError:
        return []


def positional_names(function: Any) -> list[str]:
    return [p.name for p in _parameters(function) if p.kind <= p.POSITIONAL_OR_KEYWORD]


def takes_outputs(function: Any, attrs: Mapping[str, Any], inputs: int) -> bool:
    """A framework's golden returns its result, and need not have a parameter for `out`."""
    free = [p for p in _parameters(function) if p.kind <= p.VAR_POSITIONAL and p.name not in attrs]
    return any(p.default is p.empty or p.name == "out" for p in free[inputs:]) or any(
        p.kind is p.VAR_POSITIONAL for p in free
    )


def split_by_kind(function: Any, arguments: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    """A row lists the tensors of keyword-only parameters after the others."""
    names = [p.name for p in _parameters(function) if p.kind is p.KEYWORD_ONLY]
    count = len(positional_names(function))
    is_open = any(p.kind is p.VAR_POSITIONAL for p in _parameters(function))
    if is_open or len(arguments) > count + len(names):
        return arguments, {}
    return arguments[:count], dict(zip(names, arguments[count:], strict=False))


def declared_keywords(
    function: Any, keywords: Mapping[str, Any], filled: int = 0
) -> dict[str, Any]:
    """The keywords that the function takes, once its first `filled` parameters are given."""
    parameters = _parameters(function)
    names = {p.name for p in parameters}
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        names = set(keywords)
    names -= set(positional_names(function)[:filled])
    return {name: value for name, value in keywords.items() if name in names}
