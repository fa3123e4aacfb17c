"""Cells as entries, one per tensor slot, and their alignment with the slots.

An entry for a tensor list may be a group, which is a `list` here. Results are cached and shared,
so nothing may change them.
"""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from opconform._casefiles import limits
from opconform._casefiles.cells import misreadings
from opconform._casefiles.cells.grammar import evaluate
from opconform._casefiles.row import Problem, Row, shown
from opconform._model.dtype_names import NAMES
from opconform._model.sources import Range
from opref.dtypes import Shape

Entries: TypeAlias = tuple[Any, ...]
Parser: TypeAlias = Callable[[str], Entries]

_cached = functools.lru_cache(512)
_SIZE = "(?:0|[1-9][0-9]{0,17})"
_PLAIN_SHAPE = rf"\((?:{_SIZE}, ?){{1,16}}{_SIZE}?\)"
_PLAIN_SHAPES = re.compile(rf"\((?:{_PLAIN_SHAPE}, ?){{1,64}}(?:{_PLAIN_SHAPE})?\)")
_CROSSED = re.compile(rf"{_SIZE}(?: ?[xX\u00d7] ?{_SIZE})+")  # 33x65, as ids write a shape
_PACKAGE = re.compile(r"\b(?:torch|numpy|np)\.")


def _entries(value: Any, convert: Callable[[Any], Any], *, flat: bool = False) -> Entries:
    """One entry per slot, converted. A group, for a list of tensors, becomes a list.

    With `flat`, an entry is itself a tuple of numbers, and only deeper nesting is a group.
    """
    if value is None:
        return ()
    items = value if isinstance(value, tuple) else (value,)
    grouped = _nested if flat else lambda item: isinstance(item, tuple)
    if len(items) > limits.TENSORS or sum(len(i) for i in items if grouped(i)) > limits.TENSORS:
        raise Problem(f"the cell describes more than {limits.TENSORS:,} tensors")

    def one(item: Any) -> Any:
        return None if item is None else convert(item)

    return tuple([list(map(one, item)) if grouped(item) else one(item) for item in items])


def _nested(value: Any) -> bool:
    return isinstance(value, tuple) and tuple in map(type, value)


def _lone(value: Any) -> Any:
    """Wrap a flat tuple that has a number in it, since that is one entry."""
    flat = isinstance(value, tuple) and not _nested(value) and value.count(None) < len(value)
    return (value,) if flat else value


def _integer(value: Any) -> int:
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is not int:
        raise Problem(f"{shown(value)} is not an integer")
    if not -(2**63) <= value < 2**63:
        raise Problem(f"{shown(value)} does not fit in 64 bits")
    return value


def _integers(value: Any) -> Shape:
    return tuple(map(_integer, value)) if isinstance(value, tuple) else (_integer(value),)


def _shape(value: Any) -> Shape:
    shape = _integers(value)
    if len(shape) > 64:
        raise Problem(f"a shape has {len(shape):,} dimensions")
    if shape and min(shape) < 0:
        advice = f"; a spreadsheet makes that of ({-shape[0]})" if type(value) is int else ""
        raise Problem(f"the shape {shown(shape)} has a negative size{advice}")
    return shape


def _numbers(value: Any) -> tuple[Any, ...]:
    items = value if isinstance(value, tuple) else (value,)
    for item in items:
        if item is not None and not isinstance(item, int | float):
            raise Problem(f"{shown(item)} is not a number")
    return tuple([int(item) if type(item) is bool else item for item in items])


def _range(value: Any) -> Range:
    numbers = _numbers(value) or (None,)
    low, high, *extras = numbers * 2 if len(numbers) == 1 else numbers
    planted = tuple([extra for extra in extras if extra is not None])
    return Range(-2 if low is None else low, 2 if high is None else high, planted)


def _tolerance(value: Any) -> Any:
    if not isinstance(value, int | float) or not value >= 0:
        raise Problem(f"a tolerance must be a number that is not negative, not {shown(value)}")
    return float(value)


def _pair(value: Any) -> tuple[float | None, ...]:
    pair = (*_numbers(value), None, None)[:2]
    return tuple(None if number is None else _tolerance(number) for number in pair)


def _string(value: Any) -> str:
    if not isinstance(value, str):
        raise Problem(f"expected a name, not {shown(value)}")
    return value


@_cached
def shapes(text: str) -> Entries:
    if _PLAIN_SHAPES.fullmatch(text):  # shapes seldom recur, so the cache cannot save the parsing
        groups = text[1:].replace(",", " ").replace("(", " ").split(")")[:-2]
        return tuple([tuple(map(int, group.split())) for group in groups])
    if _CROSSED.fullmatch(text):
        return (_shape(tuple(map(int, re.findall("[0-9]+", text)))),)
    return _entries(_lone(evaluate(text, check=misreadings.check_shapes)), _shape, flat=True)


