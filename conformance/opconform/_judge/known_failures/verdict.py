"""In a worker: the status and the findings of a failure, once it is set against the entries."""

from collections import Counter
from dataclasses import replace

from opconform._judge.diagnosis import Diagnosis
from opconform._judge.evidence import Evidence
from opconform._judge.known_failures.filtering import KnownFailureFilter
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.profile.failures import TOLERATES, FailureDescription
from opconform._model.result import Status

# In the detail of a `cause` finding: the named causes account for every wrong element.
COMPLETE = "complete"
# In the detail of an `expected` finding: the kinds that the entry took out of a failure.
TAKEN = "kinds"


def verdict(
    case: Case, evidence: Evidence, diagnosis: Diagnosis, known: KnownFailureFilter
) -> tuple[Status, list[Finding]]:
    """`fail`, with what is left, unless the entries describe all of the failure."""
    if not known.descriptions:
        return Status.FAIL, _all_findings(case, evidence, diagnosis, known)
    left, matches = known.remainder(case, evidence, diagnosis)
    if not left:
        used = [description for description in known.descriptions if description in matches.used]
        return _excused(_all_findings(case, evidence, diagnosis, known), used)
    warnings = [finding for finding in evidence.findings if finding.kind == "warning"]
    if matches.used or _causes(left) != _causes(diagnosis.findings):
        left = [*_marked(left, complete=False), *warnings]
    else:
        left = _all_findings(case, evidence, diagnosis, known)
    cited = [
        _in_part(e, matches.used[e]) if e in matches.used else e.missed()
        for e in known.descriptions
        if e in matches.used or not e.tolerated
    ]
    return Status.FAIL, [*left, *cited]


def undiagnosed_verdict(
    case: Case, evidence: Evidence, remark: Finding, known: KnownFailureFilter
) -> tuple[Status, list[Finding]] | None:
    """As `verdict`, for entries that name no cause. `remark` takes the place of the diagnosis.

    None if the entries leave part of the failure, which is news and deserves a diagnosis.
    """
    if not known.descriptions:
        return Status.FAIL, [*evidence.findings, remark]
    if used := known.covering(case, evidence):
        return _excused([*evidence.findings, remark], used)
    if all(each.tolerated for each in known.descriptions) and not known.touches(case, evidence):
        return Status.FAIL, [*evidence.findings, remark]
    return None


def _excused(
    findings: list[Finding], used: list[FailureDescription]
) -> tuple[Status, list[Finding]]:
    status = Status.TOLERATED if all(each.tolerated for each in used) else Status.XFAIL
    return status, [*findings, *(each.met() for each in used)]


def _all_findings(
    case: Case, evidence: Evidence, diagnosis: Diagnosis, known: KnownFailureFilter
) -> list[Finding]:
    """The findings with their diagnosis, whose causes are marked as `COMPLETE` or not.

    They are complete if an entry that names them would cover the whole failure. Only then does
    `opconform expect` draft such an entry.
    """
    causes, kinds = _causes(diagnosis.findings), tuple(f.kind for f in evidence.findings)
    if not causes or "nondeterministic" in kinds:
        return [*evidence.findings, *diagnosis.findings]
    drafted = FailureDescription("", 0, "", kinds, listed=True, causes=causes)
    left, _ = replace(known, descriptions=[drafted]).remainder(case, evidence, diagnosis)
    return [*evidence.findings, *_marked(diagnosis.findings, complete=not left)]


def _causes(findings: list[Finding]) -> tuple[str, ...]:
    return tuple(f.detail["class"] for f in findings if f.kind == "cause" and f.detail["class"])


def _marked(findings: list[Finding], *, complete: bool) -> list[Finding]:
    return [
        replace(f, detail=f.detail | {COMPLETE: complete}) if f.kind == "cause" else f
        for f in findings
    ]


def _in_part(description: FailureDescription, counts: Counter[str]) -> Finding:
    parts = [f"{n} of the elements" if kind == "value" else kind for kind, n in counts.items()]
    text = f"expects only {', '.join(parts)}, left out above: {description.reason}"
    if description.tolerated:
        text = f"tolerates {description.reason} in {', '.join(parts)}, left out above"
        return description.cited(text, **{TAKEN: sorted(counts), TOLERATES: True})
    return description.cited(text, **{TAKEN: sorted(counts)})
