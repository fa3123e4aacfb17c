"""Holds a shape pattern against the rest of its declaration."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from opref.dimensions._expressions import Unreadable, read_expression
from opref.dimensions._form import Form
from opref.dimensions._pattern import Entry, TensorPattern, read_pattern
from opref.dtypes import INTEGERS
from opref.spec import Attr, Input, Output, Signature

_UNNAMED = "..."


def checked(
    form: Form,
    function: Callable[..., Any],
    inputs: Sequence[Input],
    outputs: Sequence[Output],
    signatures: Sequence[Signature],
) -> Form:
    """The form, with the conditions that its structured inputs add. Raises `ValueError`."""
    pattern = read_pattern(form.shapes)
    _check_entries(form, "input", inputs, pattern.inputs)
    if pattern.outputs is not None:
        _check_entries(form, "output", outputs, pattern.outputs)
    elif "call" in inspect.signature(function).parameters or any(o.data_dependent for o in outputs):
        raise ValueError(f"shapes={form.shapes!r}: give the outputs' shapes too, after ->")
    for i, part in enumerate(inputs):
        if part.const:
            raise ValueError(f"a pattern cannot read the const input {part.name}: use a function")
        is_whole = all(signature.inputs[i] in INTEGERS for signature in signatures)
        if part.holds and (part.many or not is_whole):
            raise ValueError(f"{part.name} must be one tensor of integers, for what it holds")
    return with_needs(form, inputs)


def with_needs(form: Form, inputs: Sequence[Input]) -> Form:
    """With the conditions under which its structured inputs can have valid values."""
    conditions = [form.where]
    for part, entry in zip(inputs, read_pattern(form.shapes).inputs, strict=True):
        if part.holds:
            assert isinstance(entry, TensorPattern)
            conditions.append(_needs(form, part, entry))
    return dataclasses.replace(form, where=" and ".join(filter(str.strip, conditions)))


def check_largest(form: Form, attrs: Sequence[Attr]) -> None:
    """Raises `ValueError` if `largest` rules out all the sizes that the conditions allow."""
    caps = [f"{name} <= {most}" for name, most in form.largest.items() if name in form.dimensions]
    if not (caps and form.where):
        return
    given = form.usual_given(attrs)
    capped = dataclasses.replace(form, where=" and ".join([form.where, *caps]))
    if form.solve(given) is not None and capped.solve(given) is None:
        raise ValueError(
            f"largest={dict(form.largest)} conflicts with where={form.where!r}: "
            "no sizes were found that meet both"
        )


def _check_entries(
    form: Form, side: str, parts: Sequence[Input | Output], entries: Sequence[Entry]
) -> None:
    start = f"shapes={form.shapes!r}"
    if len(entries) != len(parts):
        names = ", ".join(part.name for part in parts)
        raise ValueError(f"{start} has {len(entries)} {side} shapes, for the {side}s {names}")
    for part, entry in zip(parts, entries, strict=True):
        if entry is None:
            raise ValueError(f"{start}: give {part.name} the shape that it has when it is present")
        if isinstance(entry, tuple) and not part.many:
            raise ValueError(f"{start}: {part.name} is no list, so its shape takes no [ ]")
        if side == "output" and part.many and not isinstance(entry, tuple):
            raise ValueError(f"{start}: write the members of {part.name} in [ ], or give no ->")


def _needs(form: Form, part: Input, entry: TensorPattern) -> str:
    assert part.holds
    if not isinstance(part.holds.limit, str):
        raise ValueError(f'{part.name} holds {part.holds}, whose limit must be text, such as "V"')
    try:
        names = read_expression(part.holds.limit).names
    except Unreadable as fault:
        raise fault.located(f"the limit of {part.name}", part.holds.limit) from None
    if strange := set(names) - {*form.dimensions, *form.given}:
        raise ValueError(f"{part.name} holds {part.holds}, but {min(strange)} is no dimension")
    axes = [axis.text if axis.is_name else f"({axis.text})" for axis in entry.dimensions]
    length, count = axes[-1] if axes else _UNNAMED, "*".join(axes) or _UNNAMED
    needs = part.holds.needs(length, _UNNAMED if entry.open else count)
    if _UNNAMED in needs and entry.open:
        raise ValueError(f"{part.name} holds {part.holds}, so its dimensions need names, not ...")
    return needs.replace(_UNNAMED, "1")
