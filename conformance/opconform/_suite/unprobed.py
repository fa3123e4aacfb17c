"""The error for an operator whose probes were asked for, and which has none worth the name."""

from collections.abc import Collection, Iterator

from opconform._checks.declaration import contradiction
from opconform._data.declared_cases import sample_case
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.result import NO_PROBES, Result, Status
from opconform._probes import probes
from opconform._suite.selection import Selection
from opconform._suite.support import stand_in_id
from opref import Operator, Refused

_ADVICE = (
    "Declare the shapes that it takes, with any conditions, as in\n"
    '  shapes="... N, N", where="N % 16 == 0"\n'
    "or give it an `arrange` that returns a valid call for the shapes that it is asked about."
)


def asks_for_probes(selection: Selection) -> bool:
    """Whether it takes the usual groups of each operator, rather than none or single probes."""
    if selection.probes == "none" or selection.ids:
        return False
    return bool(selection.probes or not selection.paths)


def unprobed_errors(selection: Selection, lacking: Collection[str] = ()) -> Iterator[Result]:
    """An error in place of the probes of each such operator. The `lacking` have a result there."""
    if not asks_for_probes(selection):
        return
    operators = selection.catalogue.operators
    for name in dict.fromkeys(selection.ops or operators):
        if name in operators and name not in lacking and (fault := _fault(operators[name])):
            finding = Finding(NO_PROBES, f"{name} {fault}, so it has not been tested.\n{_ADVICE}")
            yield Result(stand_in_id(name), name, Status.ERROR, findings=(finding,))


def _fault(op: Operator) -> str | None:
    if contradiction(op):  # the selection has put that error in place of its probes
        return None
    fault = ""
    # An operator on single numbers says so by its inputs, or by why it has no sizes to probe.
    single = "size" in op.unprobed or (op.inputs and all(part.scalar for part in op.inputs))
    for case in probes(op):
        if not case.conditions.refusal and _elements(case) >= (1 if single else 2):
            return None
        fault = "has only trivial probes: every call has one element or none, or is invalid"
    return fault or f"has no probes: it takes none of the shapes that were tried{_refusal(op)}"


def _refusal(op: Operator) -> str:
    """Why the plainest call of a pattern is refused. The reference may have a slip in it."""
    if op.pattern is None or op.pattern.given:
        return ""
    if (sizes := op.pattern.solve(near=dict.fromkeys(op.pattern.dimensions, 8))) is None:
        return f" (no sizes were found with {op.pattern.where})"
    try:
        sample_case(op, "", op.forms[0].sample(sizes), op.signatures[0])
    except Refused as refusal:
        return f" ({refusal})"
    return ""


def _elements(case: Case) -> int:
    """How many the largest tensor has, or 0 if the call has nothing to read or to write."""
    read = [tensor.size for tensor in case.inputs if tensor and not tensor.fixed]
    if not case.outputs[0].size or (read and not any(read)):
        return 0
    return max([*read, case.outputs[0].size])
