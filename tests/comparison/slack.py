"""How many times the engine charges a rounding, as a setting that can be varied."""

from typing import NamedTuple
from unittest import mock

from opref._propagation import trace
from opref._propagation.rules import casts


class Setting(NamedTuple):
    slack: float
    mark: float


USUAL = Setting(trace.SLACK, casts.MARK)
SETTINGS = tuple(
    dict.fromkeys(
        [*(Setting(s, USUAL.mark) for s in (1, 1.5, 2, 4)), USUAL, Setting(USUAL.slack, 1)]
    )
)


def at_each_setting(evaluate, *args):
    """For each output of `evaluate`, its estimate by setting."""
    found = []
    for setting in SETTINGS:
        with (
            mock.patch.object(trace, "SLACK", setting.slack),
            mock.patch.object(casts, "MARK", setting.mark),
        ):
            found.append(evaluate(*args))
    return [dict(zip(SETTINGS, each, strict=True)) for each in zip(*found, strict=True)]
