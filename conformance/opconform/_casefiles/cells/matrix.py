"""A row's alternatives, and the ids of the cases that they expand to."""

import functools
import hashlib
import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from opconform._casefiles import limits
from opconform._casefiles.cells import entries
from opconform._casefiles.cells.grammar import alternatives, has_bar
from opconform._casefiles.row import Problem, Unusable
from opconform._model.dtype_names import NAMES

# These label every case of a matrix row, so that giving one a second alternative changes no id.
_SHAPES = ("input_shapes", "tensor_view_shapes")
_WORDS = ("input_dtypes", "tensor_dtypes", "layout")
_LABEL_CHARS = 48


def choices(cells: Mapping[str, str]) -> dict[str, list[str]]:
    """The alternatives of each cell that has several."""
    found, count = {}, 1
    for column, text in cells.items():
        splits = has_bar(text) and column != "testcase_name" and not isinstance(text, Unusable)
        if splits and len(split := alternatives(text)) > 1:
            if not all(split):
                raise Problem("an alternative is empty; write None for the default", column)
            found[column] = split
            if (count := count * len(split)) > limits.CASES_PER_ROW:
                cause = f"the row expands to more than {limits.CASES_PER_ROW:,} cases"
                raise Problem(cause, column)
    return found


def count(varied: Mapping[str, list[str]]) -> int:
    return math.prod(map(len, varied.values()))


def expand(
    name: str, cells: Mapping[str, str], varied: Mapping[str, list[str]]
) -> Iterator[tuple[str, Mapping[str, str]]]:
    """The id and the cells of each case."""
    labelled = [column for column in cells if column in varied or column in _SHAPES + _WORDS]
    for picked in itertools.product(*varied.values()):
        chosen = {**cells, **dict(zip(varied, picked, strict=True))}
        yield "/".join([name, *(_label(column, chosen[column]) for column in labelled)]), chosen


@functools.lru_cache(1024)
def _label(column: str, text: str) -> str:
    try:
        label = _describe(column, text)
    except Problem:
        label = text
    label = re.sub(r"[^\w.,=+-]+", "", label.replace(":", "="), flags=re.ASCII).strip(",")
    label = re.sub(",+", ",", label) or "default"
    if len(label) > _LABEL_CHARS:
        return f"{label[: _LABEL_CHARS - 7]}.{_digest(label)}"
    return label


def _describe(column: str, text: str) -> str:
    if column in _SHAPES:
        slots = entries.shapes(text) or ((),)
        return _joined([",".join(map(_shape, entries.members(slot))) for slot in slots])
    if column in _WORDS:
        words = [str(w).lower() for entry in entries.words(text) for w in entries.members(entry)]
        return _joined([NAMES.get(word, word) for word in words])
    return re.sub(r"\)\s*,\s*\(", "+", text)


def _shape(shape: Any) -> str:
    return "none" if shape is None else "x".join(map(str, shape)) or "scalar"


def _joined(labels: list[str]) -> str:
    return "+".join(labels[:1] if len(set(labels)) == 1 else labels)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]


class Ids:
    """Keeps the ids of a run unique, and picks out the `wanted` ones if there are any.

    A recurring id gets a digest of its row's cells. That depends on no other row, so the case can
    be found again in its file alone, where its plain id may well be free.
    """

    def __init__(self, wanted: Collection[str]) -> None:
        self._uses: dict[str, int] = {}
        self._wanted: dict[str, list[str]] = {}
        for case_id in dict.fromkeys(wanted):
            self._wanted.setdefault(re.sub(r"(@\w{6})\.\d+$", r"\1", case_id), []).append(case_id)

    @property
    def picks(self) -> bool:
        return bool(self._wanted)

    def claim(self, plain: str, cells: Mapping[str, str]) -> str | None:
        """The id for a case, or None if it is not wanted."""
        if not self._wanted and plain not in self._uses:
            self._uses[plain] = 1
            return plain
        marked = f"{plain}@{_digest(repr(dict(cells)))}"
        if self._wanted:
            waiting = self._wanted.get(plain) or self._wanted.get(marked)
            return waiting.pop(0) if waiting else None
        uses = self._uses[marked] = self._uses.get(marked, 0) + 1
        return marked if uses == 1 else self.claim(f"{marked}.{uses}", cells)
