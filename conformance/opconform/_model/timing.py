"""How long a kernel takes on one case."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Timing:
    """The seconds of one call: their median, and the quartiles on either side of it."""

    median: float
    low: float
    high: float

    def record(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Self:
        return cls(float(record["median"]), float(record["low"]), float(record["high"]))
