"""The results file: JSON Lines, written as cases finish."""

import dataclasses
import datetime
import fcntl
import functools
import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any, BinaryIO, Self

from opconform._model.call_facts import Blindness, CallFacts, LayoutTrait, OpenCount
from opconform._model.errors import UsageError
from opconform._model.finding import Finding
from opconform._model.measures import CurvePoint, Element
from opconform._model.result import Result, Status
from opconform._model.settings import Settings
from opconform._model.timing import Timing
from opconform._report.coverage.model import Coverage
from opconform._report.coverage.scope import HEADER_KEY, scopes_in

FORMAT = 1
_MOST_NAMES = 5
_OPENING = b'{"format"'
_INCIDENTAL = ("timeout", "expect")
_FIELDS = {field.name for field in dataclasses.fields(Result)}
_TYPES: Mapping[str, Any] = {
    "id": str,
    "op": str,
    "file": str | None,
    "line": int | None,
    "dtype": str | None,
    "elements": int | None,
    "seconds": float | int | None,
    "max_ulp": float | int | None,
    "bound_used": float | int | None,
}
_HEADER_TYPES: Mapping[str, Any] = {
    **dict.fromkeys(("paths", "plugin", "lacking", "dim"), list),
    **dict.fromkeys(("filters", "asked", "environment", "contents", "in_full"), dict),
    **dict.fromkeys(("cases", "suite_cases", "seed"), int),
    **dict.fromkeys(("backend", "compare", "level"), str),
    **dict.fromkeys(("expect", "soc"), str | None),
    "timeout": float | int,
}


@dataclass(frozen=True)
class Stored:
    """A results file as read. `size` counts the bytes before a torn last line, if there is one."""

    path: Path
    header: dict[str, Any]
    results: list[Result]
    size: int


class ResultsFile:
    """Writes a results file: a first line that describes the run, and then one for each case.

    If `path` is None, nothing is written. With `after`, the file as it was read is continued.
    """

    def __init__(
        self, path: Path | None, header: Mapping[str, Any], after: Stored | None = None
    ) -> None:
        self._path = path
        self._file = None if path is None else self._open(path, after.size if after else 0)
        if self._file and not after:
            try:
                self._line(stamped(header))
            except UsageError:
                self._file.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        if self._file:
            self._file.close()

    def write(self, result: Result, coverage: Coverage | None = None) -> None:
        """A run's last record carries its `coverage`, so that all lines but the first are cases."""
        if not self._file:
            return
        record = {**vars(result), "findings": [vars(f) for f in result.findings]}
        record["severity"] = result.severity
        record["call"] = result.call and _call_record(result.call)
        if timing := record.pop("timing"):
            record["timing"] = timing.record()
        if worst := record.pop("worst"):
            record["worst"] = worst.record()
        if curve := record.pop("curve"):
            record["curve"] = [point.record() for point in curve]
        if not result.nodes:
            del record["nodes"]
        if coverage:
            record["coverage"] = dataclasses.asdict(coverage)
        self._line(record)

    def _open(self, path: Path, keep: int) -> BinaryIO:
        try:
            if path.is_file() and not may_hold_results(path):
                raise UsageError(f"{path} exists and is not a results file, so it is left alone")
            path.parent.mkdir(parents=True, exist_ok=True)
            file = path.open("ab", buffering=0)
            if path.is_file():
                _lock(file, path)
                file.truncate(keep)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
        return file

    def _line(self, record: dict[str, Any]) -> None:
        line = json.dumps(record, allow_nan=False).encode() + b"\n"
        try:
            while line and self._file:
                line = line[self._file.write(line) :]
        except OSError as error:
            advice = "the lines written so far stand, and --resume goes on from them"
            raise UsageError(f"cannot write {self._path}: {error.strerror}; {advice}") from None


def stamped(header: Mapping[str, Any]) -> dict[str, Any]:
    """The header with the format, the release and the present time."""
    started = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    return {"format": FORMAT, "version": version(), "started": started, **header}


def read_results(path: Path) -> Stored:
    """A last line that was cut off is left out; any other damage raises `UsageError`."""
    header: dict[str, Any] | None = None
    results, size = [], 0
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    break
                size += len(line)
                if header is None:
                    header = _header(path, line)
                elif line.strip():
                    results.append(_result(f"{path}:{number}", line))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    return Stored(path, header or _header(path, b""), results, size)


def differences(old: Mapping[str, Any], new: Mapping[str, Any], also: Iterable[str] = ()) -> str:
    """Why two runs' results may not stand in one file, or nothing if they may."""
    if old.get("command") != new.get("command"):
        return f"`opconform {old.get('command')}`"
    # What the expectations say counts, and where their file lies does not.
    if old.get("expectations") != new.get("expectations"):
        return "a run with other expectations"
    if old.get("suite") != new.get("suite"):
        if old.get("lacking") != new.get("lacking") and "lacking" in old.keys() & new.keys():
            return "a backend with functions for other operators"
        if old.get("in_full") != new.get("in_full"):
            return "a backend that takes other dtypes"
        return "other cases, or case files that have changed since"
    # A file from before a setting existed was made with its default.
    old, new = ({**vars(Settings()), **header} for header in (old, new))
    names = [field.name for field in dataclasses.fields(Settings) if field.name not in _INCIDENTAL]
    pairs = {
        name: (json.dumps(old.get(name)), json.dumps(new.get(name))) for name in (*names, *also)
    }
    changed = [f"{name} {was}, not {now}" for name, (was, now) in pairs.items() if was != now]
    return f"a run with {'; '.join(changed)}" if changed else ""


