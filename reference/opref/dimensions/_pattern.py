"""Reads a shape pattern such as ``... M K, K N -> ... M N``."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from opref.dimensions._expressions import (
    Condition,
    Expression,
    Sizes,
    Unreadable,
    named,
    read_conditions,
    read_expression,
)
from opref.dtypes import Shape

_ARROW, _ELLIPSIS, _BROADCASTS = "->", "...", "~"
_SIGNS = "+-*/%"
_LEADING = re.compile(r"lead\d+")


@dataclass(frozen=True)
class TensorPattern:
    """One tensor's shape.

    Attributes:
        open: ``...`` stands before its `dimensions`.
        broadcasts: ``~`` stands before them, so that any shape will do which broadcasts to them.
    """

    dimensions: tuple[Expression, ...]
    open: bool = False
    broadcasts: bool = False

    def __str__(self) -> str:
        words = [dimension.text for dimension in self.dimensions]
        text = " ".join([_ELLIPSIS, *words] if self.open else words) or "()"
        return f"{_BROADCASTS}{text}" if self.broadcasts else text

    def axes(self, leading: int) -> tuple[Expression, ...]:
        """Every axis, with ``...`` standing for so many."""
        return (*_leading(leading), *self.dimensions) if self.open else self.dimensions

    def shape(self, sizes: Sizes, leading: int) -> Shape:
        return tuple([axis.value(sizes) for axis in self.axes(leading)])


# For one parameter: a tensor, the members of a list, or None if it is absent.
Entry: TypeAlias = TensorPattern | tuple[TensorPattern, ...] | None


@dataclass(frozen=True)
class Pattern:
    """`outputs` is None if the text has no arrow."""

    inputs: tuple[Entry, ...]
    outputs: tuple[Entry, ...] | None


def tensors_in(entries: tuple[Entry, ...]) -> Iterator[TensorPattern]:
    for entry in filter(None, entries):
        yield from entry if isinstance(entry, tuple) else (entry,)


def shape_of(entry: Entry, sizes: Sizes, leading: int) -> Shape | list[Shape] | None:
    if isinstance(entry, tuple):
        return [member.shape(sizes, leading) for member in entry]
    return None if entry is None else entry.shape(sizes, leading)


def never_negative(pattern: Pattern) -> tuple[Condition, ...]:
    """The conditions that dimensions such as ``H-2`` and ``N//G`` imply."""
    axes = (a for t in tensors_in(pattern.inputs + (pattern.outputs or ())) for a in t.dimensions)
    risky = dict.fromkeys(axis.text for axis in axes if set(axis.text) & set("-/%"))
    return tuple(condition for text in risky for condition in read_conditions(f"{text} >= 0"))


def is_leading(name: str) -> bool:
    """Whether it is one of the names given to the dimensions that ``...`` stands for."""
    return _LEADING.fullmatch(name) is not None


@functools.lru_cache(1024)
def read_pattern(text: str) -> Pattern:
    inputs, arrow, outputs = text.partition(_ARROW)
    start = len(inputs) + len(arrow)
    if _ARROW in outputs:
        raise Unreadable(start + outputs.index(_ARROW), f"there is a second {_ARROW}")
    return Pattern(_entries(inputs, 0), _entries(outputs, start) if arrow else None)


@functools.cache
def _leading(count: int) -> tuple[Expression, ...]:
    return tuple(named(f"lead{i + 1}") for i in range(count))


def _entries(text: str, start: int) -> tuple[Entry, ...]:
    entries: list[Entry] = []
    for part, at in _split(text, start, ","):
        word = part.strip()
        if word == "None":
            entries.append(None)
        elif word.startswith("[") and word.endswith("]"):
            members = _split(word[1:-1], at + part.index("[") + 1, ",")
            entries.append(tuple(_tensor(*member) for member in members))
        else:
            entries.append(_tensor(part, at))
    return tuple(entries)


def _tensor(text: str, start: int) -> TensorPattern:
    if text.lstrip().startswith(_BROADCASTS):
        return replace(_tensor(text.replace(_BROADCASTS, " ", 1), start), broadcasts=True)
    if text.strip() in ("", "()"):
        return TensorPattern(())
    is_open = text.lstrip().startswith(_ELLIPSIS)
    if is_open:
        text = text.replace(_ELLIPSIS, " " * len(_ELLIPSIS), 1)
    if _ELLIPSIS in text:
        raise Unreadable(start + text.index(_ELLIPSIS), "... may only begin a tensor's shape")
    return TensorPattern(tuple(_dimension(*word) for word in _words(text, start)), is_open)


def _words(text: str, start: int) -> list[tuple[str, int]]:
    """Spaces part dimensions, except those beside a sign or within brackets."""
    words: list[tuple[str, int]] = []
    for word, at in _split(re.sub(r"\s", " ", text), start, " "):
        if word and words and (word[0] in _SIGNS or words[-1][0][-1] in _SIGNS):
            first = words[-1][1]
            words[-1] = text[first - start : at - start + len(word)], first
        elif word:
            words.append((word, at))
    return words


def _dimension(text: str, start: int) -> Expression:
    try:
        expression = read_expression(text)
    except Unreadable as fault:
        advice = "; spaces part the dimensions, and commas the tensors" if "," in text else ""
        raise Unreadable(start + fault.offset, fault.cause + advice) from None
    if taken := next(filter(is_leading, expression.names), None):
        raise Unreadable(start, f"the name {taken} is kept for a dimension of ...")
    return expression


def _split(text: str, start: int, separator: str) -> Iterator[tuple[str, int]]:
    """The parts between the separators outside brackets, each with its offset."""
    opened, first = [], 0
    for i, character in enumerate(text):
        if character in "([":
            opened.append(i)
        elif character in ")]":
            if not opened:
                raise Unreadable(start + i, f"this {character} closes nothing")
            opened.pop()
        elif character == separator and not opened:
            yield text[first:i], start + first
            first = i + 1
    if opened:
        raise Unreadable(start + opened[-1], "this bracket is never closed")
    yield text[first:], start + first
