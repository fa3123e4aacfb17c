"""How long a kernel takes on one case, and when a difference is more than noise."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Self

# The kind of the finding that says why a case has no timing, or that it went wrong while timed.
TIMING = "timing"
# By how much a kernel must be slower, beyond the noise, unless the user says otherwise.
MARGIN = 0.1

_SHORTEST, _LONGEST = 1e-12, 1e9  # seconds, so that no ratio overflows
# Of many calls that are shorter than this, some run without losing their CPU to another process.
_TIME_SLICE = 5e-4
# By how much the best calls of two runs must differ, to count whatever the others took.
_BEST_CALLS_MARGIN = 0.5
# Medians that differ by more than this are never said to be alike.
_ALIKE_MARGIN = 0.3


class Pace(StrEnum):
    SLOWER = "slower"
    FASTER = "faster"
    UNCLEAR = "too noisy to tell"
    ALIKE = "within noise"


class RoundTimes(NamedTuple):
    """The seconds of consecutive calls. `waited` and `yardstick` are as in `Timing`."""

    calls: Sequence[float]
    waited: float
    yardstick: float

    @property
    def floor(self) -> float:
        fastest = min(self.calls)
        if fastest < _TIME_SLICE:
            return fastest
        # The wait lies mostly in the slow calls, so it comes off the mean and not off the fastest.
        return min(fastest, statistics.fmean(self.calls) * max(1 - self.waited, 0))


@dataclass(frozen=True)
class Timing:
    """The seconds of one call: their median, and the quartiles on either side of it.

    Attributes:
        rounds: The median of each round. Rounds lie apart in time and have buffers of their own,
            so they differ more than consecutive calls do.
        calls: How many were timed, in all rounds.
        bytes: Those of the inputs and the outputs, each element counted once.
        covers: What the clock ran for.
        floor: The fastest call, less the time that it may have waited for a CPU.
        waited: The share of a typical round that its threads waited for a CPU.
        yardstick: The least seconds that a fixed piece of work took beside a round.
        baseline: The same case on the backend that `--baseline` names.
        most_waited: As `waited`, in the worst round. Only several threads can bring it above 1.
    """

    median: float
    low: float
    high: float
    rounds: tuple[float, ...] = ()
    calls: int = 0
    bytes: int = 0
    covers: str = ""
    floor: float | None = None
    waited: float = 0
    yardstick: float | None = None
    baseline: "Timing | None" = None
    most_waited: float = 0

    @classmethod
    def of_rounds(cls, rounds: Sequence[RoundTimes], size: int, covers: str) -> Self:
        calls = sorted(seconds for each in rounds for seconds in each.calls)
        quartiles = statistics.quantiles(calls, method="inclusive") if calls[1:] else calls * 3
        low, median, high = map(_rounded, quartiles)
        medians = tuple(_rounded(statistics.median(each.calls)) for each in rounds)
        floor = _rounded(min(each.floor for each in rounds))
        waited = round(statistics.median(each.waited for each in rounds), 2)
        yardstick = _rounded(min(each.yardstick for each in rounds))
        most_waited = round(max(each.waited for each in rounds), 2)
        found = median, low, high, medians, len(calls), size, covers, floor, waited, yardstick
        return cls(*found, most_waited=most_waited)

    @property
    def bytes_per_second(self) -> float:
        return self.bytes / self.median

    def is_comparable(self, other: "Timing") -> bool:
        """False if the case has changed its size and kept its id, as an edited row may."""
        return self.bytes == other.bytes

    def pace(self, other: "Timing", margin: float = MARGIN) -> Pace:
        if self.slower_than(other, margin):
            return Pace.SLOWER
        if other.slower_than(self, margin):
            return Pace.FASTER
        shorter, longer = sorted((self.median, other.median))
        return Pace.UNCLEAR if longer > shorter * (1 + max(margin, _ALIKE_MARGIN)) else Pace.ALIKE

    def slower_than(self, other: "Timing", margin: float = MARGIN) -> bool:
        """Whether its fastest call is slower than most of the other's, or its best far slower.

        Noise only ever adds time, and a machine that was slower excuses as much.
        """
        drift = (
            max(self.yardstick / other.yardstick, 1) if self.yardstick and other.yardstick else 1
        )
        floor = self.floor or self.low
        if floor > other.high * (1 + margin) * drift:
            return True
        # Threads that compete for CPUs can be several times slower through a whole run.
        if any(max(each.waited, each.most_waited) > 1 for each in (self, other)):
            return False
        allowed = (1 + max(margin, _BEST_CALLS_MARGIN)) * drift
        return floor > (other.floor or other.low) * allowed and self.low > other.low * allowed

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
        floor, yardstick, baseline = map(record.get, ("floor", "yardstick", "baseline"))
        return cls(
            median,
            low,
            high,
            tuple(_seconds("round", each) for each in record.get("rounds", ())),
            _count("calls", record.get("calls", 0)),
            _count("bytes", record.get("bytes", 0)),
            str(record.get("covers", "")),
            None if floor is None else _seconds("floor", floor),
            _share("waited", record.get("waited", 0)),
            None if yardstick is None else _seconds("yardstick", yardstick),
            None if baseline is None else cls.of(baseline),
            _share("most_waited", record.get("most_waited", 0)),
        )


def is_duration(seconds: object) -> bool:
    return isinstance(seconds, int | float) and 0 <= seconds <= _LONGEST


def _rounded(seconds: float) -> float:
    """A coarse clock may give 0."""
    return max(float(f"{seconds:.4g}"), _SHORTEST)


def _seconds(name: str, value: Any) -> float:
    if not is_duration(value) or value < _SHORTEST:
        raise ValueError(f"the {name} of its timing is {value!r:.40}, which is no time above 0")
    return float(value)


def _share(name: str, value: Any) -> float:
    if not is_duration(value):
        raise ValueError(f"the {name} of its timing is {value!r:.40}, which is no share")
    return float(value)


def _count(name: str, value: Any) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**63:
        raise ValueError(f"the {name} of its timing is {value!r:.40}, which is no count")
    return value
