"""Reads a plain function's parameters as inputs and attributes."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from opref.derived._libraries import named_dtype
from opref.dtypes import DTYPES
from opref.spec import Attr, Contents, Input

_KINDS = {bool: "bool", int: "int", float: "float", str: "str"}
_AXES = ("axis", "axes", "dim", "dims")
_RESERVED = ("call", "variant")


def parameters(function: Callable[..., Any], count: int) -> tuple[list[Input], list[Attr]]:
    """The first `count` are the inputs, and any others have defaults and are the attributes."""
    try:
        found = list(inspect.signature(function).parameters.values())
    except ValueError:  # a built-in that does not say
        found = [inspect.Parameter("x", inspect.Parameter.VAR_POSITIONAL)]
    inputs: list[Input] = []
    attrs = []
    for each in found:
        if each.kind is each.VAR_POSITIONAL:
            inputs += [Input(f"{each.name}{i}") for i in range(count - len(inputs))]
        elif each.kind is each.VAR_KEYWORD:
            continue
        elif each.kind is not each.KEYWORD_ONLY and (
            len(inputs) < count or each.default is each.empty
        ):
            inputs.append(Input(each.name, optional=each.default is None))
        elif each.default is each.empty:
            raise ValueError(f"give the attribute {each.name} a default")
        elif each.kind is not each.POSITIONAL_ONLY and each.name != "out":
            attrs.append(_attribute(each.name, each.default))
    if len(inputs) != count:
        names = ", ".join(part.name for part in inputs)
        advice = "give an attribute a default"
        if len(inputs) < count:
            advice = "spaces part the dimensions, and commas the inputs"
        takes = f"the function takes {names or 'none'}"
        raise ValueError(f"the shapes are for {count} inputs, but {takes}; {advice}")
    if taken := [attr.name for attr in attrs if attr.name in _RESERVED]:
        raise ValueError(f"an attribute cannot be called {taken[0]}: rename that parameter")
    return inputs, attrs


def _attribute(name: str, default: Any) -> Attr:
    """With a second value to try, which a kernel that ignores the attribute gets wrong."""
    kind: Any = _KINDS.get(type(default), "any")
    if isinstance(default, tuple) and default and all(type(x) is int for x in default):
        kind = "ints"
    samples: tuple[Any, ...] = ()
    if kind == "float":
        samples = (0.1 if abs(default) < 0.01 else float(f"{0.7 * default:.3g}"),)
    elif kind == "int" and default > 1 and name not in _AXES:
        samples = (default // 2,)
    return Attr(name, kind, default, samples=samples, optional=default is None)


def with_samples(attrs: Sequence[Attr], samples: Mapping[str, Sequence[Any]]) -> list[Attr]:
    """The values that the user asks for replace those that were guessed."""
    _check_names("attrs", samples, [attr.name for attr in attrs])
    changed = []
    for attr in attrs:
        if attr.name in samples:
            values = samples[attr.name]
            values = tuple(values) if isinstance(values, list | tuple) else (values,)
            if attr.optional and len(kinds := {_KINDS.get(type(x)) for x in values}) == 1:
                attr = replace(attr, kind=kinds.pop() or "any")  # type: ignore[arg-type]
            choices = (attr.default, *values) if attr.kind == "bool" else ()
            attr = replace(attr, samples=values, choices=tuple(dict.fromkeys(choices)))
        changed.append(attr)
    return changed


def described(inputs: Sequence[Input], stated: Any) -> dict[int, tuple[Input, str | None]]:
    """By position, each input of which `inputs=` says something, and its dtype if that is fixed."""
    names = [part.name for part in inputs]
    if not isinstance(stated, Mapping):
        if isinstance(stated, str) or len(stated) != len(names):
            raise ValueError(f"inputs= needs one entry for each of {', '.join(names)}, or a dict")
        stated = dict(zip(names, stated, strict=True))
    _check_names("inputs", stated, names)
    return {
        i: _described(part, stated[part.name])
        for i, part in enumerate(inputs)
        if stated.get(part.name) is not None
    }


def _described(part: Input, entry: Any) -> tuple[Input, str | None]:
    dtype = None
    is_several = isinstance(entry, tuple | list) and not _is_range(entry)
    for item in entry if is_several else [entry]:
        if isinstance(item, Contents):
            part, dtype = replace(part, holds=item), dtype or "int64"
        elif _is_range(item):
            if not item[0] <= item[1]:
                raise ValueError(f"the range of {part.name} must be (low, high), not {item}")
            part = replace(part, domain=tuple(item))
        else:
            dtype = named_dtype(item)
    return whole_range(part, dtype), dtype


def whole_range(part: Input, dtype: str | None) -> Input:
    """Eight-bit integers are quantised data, which fills its type."""
    if dtype in ("int8", "uint8") and not (part.domain or part.holds):
        return replace(part, domain=DTYPES[dtype].limits)
    return part


def _is_range(item: Any) -> bool:
    return (
        isinstance(item, tuple | list) and len(item) == 2 and all(isinstance(x, Real) for x in item)
    )


def _check_names(keyword: str, given: Mapping[str, Any], names: Sequence[str]) -> None:
    if strange := [name for name in given if name not in names]:
        raise ValueError(f"{keyword}= names {strange[0]}, but there are only {', '.join(names)}")
