"""In a worker: takes out of a failure what the known failures describe, and keeps the rest.

A wrong element that is described gets the right value, and the outputs are then judged and
diagnosed again. So what is left reads like the failure of a kernel without the known defects.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from opconform._backends.base import Backend
from opconform._checks.accuracy import Accuracy
from opconform._checks.chunks import wrong_chunks
from opconform._checks.pieces import Piece, pieces
from opconform._checks.place import Place
from opconform._checks.values import wrong_values
from opconform._data import choose
from opconform._data.steering import specified_twin
from opconform._judge.diagnosis import Attempt, Diagnosis, class_of_piece, diagnose
from opconform._judge.diagnosis.context import FailureContext
from opconform._judge.evidence import Evidence
from opconform._judge.guarded_call import GuardedCall
from opconform._judge.known_failures.correction import Matches, OutputCorrector, unsteady
from opconform._model.case import Case, Origin
from opconform._model.causes import Cause, class_of_finding, cured_by_control
from opconform._model.finding import Finding
from opconform._model.profile.failures import FailureDescription
from opconform._model.settings import Settings
from opconform._model.sources import Values
from opconform._model.tensor import Tensor
from opref import Operator
from opref.dtypes import Array, dtype_name
from opref.spec import Call, Inputs

_UNSTEADY = ("dirty-read", "nondeterministic")


@dataclass(frozen=True)
class KnownFailureFilter:
    """Applies the known failures of one case. `attempt` runs the controls of a diagnosis."""

    descriptions: Sequence[FailureDescription]
    op: Operator
    backend: Backend
    settings: Settings
    attempt: Attempt
    of_control: bool = False

    def remainder(
        self, case: Case, evidence: Evidence, diagnosis: Diagnosis
    ) -> tuple[list[Finding], Matches]:
        """The findings that no entry describes, diagnosed anew, and what the entries did match."""
        matches, evidence = Matches(), _without_warnings(evidence)
        rest = self._without(case, evidence, diagnosis.proved(), matches)
        # A diagnosis looks at one output at a time, and one defect can hide another from it.
        while rest.findings:
            if rest is not evidence or any(
                description.specific for description in self.descriptions
            ):
                diagnosis = diagnose(case, self.op, rest, self._attempt_tolerating_known)
            smaller = self._without(case, rest, diagnosis.proved(), matches)
            if smaller is rest:
                return [*rest.findings, *diagnosis.findings], matches
            rest = smaller
        return [], matches

    def covering(self, case: Case, evidence: Evidence) -> list[FailureDescription]:
        """The entries that describe all of the failure without a diagnosis, if they do."""
        matches = Matches()
        if self._without(case, _without_warnings(evidence), [], matches).findings:
            return []
        return [description for description in self.descriptions if description in matches.used]

    def touches(self, case: Case, evidence: Evidence) -> bool:
        """Whether the entries describe any of the failure without a diagnosis."""
        matches = Matches()
        self._without(case, _without_warnings(evidence), [], matches)
        return bool(matches.used)

    def _attempt_tolerating_known(self, control: Case) -> Evidence | None:
        """A control that shows only the known defects counts as passing."""
        evidence = self.attempt(control)
        brief = replace(self, of_control=True)
        return evidence and brief._without(control, _without_warnings(evidence), [], Matches())

    def _without(
        self, case: Case, evidence: Evidence, proved: Sequence[Cause], matches: Matches
    ) -> Evidence:
        """`evidence` less what the entries describe. The very same object if that is nothing."""
        matches.shown |= {cause.defect for cause in proved if cause.defect}
        matches.shown |= set(filter(None, map(class_of_finding, evidence.findings)))
        values = [f for f in evidence.findings if f.kind == "value" and "index" in f.detail]
        others = [f for f in evidence.findings if f not in values]
        for finding in values:
            matches.first_lines.setdefault(
                finding.detail["output"], finding.message.partition("\n")[0]
            )
        rest = evidence
        if values and (descriptions := [e for e in self.descriptions if "value" in e.kinds]):
            if plain := next(
                (description for description in descriptions if not description.specific), None
            ):
                matches.add(plain, "value", sum(finding.detail["wrong"] for finding in values))
                rest = replace(evidence, findings=others)
            else:
                rest = self._corrected(case, evidence, others, descriptions, proved, matches)
        described = []
        for finding in others:
            for description in self._describing(finding, evidence, proved, matches):
                matches.add(description, finding.kind)
                described.append(finding)
        if not described:
            return rest
        findings = [finding for finding in rest.findings if finding not in described]
        if rest.estimates and all(finding.kind != "unwritten" for finding in findings):
            rest = replace(rest, unwritten=[None] * len(rest.outputs))  # for diagnosis to pass over
        return replace(rest, findings=findings)

    def _describing(
        self, finding: Finding, evidence: Evidence, proved: Sequence[Cause], matches: Matches
    ) -> list[FailureDescription]:
        whole = cured_by_control(proved, finding)
        ulp = evidence.accuracy.max_ulp if evidence.accuracy else None
        return [
            e
            for e in self.descriptions
            if e.describes(finding, whole=whole, shown=matches.shown, ulp=ulp)
        ]

    def _corrected(
        self,
        case: Case,
        evidence: Evidence,
        others: list[Finding],
        descriptions: Sequence[FailureDescription],
        proved: Sequence[Cause],
        matches: Matches,
    ) -> Evidence:
        """`evidence` with the right value in each element that one of `descriptions` describes."""
        corrector = OutputCorrector(
            self.settings.compare, descriptions, matches, [got.copy() for got in evidence.outputs]
        )
        corrector.of_control = self.of_control
        # Elements that follow old memory, or a race, belong to the finding that says so.
        for finding in others:
            if finding.kind in _UNSTEADY:
                owners = self._describing(finding, evidence, proved, matches)
                corrector.owners.update(set(owners) & set(descriptions))
        op, outputs, mode = self.op, evidence.outputs.like(corrector.outputs), self.settings.compare
        call, inputs = call_and_inputs(case, op, evidence, self.settings.seed)
        # The evidence of a large case keeps no masks, and what is never written follows the poison.
        lost = not evidence.unwritten and any(finding.kind == "unwritten" for finding in others)
        if corrector.owners or lost:
            corrector.unsteady = unsteady(GuardedCall(case, op, call.attrs, inputs), self.backend)
        if evidence.estimates:
            places = [Place(got.shape) for got in outputs]
            corrector.correct(FailureContext(case, op, evidence, self.attempt), proved, places)
            left = wrong_values(
                op, inputs, evidence.estimates, outputs, mode, case.conditions.tolerances
            )
        else:
            unwritten = corrector.unsteady if lost else evidence.unwritten or [None] * len(outputs)
            for piece in pieces(op, call, inputs, evidence.outputs, unwritten):
                context = self._piece_context(case, piece)
                if corrector.correct(context, proved, piece.places) and any(
                    e.causes for e in descriptions
                ):
                    corrector.correct(context, class_of_piece(context), piece.places)
            left = wrong_chunks(op, call, inputs, outputs, unwritten, Accuracy())
            evidence = replace(evidence, unwritten=unwritten) if corrector.count else evidence
        if not corrector.count:
            return evidence
        values = [finding for finding in left if finding.kind == "value"]
        return replace(evidence, findings=[*others, *values], outputs=outputs)

    def _piece_context(self, case: Case, piece: Piece) -> FailureContext:
        """A piece as a small, dense case, from which controls can be made."""
        inputs = piece.inputs.like(
            None if x is None else Tensor(x.shape, dtype_name(x.dtype), None, Values(x), True)
            for x in piece.inputs
        )
        outputs = piece.call.outputs.like(
            Tensor(spec.shape, spec.dtype) for spec in piece.call.outputs
        )
        small = Case(
            case.id, replace(case.call, inputs=inputs, outputs=outputs), Origin(api=case.api)
        )
        unwritten = [None] * len(outputs)
        evidence = Evidence(
            [], piece.call, piece.inputs, piece.outputs, piece.estimates, unwritten=unwritten
        )
        return FailureContext(small, self.op, evidence, self.attempt)


def call_and_inputs(
    case: Case, op: Operator, evidence: Evidence, seed: int
) -> tuple[Call, Inputs[Array | None]]:
    """From the evidence, or drawn again if the case was judged in pieces and kept none."""
    if evidence.call:
        return evidence.call, evidence.inputs
    drawn = choose(case, op, seed)
    if evidence.of_twin:
        drawn = specified_twin(case, drawn, seed) or drawn
    return drawn.call, drawn.inputs


def _without_warnings(evidence: Evidence) -> Evidence:
    return replace(evidence, findings=[f for f in evidence.findings if f.kind != "warning"])
