"""The results file: JSON Lines, written as cases finish."""

import datetime
import json
from importlib import metadata
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from opconform._errors import UsageError
from opconform._result import Result

FORMAT = 1


class ResultsFile:
    """The first line describes the run, and every other line is one case. No path, no file."""

    def __init__(self, path: Path | None, **run: Any) -> None:
        self._path, self._file = path, None
        if path is None:
            return
        if path.is_file() and path.stat().st_size and not _holds_results(path):
            raise UsageError(f"{path} exists and is not a results file, so it is left alone")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("wb", buffering=0)
        except OSError as error:
            raise self._unwritable(error) from None
        started = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        self._line({"format": FORMAT, "version": version(), "started": started, **run})

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        if self._file:
            self._file.close()

    def write(self, result: Result) -> None:
        if self._file:
            self._line({**vars(result), "findings": [vars(f) for f in result.findings]})

    def _line(self, record: dict[str, Any]) -> None:
        line = json.dumps(record, allow_nan=False).encode() + b"\n"
        try:
            while line and self._file:
                line = line[self._file.write(line) :]
        except OSError as error:
            raise self._unwritable(error) from None

    def _unwritable(self, error: OSError) -> UsageError:
        return UsageError(f"cannot write {self._path}: {error.strerror}")


def version() -> str:
    try:
        return metadata.version("opconform")
    except metadata.PackageNotFoundError:
        return "unknown"


def _holds_results(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9) == b'{"format"'