def build_differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """What tells the code of two runs apart, as far as both have recorded it."""
    changed = []
    for part in ("contents", "environment"):
        if part in old and part in new:
            names = sorted(old[part].keys() | new[part].keys())
            changed += [name for name in names if old[part].get(name) != new[part].get(name)]
    return ", ".join(changed[:_MOST_NAMES]) + (", ..." if len(changed) > _MOST_NAMES else "")


def shard_of(header: Mapping[str, Any]) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d{0,8})/([1-9]\d{0,8})", str(header.get("shard")))
    return (int(match[1]), int(match[2])) if match else (1, 1)


def _header(path: Path, line: bytes) -> dict[str, Any]:
    try:
        header: dict[str, Any] = json.loads(line)
        found = header["format"]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise UsageError(f"{path}:1: not a results file") from None
    if found != FORMAT:
        raise UsageError(f"{path}:1: has format {found}; this release reads {FORMAT}")
    for name, kind in _HEADER_TYPES.items():
        if name in header and not isinstance(header[name], kind):
            raise UsageError(f"{path}:1: not a results file: its {name} is {header[name]!r:.40}")
    filters, asked = header.get("filters", {}), header.get("asked", {})
    lists = (filters.get("op"), filters.get("case"), asked.get("ops"), asked.get("ids"))
    narrowing = (filters.get("pattern"), filters.get("dtype"))
    for names in (*lists, *narrowing, *map(header.get, ("paths", "plugin", "dim"))):
        if names and not (isinstance(names, list) and all(isinstance(n, str) for n in names)):
            raise UsageError(f"{path}:1: not a results file: {names!r:.40} is no list of names")
    try:
        scopes_in(header)
    except (ValueError, TypeError, AttributeError):
        raise UsageError(f"{path}:1: not a results file: its {HEADER_KEY} is damaged") from None
    return header


def _result(place: str, line: bytes) -> Result:
    if line.startswith(_OPENING):
        raise UsageError(f"{place}: another run starts here; join files with `opconform merge`")
    try:
        record = {name: value for name, value in json.loads(line).items() if name in _FIELDS}
        for name, kind in _TYPES.items():
            if not isinstance(record.get(name), kind):
                raise ValueError(f"its {name} is {record.get(name)!r:.40}")
        for name in ("seconds", "max_ulp", "bound_used"):
            if not math.isfinite(record.get(name) or 0):
                raise ValueError(f"its {name} is not finite")
        record["status"] = Status(record["status"])
        record["findings"] = tuple(
            Finding(str(f["kind"]), str(f["message"]), dict(f.get("detail", {})))
            for f in record.get("findings", ())
        )
        record["errors"] = tuple((float(x), float(ulp)) for x, ulp in record.get("errors", ()))
        record["call"] = _call_facts(record["call"]) if record.get("call") else None
        record["timing"] = Timing.of(record["timing"]) if record.get("timing") else None
        record["worst"] = Element.of(record["worst"]) if record.get("worst") else None
        record["curve"] = tuple(map(CurvePoint.of, record.get("curve", ())))
        record["nodes"] = tuple(map(str, record.get("nodes", ())))
        return Result(**record)
    except json.JSONDecodeError as error:
        raise UsageError(f"{place}:{error.colno}: {error.msg}") from None
    except KeyError as error:
        raise UsageError(f"{place}: not a result: it has no {error}") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise UsageError(f"{place}: not a result: {error}") from None


def _call_record(call: CallFacts) -> dict[str, Any]:
    """Without the fields that are empty, as most are."""
    usually_empty = {
        "dimensions": dict(call.dimensions),
        "output_layouts": call.output_layouts,
        "blind": call.blind,
        "invalid": call.invalid,
        "open": {count.dtype: [count.open, count.total] for count in call.open},
    }
    record = {"dtypes": call.dtypes, "rank": call.rank, "layouts": call.layouts}
    return record | {name: value for name, value in usually_empty.items() if value}


def _call_facts(record: Mapping[str, Any]) -> CallFacts:
    facts = CallFacts(
        tuple(dtype if dtype is None else str(dtype) for dtype in record["dtypes"]),
        int(record["rank"]),
        tuple((name, int(size)) for name, size in record.get("dimensions", {}).items()),
        tuple(map(LayoutTrait, record["layouts"])),
        tuple(map(LayoutTrait, record.get("output_layouts", ()))),
        tuple(map(Blindness, record.get("blind", ()))),
        bool(record.get("invalid")),
        tuple(
            OpenCount(dtype, int(n), int(of)) for dtype, (n, of) in record.get("open", {}).items()
        ),
    )
    return _shared(facts)


@functools.lru_cache(4096)
def _shared(facts: CallFacts) -> CallFacts:
    """An equal object that was seen before, if any, since many records have the same facts."""
    return facts


def _lock(file: BinaryIO, path: Path) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise UsageError(f"another run is writing {path}") from None
    except OSError:  # some network file systems have no locks
        pass


def version() -> str:
    from importlib import metadata

    try:
        return metadata.version("opconform")
    except metadata.PackageNotFoundError:
        return "unknown"


def may_hold_results(path: Path) -> bool:
    with path.open("rb") as file:
        return _OPENING.startswith(file.read(len(_OPENING)))
