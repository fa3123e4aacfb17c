"""In a worker: the status and the findings of a failure, once it is set against the entries."""

from collections import Counter
from dataclasses import replace

from opconform._judge.check_case import Evidence
from opconform._judge.diagnosis import Diagnosis
from opconform._judge.known_failures.sieve import Sieve
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.profile.excuse import Excuse
from opconform._model.result import Status

# In the detail of a `cause` finding: the named causes account for every wrong element.
COMPLETE = "complete"
# In the detail of an `expected` finding: the kinds that the entry took out of a failure.
TAKEN = "kinds"


def verdict(
    case: Case, evidence: Evidence, diagnosis: Diagnosis, sieve: Sieve
) -> tuple[Status, list[Finding]]:
    """A failure that is partly known shows only the rest."""
    if not sieve.excuses:
        return Status.FAIL, _whole(case, evidence, diagnosis, sieve)
    left, tally = sieve.sift(case, evidence, diagnosis)
    if not left:
        cited = [excuse.met() for excuse in sieve.excuses if excuse in tally.used]
        return Status.XFAIL, [*_whole(case, evidence, diagnosis, sieve), *cited]
    warnings = [finding for finding in evidence.findings if finding.kind == "warning"]
    if tally.used or _causes(left) != _causes(diagnosis.findings):
        left = [*_noted(left, complete=False), *warnings]
    else:
        left = _whole(case, evidence, diagnosis, sieve)
    cited = [_in_part(e, tally.used[e]) if e in tally.used else e.missed() for e in sieve.excuses]
    return Status.FAIL, [*left, *cited]


def _whole(case: Case, evidence: Evidence, diagnosis: Diagnosis, sieve: Sieve) -> list[Finding]:
    """`opconform expect` may name the causes only if such an entry would excuse the case."""
    causes, kinds = _causes(diagnosis.findings), tuple(f.kind for f in evidence.findings)
    if not causes or "nondeterministic" in kinds:
        return [*evidence.findings, *diagnosis.findings]
    drafted = Excuse("", 0, "", kinds, listed=True, causes=causes)
    left, _ = replace(sieve, excuses=[drafted]).sift(case, evidence, diagnosis)
    return [*evidence.findings, *_noted(diagnosis.findings, complete=not left)]


def _causes(findings: list[Finding]) -> tuple[str, ...]:
    return tuple(f.detail["class"] for f in findings if f.kind == "cause" and f.detail["class"])


def _noted(findings: list[Finding], *, complete: bool) -> list[Finding]:
    return [
        replace(f, detail=f.detail | {COMPLETE: complete}) if f.kind == "cause" else f
        for f in findings
    ]


def _in_part(excuse: Excuse, counts: Counter[str]) -> Finding:
    parts = [f"{n} of the elements" if kind == "value" else kind for kind, n in counts.items()]
    text = f"expects only {', '.join(parts)}, left out above: {excuse.reason}"
    return excuse.cited(text, **{TAKEN: sorted(counts)})
