"""An ONNX model as a case file, in which nodes are what rows are elsewhere."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import opref
from opconform._casefiles.cells.matrix import Ids
from opconform._casefiles.row import CONTROL_CHARACTERS, Problem
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.probe_ids import PREFIX
from opconform._model.result import NO_WORK, Result, Status
from opconform._onnx.model import read_model, sizes_named
from opconform._onnx.model.contents import NodeGroup, Obstacle
from opref import Operator

_MOST_NAMED, _MOST_CHARS = 3, 200


def read_nodes(
    path: Path,
    operators: Mapping[str, Operator],
    dims: Sequence[str],
    ids: Ids,
    note: Callable[[str], None],
) -> Iterator[Case | Result]:
    """One item for nodes that are alike. It has the first one's name, and `--case` takes any."""
    contents = read_model(path, sizes_named(dims))
    if contents.fault:
        raise Problem(contents.fault)
    for text in contents.notes:
        note(f"{path}: {text}")
    for number, group in enumerate(contents.groups):
        names = tuple(map(_as_id, group.names))
        for name in names if ids.picks else names[:1]:
            cells = {"file": path.name, "group": str(number)}
            if (case_id := ids.claim(name, cells)) is not None:
                yield _item(case_id, str(path), group, (name,) if ids.picks else names, operators)


def _as_id(name: str) -> str:
    name = CONTROL_CHARACTERS.sub("_", name)[-_MOST_CHARS:]
    return f"/{name}" if name.startswith(PREFIX) else name


def _item(
    case_id: str,
    file: str,
    group: NodeGroup,
    names: tuple[str, ...],
    operators: Mapping[str, Operator],
) -> Case | Result:
    outcome, operator = group.outcome, _as_id(group.operator)
    if isinstance(outcome, Case):
        if _is_alike(operators.get(outcome.op), opref.get(outcome.op)):
            case = Case(case_id, outcome.call, outcome.origin, outcome.conditions)
            return case.with_origin(file=file, nodes=names)
        outcome = Obstacle.NO_CONTRACT, f"a plug-in has taken the name {outcome.op}"
    obstacle, reason = outcome
    if obstacle is Obstacle.NO_WORK:
        finding = Finding(NO_WORK, f"{operator} computes nothing: {reason}")
        return Result(case_id, "", Status.SKIPPED, file, findings=(finding,), nodes=names)
    if obstacle is Obstacle.NO_SHAPE:
        finding = Finding("no-shape", f"{operator}: {reason}")
        return Result(case_id, "", Status.SKIPPED, file, findings=(finding,), nodes=names)
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    finding = Finding(
        "unknown-op", f"{operator}: {reason}\nin {', '.join(names[:_MOST_NAMED])}{more}"
    )
    return Result(case_id, operator, Status.UNKNOWN_OP, file, findings=(finding,), nodes=names)


def _is_alike(op: Operator | None, bundled: Operator) -> bool:
    """Whether a plug-in that has replaced a contract takes the same calls."""

    def parameters(each: Operator) -> list[list[str]]:
        return [[part.name for part in side] for side in (each.inputs, each.outputs, each.attrs)]

    return op is not None and parameters(op) == parameters(bundled)