@_cached
def strides(text: str) -> Entries:
    """Like shapes, but they may be negative."""
    return _entries(_lone(evaluate(text)), _integers, flat=True)


@_cached
def integers(text: str) -> Entries:
    return _entries(evaluate(text), _integer)


@_cached
def words(text: str) -> Entries:
    return _entries(evaluate(_PACKAGE.sub("", text), bool), _string)


@_cached
def indexes_or_names(text: str) -> Entries:
    return _entries(evaluate(text, bool), lambda x: x if isinstance(x, str) else _integer(x))


@_cached
def paths(text: str) -> Entries:
    if text.lower().endswith((".bin", ".npy", ".pt")):  # one path, without quotes
        return (text,)
    return _entries(evaluate(text) or None, _string)


@_cached
def ranges(text: str) -> Entries:
    value = evaluate(text, signed_zero=True, check=misreadings.check_ranges)
    one = isinstance(value, tuple) and not _nested(value)
    return _entries((value,) if one else value, _range, flat=True)


@_cached
def tolerance_pairs(text: str) -> Entries:
    value = evaluate(text, check=misreadings.check_tolerance_pairs)
    return _entries(_lone(value), _pair, flat=True)


@_cached
def tolerances(text: str) -> Entries:
    return _entries(evaluate(text), _tolerance)


@_cached
def attributes(text: str) -> Mapping[str, Any]:
    keywords = re.match(r"\w+ *[=:]", text)  # axis=1 is no expression, and would say only that
    value = keywords or evaluate(
        text, lambda word: word.lower() in NAMES, signed_zero=True, complex_numbers=True
    )
    if value in (None, ()):
        return {}
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise Problem(f"expected a dict such as {{'axis': 1}}, not {shown(text)}")
    return value


def keyword_arguments(text: str) -> Entries:
    value = evaluate(text)
    return value if isinstance(value, tuple) else () if value is None else (value,)


def needed(shapes: Sequence[Any]) -> int:
    """How many slots a column must cover: absent tensors at the end need no entry."""
    return max((i + 1 for i, shape in enumerate(shapes) if shape is not None), default=0)


def members(entry: Any) -> list[Any]:
    return entry if isinstance(entry, list) else [entry]


@dataclass(frozen=True, slots=True)
class Alignment:
    """How a row writes its tensors.

    Attributes:
        counts: The number of tensors in each slot.
        order: For each tensor as the contract orders them, its position as written.
        gaps: Alignment that the row's columns leave out.
    """

    counts: tuple[int, ...]
    order: Sequence[int]
    gaps: tuple[int, ...] = ()

    @classmethod
    def as_written(cls, slots: Sequence[Any]) -> "Alignment":
        counts = tuple([len(slot) if isinstance(slot, list) else 1 for slot in slots])
        return cls(counts, range(sum(counts)))

    def spread(
        self, row: Row, column: str, parser: Parser, *, needed: int = 0, strict: bool = False
    ) -> list[Any]:
        """A column's entry for each tensor, or None. Several entries must cover `needed` slots.

        Surplus entries are an error if the column is `strict`, and otherwise draw a warning.
        """
        total = len(self.order)
        if column not in row.cells or not total:
            return [None] * total
        entries = list(row.parse(column, parser))
        if len(entries) == 1 and not isinstance(entries[0], list):
            return entries * total
        if len(entries) == sum(self.counts) and list not in map(type, entries):
            return [entries[i] for i in self.order]
        if len(entries) == 1:  # a group serves every list
            entries = [entries[0] if n > 1 else entries[0][:1] for n in self.counts]
        elif entries and len(entries) < len(self.counts):
            for gap in self.gaps:
                entries.insert(gap, None)
        if 0 < len(entries) < needed or (strict and len(entries) > len(self.counts)):
            raise Problem(f"{len(entries)} entries for {len(self.counts)} tensor slots", column)
        if len(entries) > len(self.counts):
            row.warn(
                column, f"{len(entries)} entries for {len(self.counts)} slots; some are unused"
            )
        return self.flatten(entries + [None] * (len(self.counts) - len(entries)), column)

    def flatten(self, entries: Sequence[Any], column: str = "") -> list[Any]:
        if sum(self.counts) == len(self.counts) and list not in map(type, entries):
            return [entries[i] for i in self.order]
        flat: list[Any] = []
        for entry, count in zip(entries, self.counts, strict=False):
            group = members(entry)
            if len(group) not in (1, count):
                raise Problem(f"a group of {len(group)} entries for {count} tensors", column)
            flat += group * count if len(group) == 1 else group
        return [flat[i] for i in self.order]
