"""How bad a failure is, going by what was observed and never by its diagnosis."""

from collections.abc import Iterable
from enum import StrEnum

from opconform._model.finding import Finding

# In the detail of a `value` finding: the severity of its wrong elements.
GRADE = "severity"

LEVELS = STRICT, PRACTICAL = "strict", "practical"


class Severity(StrEnum):
    """From worst to mildest."""

    MEMORY = "memory"
    WRONG = "wrong"
    EDGE = "edge"
    ACCURACY = "accuracy"
    CONVENTION = "convention"


MILD = frozenset({Severity.EDGE, Severity.ACCURACY, Severity.CONVENTION})

_OF_KIND = {
    **dict.fromkeys(("crash", "timeout", "out-of-bounds", "out-of-view"), Severity.MEMORY),
    **dict.fromkeys(("unwritten", "input-modified", "dirty-read"), Severity.MEMORY),
    **dict.fromkeys(("nondeterministic", "fp-env"), Severity.MEMORY),
    # A value finding without a grade, as from a plug-in's own rule, is never taken for mild.
    **dict.fromkeys(("rejected", "value", "distribution", "output-file"), Severity.WRONG),
    **dict.fromkeys(("not-refused", "wrong-status"), Severity.EDGE),
    "bias": Severity.ACCURACY,
}
_ORDER = tuple(Severity)


def rank(severity: Severity | None) -> int:
    """Least for the worst, and greatest for what has no severity."""
    return len(_ORDER) if severity is None else _ORDER.index(severity)


def gravest(findings: Iterable[Finding]) -> Finding | None:
    """The first of the findings that decide the severity."""
    faults = (finding for finding in findings if finding.kind in _OF_KIND)
    return min(faults, key=lambda finding: rank(_shown_by(finding)), default=None)


def worst_of(findings: Iterable[Finding]) -> Severity:
    return _shown_by(finding) if (finding := gravest(findings)) else Severity.WRONG


def _shown_by(finding: Finding) -> Severity:
    grade = finding.detail.get(GRADE) if finding.kind == "value" else None
    return Severity(grade) if grade in _ORDER else _OF_KIND[finding.kind]
