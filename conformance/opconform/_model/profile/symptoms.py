"""What can be seen in a wrong element, with no diagnosis."""

import math
from dataclasses import dataclass, replace

from opconform._model.severity import Severity

RETURNED = NAN, INFINITY, NUMBER = "nan", "inf", "number"

# A closed range. Both ends are NaN for the one that holds NaN.
Interval = tuple[float, float]


@dataclass(frozen=True)
class Tail:
    """The elements past the last whole tile, along an axis counted from the end or else flat."""

    tile: int
    axis: int | None = None

    def __str__(self) -> str:
        along = "" if self.axis is None else f" along axis {self.axis}"
        return f"past the last whole tile of {self.tile}{along}"


@dataclass(frozen=True)
class Symptoms:
    """An element shows them if it meets every field that is set.

    Attributes:
        severities: `convention` is the sign of a zero here.
        variants: What one of these admits counts as having one of `severities`. None is for all.
        got: Some of `RETURNED`.
        inputs: For some inputs, by name, the intervals in one of which their value lies.
        share: The largest error, as a share of the size of the terms.
    """

    severities: tuple[Severity, ...] = ()
    variants: tuple[str, ...] | None = ()
    got: tuple[str, ...] = ()
    inputs: tuple[tuple[str, tuple[Interval, ...]], ...] = ()
    tail: Tail | None = None
    share: float = 0.0

    def __bool__(self) -> bool:
        return self != Symptoms()

    @property
    def only_severities(self) -> bool:
        """Whether it says something of findings that have no elements, and nothing else."""
        return bool(self.severities) and not replace(self, severities=(), variants=())

    def in_words(self) -> list[str]:
        said = [
            f"the severity {' or '.join(self.severities)}" if self.severities else "",
            f"a result of {' or '.join(self.got)}" if self.got else "",
            *(f"{name} {' or '.join(map(_in_words, spans))}" for name, spans in self.inputs),
            f"elements {self.tail}" if self.tail else "",
            f"an error of at most {self.share:g} of the terms' size" if self.share else "",
        ]
        return [text for text in said if text]


def _in_words(interval: Interval) -> str:
    low, high = interval
    return f"at {low:g}" if low == high or math.isnan(low) else f"from {low:g} to {high:g}"
