"""A TOML file whose every value can say where it stands. `tomllib` keeps no positions."""

import bisect
import hashlib
import re
import tomllib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opconform._model.encodings import marked_encoding
from opconform._model.errors import UsageError, hint

_MOST_BYTES = 8 << 20
_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}' r"|'''.*?'{3,5}" r'|"(?:\\.|[^"\\])*"' r"|'[^']*'|#[^\n]*|[^ \t]",
    re.DOTALL,
)
_LOOKALIKES = re.compile("[\u2018\u2019\u201c\u201d\u00a0\u3000\uff0c\uff1d]")

Key = tuple[str | int, ...]


class Document:
    """A parsed file. Raises `UsageError` if it is not TOML.

    Attributes:
        digest: Of its text, whatever the encoding and the line ends.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._text = _read(path)
        self._lines = [0, *(match.end() for match in re.finditer("\n", self._text))]
        self.digest = hashlib.sha256(self._text.encode()).hexdigest()[:16]
        self.root = TomlNode(self, (), self._parse())
        self._spans = dict(_spans(self._text))

    def place(self, key: Key, word: str = "") -> tuple[int, int]:
        """The line and column of `word` in the statement that sets `key`, or of that statement."""
        while key and key not in self._spans:
            key = key[:-1]
        start, end = self._spans.get(key, (0, 0))
        found = word and re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", self._text[start:end])
        offset = start + (found.start() if found else 0)
        line = bisect.bisect(self._lines, offset)
        return line, offset - self._lines[line - 1] + 1

    def _parse(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self._text)
        except RecursionError:
            raise UsageError(f"{self.path}:1:1: brackets are nested too deeply") from None
        except ValueError as error:
            cause, _, place = str(error).partition(" (at ")
        lines = self._text.split("\n")
        line, column = map(int, re.findall(r"\d+", place) or (len(lines), len(lines[-1]) + 1))
        if odd := _LOOKALIKES.search(lines[line - 1], max(column - 2, 0)):
            cause += f"; type U+{ord(odd[0]):04X} as plain ASCII"
        elif lines[line - 1].startswith("```"):
            cause += "; remove the Markdown fence"
        elif cause == "Invalid value":
            cause += "; text needs quotes, and true and false are lower case"
        elif cause.startswith("Cannot declare"):
            cause += "; an entry that repeats takes double brackets, as in [[known]]"
        raise UsageError(f"{self.path}:{line}:{column}: {cause[:1].lower()}{cause[1:]}")


@dataclass(frozen=True)
class TomlNode:
    """The value at a key, or None if it is left out. Each method that reads it checks its type."""

    document: Document
    key: Key
    value: Any

    def __getitem__(self, name: str) -> "TomlNode":
        return TomlNode(self.document, (*self.key, name), (self.value or {}).get(name))

    @property
    def given(self) -> bool:
        return self.value is not None

    @property
    def line(self) -> int:
        return self.document.place(self.key)[0]

    @property
    def name(self) -> str:
        return next((part for part in reversed(self.key) if isinstance(part, str)), "the file")

    def error(self, cause: str, word: str = "") -> UsageError:
        line, column = self.document.place(self.key, word)
        cause = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in cause)
        return UsageError(f"{self.document.path}:{line}:{column}: {cause}")

    def table(self, required: Collection[str], optional: Collection[str]) -> "TomlNode":
        if not isinstance(self.value, dict | None):
            raise self._must_be("a table")
        known = (*required, *optional)
        for name in self.value or ():
            if name not in known:
                advice = hint(name, known) or f"; it takes {', '.join(known)}"
                raise self[name].error(f"{self.name} has no key {name[:60]!r}{advice}", name)
        for name in required:
            if not self[name].given:
                raise self.error(f"this entry needs the key {name}")
        return self

    def tables(self, required: Collection[str], optional: Collection[str]) -> Iterator["TomlNode"]:
        if not isinstance(self.value, list | None):
            raise self._must_be(f"a list of entries, each under [[{'.'.join(map(str, self.key))}]]")
        return (item.table(required, optional) for item in self.items())

    def items(self) -> list["TomlNode"]:
        """Those of a list."""
        values = enumerate(self.value or ())
        return [TomlNode(self.document, (*self.key, index), value) for index, value in values]

    def text(self) -> str:
        if self.given and not (isinstance(self.value, str) and self.value.strip()):
            raise self._must_be("some text in quotes")
        return str(self.value or "").strip()

    def texts(self) -> tuple[str, ...]:
        """One text stands for a list of one."""
        values = [self.value] if isinstance(self.value, str) else self.value
        if self.given and not (
            isinstance(values, list) and values and all(isinstance(v, str) and v for v in values)
        ):
            raise self._must_be("some text in quotes, or a list of such")
        return tuple(dict.fromkeys(values or ()))

    def among(self, known: Collection[str], noun: str) -> tuple[str, ...]:
        for word in self.texts():
            if word not in known:
                choices = f"; there are {', '.join(known) or 'none'}" if len(known) < 20 else ""
                raise self.error(
                    f"unknown {noun} {word[:60]!r}{hint(word, known) or choices}", word
                )
        return self.texts()

    def flag(self, wanted: str = "true or false") -> bool:
        if not isinstance(self.value, bool | None):
            raise self._must_be(wanted)
        return bool(self.value)

    def number(self) -> float:
        if self.given and not (type(self.value) in (int, float) and 0 < self.value < 1e300):
            raise self._must_be("a number above 0")
        return float(self.value or 0)

    def _must_be(self, what: str) -> UsageError:
        return self.error(f"{self.name} must be {what}, not {self.value!r:.60}")


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    if len(data) > _MOST_BYTES:
        raise UsageError(f"{path}: an expectations file holds at most {_MOST_BYTES >> 20} MiB")
    encoding = marked_encoding(data) or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].split(b"\n")
        place = f"{path}:{len(before)}:{len(before[-1]) + 1}"
        raise UsageError(f"{place}: this byte is not UTF-8; save the file as UTF-8") from None
    return re.sub("\r+\n?", "\n", text).rstrip("\0\x1a")


def _spans(text: str) -> Iterator[tuple[Key, tuple[int, int]]]:
    """Each table header and each assignment of valid TOML, under its full key."""
    table: Key = ()
    counts: Counter[Key] = Counter()
    for start, end in _statements(text):
        statement = text[start:end]
        if statement.startswith("["):
            table, level = (), tomllib.loads(statement)
            while isinstance(level, dict) and level:
                ((name, level),) = level.items()
                table = (*table, name)
                counts[table] += isinstance(level, list)
                if counts[table] <= 1:
                    yield table, (start, end)
                table = (*table, counts[table] - 1) if counts[table] else table
            yield table, (start, end)
        else:
            key, level = table, tomllib.loads(statement)
            while isinstance(level, dict) and len(level) == 1:
                ((name, level),) = level.items()
                yield (key := (*key, name)), (start, end)


def _statements(text: str) -> Iterator[tuple[int, int]]:
    start, depth = None, 0
    for token in _TOKEN.finditer(text + "\n"):
        word = token[0]
        depth += (word in ("[", "{")) - (word in ("]", "}"))
        if start is None and word[0] not in "#\n":
            start = token.start()
        elif start is not None and word == "\n" and not depth:
            yield start, token.start()
            start = None
