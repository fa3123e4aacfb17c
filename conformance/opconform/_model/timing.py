"""How long a kernel takes on one case, and when a difference is more than noise."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

# The kind of the finding that says why a case has no timing, or that it went wrong while timed.
TIMING = "timing"
# By how much a kernel must be slower, beyond the noise, unless the user says otherwise.
MARGIN = 0.1

_SHORTEST, _LONGEST = 1e-12, 1e9  # seconds, so that no ratio overflows


class Round(NamedTuple):
    """The seconds of consecutive calls, and those that a fixed piece of work took beside them."""

    calls: Sequence[float]
    yardstick: float
    waited: float


@dataclass(frozen=True)
class Timing:
    """The seconds of one call: their median, and the quartiles on either side of it.

    Attributes:
        rounds: The median of each round. Rounds lie apart in time and have buffers of their own,
            so they differ more than consecutive calls do.
        calls: How many were timed, in all rounds.
        bytes: Those of the inputs and the outputs, each element counted once.
        covers: What the clock ran for.
        yardstick: The seconds of a fixed piece of work, which say how fast the machine was.
        baseline: The same case on the backend that `--baseline` names.
    """

    median: float
    low: float
    high: float
    rounds: tuple[float, ...] = ()
    calls: int = 0
    bytes: int = 0
    covers: str = ""
    yardstick: float | None = None
    baseline: "Timing | None" = None

    @classmethod
    def of_rounds(cls, rounds: Sequence[Round], size: int, covers: str) -> Self:
        calls = sorted(seconds for each in rounds for seconds in each.calls)
        quartiles = statistics.quantiles(calls, method="inclusive") if calls[1:] else calls * 3
        low, median, high = map(_rounded, quartiles)
        medians = tuple(_rounded(statistics.median(each.calls)) for each in rounds)
        yardstick = _rounded(statistics.median(each.yardstick for each in rounds))
        return cls(median, low, high, medians, len(calls), size, covers, yardstick)

    @property
    def bytes_per_second(self) -> float:
        return self.bytes / self.median

    def is_comparable(self, other: "Timing") -> bool:
        """False if the case has changed its size and kept its id, as an edited row may."""
        return self.bytes == other.bytes

    def slower_than(self, other: "Timing", margin: float = MARGIN) -> bool:
        """Whether even its best is slower than the other's worst, by more than `margin`."""
        drift = (self.yardstick or 1) / (other.yardstick or 1)
        best, worst = min((self.low, *self.rounds)), max((other.high, *other.rounds))
        return best > worst * (1 + margin) * max(drift, 1)

    def record(self) -> dict[str, Any]:
        record = {name: value for name, value in asdict(self).items() if value is not None}
        if self.baseline:
            record["baseline"] = self.baseline.record()
        return record | {"bytes_per_second": round(self.bytes_per_second)}

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Self:
        """Raises `ValueError` or `KeyError` if the record is damaged."""
        if not isinstance(record, Mapping) or not isinstance(
            record.get("rounds", []), list | tuple
        ):
            raise ValueError(f"its timing is {record!r:.40}")
        low, median, high = (_seconds(name, record[name]) for name in ("low", "median", "high"))
        if not low <= median <= high:
            raise ValueError("its timing has a median outside its quartiles")
        yardstick, baseline = record.get("yardstick"), record.get("baseline")
        return cls(
            median,
            low,
            high,
            tuple(_seconds("round", each) for each in record.get("rounds", ())),
            _count("calls", record.get("calls", 0)),
            _count("bytes", record.get("bytes", 0)),
            str(record.get("covers", "")),
            None if yardstick is None else _seconds("yardstick", yardstick),
            None if baseline is None else cls.of(baseline),
        )


def is_duration(seconds: object) -> bool:
    return isinstance(seconds, int | float) and math.isfinite(seconds) and 0 <= seconds <= _LONGEST


def _rounded(seconds: float) -> float:
    """A coarse clock may give 0."""
    return max(float(f"{seconds:.4g}"), _SHORTEST)


def _seconds(name: str, value: Any) -> float:
    if not is_duration(value) or value < _SHORTEST:
        raise ValueError(f"the {name} of its timing is {value!r:.40}, which is no time above 0")
    return float(value)


def _count(name: str, value: Any) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**63:
        raise ValueError(f"the {name} of its timing is {value!r:.40}, which is no count")
    return value
