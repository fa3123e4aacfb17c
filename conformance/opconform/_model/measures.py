"""What is kept of a case's errors, whether it passed or failed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

# The share of an error where none is allowed, or of a wrong NaN or infinity. JSON has no infinity.
UNBOUNDED = 1e300


class Element(NamedTuple):
    """One element of an output. Values are text, as in a `value` finding.

    Attributes:
        inputs: The value of each input that has an element at the same index.
    """

    output: str
    at: tuple[int, ...]
    inputs: tuple[tuple[str, str], ...]
    expected: str
    got: str
    allowed: str

    def record(self) -> dict[str, Any]:
        values = {"expected": self.expected, "got": self.got, "allowed": self.allowed}
        return {"output": self.output, "index": self.at, "inputs": dict(self.inputs), **values}

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Self:
        return cls(
            str(record["output"]),
            tuple(map(int, record["index"])),
            tuple((name, str(value)) for name, value in record["inputs"].items()),
            *(str(record[key]) for key in ("expected", "got", "allowed")),
        )


class CurvePoint(NamedTuple):
    """A value of an elementwise operator's main input, and the share of the bound used there.

    Only the point of a wrong element has `expected` and `got`.
    """

    x: float
    share: float
    expected: str = ""
    got: str = ""

    def record(self) -> list[float | str]:
        x = self.x if math.isfinite(self.x) else str(self.x)
        return [x, self.share, self.expected, self.got] if self.got else [x, self.share]

    @classmethod
    def of(cls, record: Sequence[Any]) -> Self:
        x, share, *values = record
        if not 0 <= share <= UNBOUNDED:
            raise ValueError(f"its curve has the share {share!r:.40}")
        return cls(float(x), float(share), *map(str, values))
