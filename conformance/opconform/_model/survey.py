"""What a failure records for `opconform expect`: its wrong elements, and what would admit them.

A trait is a line that a profile may have. Its name here is `NARROW`, or `FLUSH` and a dtype, or
`VARIANT` and a variant's name.
"""

import dataclasses
from dataclasses import dataclass, field, replace
from typing import Any

from opconform._model.result import Result

NARROW, FLUSH, VARIANT = "own-dtype", "flush:", "variant:"
# The symptoms of a group, besides those of `symptoms.RETURNED`.
NEG_ZERO, SLIGHT, NAN_LOST = "neg-zero", "slight", "nan-lost"
FLAT = "flat"
# The size of a result below which its error counts as absolute.
SMALL_RESULT = 1 / 4

_KEY = "survey"


@dataclass(frozen=True)
class SeenSizes:
    """The sizes of an input's values of one sign at some wrong elements.

    Attributes:
        below, above: The nearest sizes outside at which the result is right, or is wrong in
            another way, such as a number in place of an infinity. None if there are none.
    """

    sign: int
    low: float
    high: float
    below: float | None = None
    above: float | None = None


@dataclass(frozen=True)
class InputValues:
    """Those that one input has at a group's elements.

    Attributes:
        points: Which of 0, NaN and the infinities are among them, as text.
        inside: How many elements, right or wrong, have a value in `stretches` or `points`.
    """

    name: str
    inside: int
    stretches: list[SeenSizes] = field(default_factory=list)
    points: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Group:
    """The wrong elements of one output that look alike.

    Attributes:
        cures: Each set of traits that admits all of them.
        share: Their largest error as a share of the terms' size, if all have one.
        tiles: For `FLAT` or an axis, the smallest tile whose remainder holds them.
        confined: Those of these axes in which they fill such a remainder after some whole tiles.
        relative: For finite errors of floats, the largest as a share of the result.
        relative_of_large, absolute_of_small: The same errors, split by the result's size.
        right: How many elements of the output are right.
    """

    symptom: str
    severity: str
    count: int
    example: str = ""
    cures: list[list[str]] = field(default_factory=list)
    inputs: list[InputValues] = field(default_factory=list)
    share: float | None = None
    tiles: dict[str, int] = field(default_factory=dict)
    confined: list[str] = field(default_factory=list)
    relative: float = 0.0
    relative_of_large: float = 0.0
    absolute_of_small: float = 0.0
    right: int = 0


@dataclass(frozen=True)
class Survey:
    """Of one failure.

    Attributes:
        evident: The traits that the outputs show, rather than admit some of them by chance.
        fixed: The inputs have the same values under any seed.
        empty: The call has an empty tensor.
    """

    groups: list[Group] = field(default_factory=list)
    evident: list[str] = field(default_factory=list)
    elementwise: bool = False
    fixed: bool = False
    empty: bool = False


def with_survey(result: Result, survey: Survey) -> Result:
    """It goes in the detail of the first finding, which reports do not print."""
    first, *others = result.findings
    stored = dataclasses.asdict(survey, dict_factory=_without_defaults)
    return replace(result, findings=(replace(first, detail=first.detail | {_KEY: stored}), *others))


def survey_of(result: Result) -> Survey | None:
    """None if it has none that this release can read."""
    stored = next((f.detail[_KEY] for f in result.findings if _KEY in f.detail), None)
    if not isinstance(stored, dict):
        return None
    try:
        return replace(Survey(**stored), groups=[*map(_group, stored.get("groups", ()))])
    except (TypeError, AttributeError):
        return None


def _without_defaults(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value or name in ("inside", "share")}


def _group(stored: dict[str, Any]) -> Group:
    inputs = [
        InputValues(**x | {"stretches": [SeenSizes(**each) for each in x.get("stretches", ())]})
        for x in stored.get("inputs", ())
    ]
    return replace(Group(**stored), inputs=inputs)
