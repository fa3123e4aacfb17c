"""A JSON file, whose faults are reported with their line and column."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from opconform._model.errors import UsageError
from opconform._problems.sources import read_text

T = TypeVar("T")

_KINDS = {
    dict: "an object",
    list: "a list",
    str: "a string",
    int: "a whole number",
    bool: "true or false",
}
_BETWEEN = re.compile(r"[\s,:]*")


@dataclass(frozen=True)
class JsonValue:
    """One value of a file, which `keys` lead to."""

    file: str
    text: str
    value: Any
    keys: tuple[str | int, ...] = ()

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_text(path)
        try:
            return cls(str(path), text, json.loads(text))
        except json.JSONDecodeError as error:
            place = f"{path}:{error.lineno}:{error.colno}"
            raise UsageError(f"{place}: malformed JSON: {error.msg}") from None
        except (RecursionError, ValueError) as error:
            raise UsageError(f"{path}: malformed JSON: {error}") from None

    def of(self, kind: type[T]) -> T:
        if type(self.value) is not kind:
            raise self.fault(f"must be {_KINDS[kind]}, not {json.dumps(self.value):.40}")
        return self.value

    def __getitem__(self, key: str) -> "JsonValue":
        if key not in self.of(dict):
            raise self.fault(f'"{key}" is missing')
        return self.get(key, None)

    def get(self, key: str, default: Any) -> "JsonValue":
        """The default stands for null too."""
        value = self.of(dict).get(key)
        return JsonValue(
            self.file, self.text, default if value is None else value, (*self.keys, key)
        )

    def members(self) -> dict[str, "JsonValue"]:
        return {key: self[key] for key in self.of(dict)}

    def elements(self) -> list["JsonValue"]:
        items = enumerate(self.of(list))
        return [JsonValue(self.file, self.text, x, (*self.keys, i)) for i, x in items]

    def fault(self, cause: str) -> UsageError:
        before = self.text[: self._offset()].split("\n")
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.keys)
        what = f"{path.removeprefix('.')}: " if path else ""
        return UsageError(f"{self.file}:{len(before)}:{len(before[-1]) + 1}: {what}{cause}")

    def _offset(self) -> int:
        """Of the value, or of the object that lacks it."""
        at = self._skipped(0)
        for key in self.keys:
            here, index = self._skipped(at + 1), 0
            while self.text[here] not in "]}":
                name, here = (index, here) if isinstance(key, int) else self._passed(here)
                if name == key:
                    at = here
                    break
                here, index = self._passed(here)[1], index + 1
            else:
                break
        return at

    def _passed(self, at: int) -> tuple[Any, int]:
        value, end = json.JSONDecoder().raw_decode(self.text, at)
        return value, self._skipped(end)

    def _skipped(self, at: int) -> int:
        match = _BETWEEN.match(self.text, at)
        return match.end() if match else at
