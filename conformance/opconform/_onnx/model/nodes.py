"""Sorts a model's nodes into cases. As a program, it answers a pickled request on stdin."""

import importlib.util
import os
import pickle
import sys
from collections.abc import Hashable, Mapping
from pathlib import Path

from onnx import ModelProto, NodeProto

from opconform._mappings.conversions import Inexpressible
from opconform._mappings.onnx.operands import Operand
from opconform._mappings.onnx.translation import call_of, records
from opconform._model.case import Case
from opconform._onnx.cases import case_of, matters
from opconform._onnx.model.as_written import as_written
from opconform._onnx.model.contents import ModelContents, NodeGroup, Obstacle
from opconform._onnx.model.loading import NoModel, load, shapes_of_a_run
from opconform._onnx.model.tensors import Known, Walk, subgraphs
from opconform._onnx.reading import read_node
from opconform._onnx.schemas import full_name
from opref.dtypes import Shape


def contents_of(path: Path, sizes: Mapping[str, int], may_run: bool) -> ModelContents:
    contents, folder = ModelContents(), path.absolute().parent
    try:
        model = load(path, sizes, contents)
    except NoModel as fault:
        return ModelContents(fault=str(fault))
    contents.groups, unread = _grouped(model, folder, {})
    outcomes = (group.outcome for group in contents.groups)
    is_open = any(isinstance(x, tuple) and x[0] is Obstacle.NO_SHAPE for x in outcomes)
    if is_open and may_run and (observed := _run(model, folder, contents)):
        contents.groups, unread = _grouped(model, folder, observed)
    if unread:
        contents.notes.append(
            f"constants whose data is missing or damaged get drawn values: {len(unread)}, such as "
            f"{unread[0]:.100}"
        )
    return contents


def _run(model: ModelProto, folder: Path, contents: ModelContents) -> dict[str, tuple[Shape, int]]:
    start = "inference leaves shapes open"
    if importlib.util.find_spec("onnxruntime") is None:
        contents.notes.append(f"{start}, which a run would show if onnxruntime were installed")
        return {}
    from opconform._onnx.runtime import message_of

    try:
        return shapes_of_a_run(model, folder)
    except Exception as error:
        contents.notes.append(f"{start}, and ONNX Runtime cannot run it: {message_of(error)}")
        return {}


def _grouped(
    model: ModelProto, folder: Path, observed: Mapping[str, tuple[Shape, int]]
) -> tuple[list[NodeGroup], list[str]]:
    """Also the constants that could not be read."""
    walk, groups = Walk(model, folder, observed), dict[Hashable, NodeGroup]()
    for node, known in walk:
        operator = full_name(str(node.domain), str(node.op_type))
        outcome = _outcome(operator, node, known, walk.opset_of(node))
        key = (operator, outcome if isinstance(outcome, tuple) else _identity(outcome))
        name = node.name or f"{node.op_type}:{next(filter(None, node.output), '')}"
        groups.setdefault(key, NodeGroup(operator, outcome)).names.append(str(name))
    return list(groups.values()), walk.unread


def _identity(case: Case) -> Hashable:
    written = case.origin.node and case.origin.node.model
    return case.op, case.inputs, case.outputs, repr(case.attrs), case.conditions.variant, written


def _outcome(
    operator: str, proto: NodeProto, known: Mapping[str, Known], opset: int
) -> Case | tuple[Obstacle, str]:
    if operator == "Constant":
        return Obstacle.NO_WORK, "it holds a value"
    if operator in ("If", "Loop", "Scan") and subgraphs(proto):
        return Obstacle.NO_WORK, "it runs other nodes, which count by themselves"
    if not any(record.name == operator for record in records()):
        return Obstacle.NO_CONTRACT, "it has no contract"
    tensors = {name: known.get(name) for name in (*proto.input, *proto.output) if name}
    for reason in (each for each in tensors.values() if isinstance(each, Inexpressible)):
        return Obstacle.NO_CONTRACT, str(reason)
    operands = {name: x for name, x in tensors.items() if isinstance(x, Operand)}
    if len(operands) < len(tensors):
        return Obstacle.NO_SHAPE, "the shape of one of its tensors is not known"
    try:
        node = read_node(proto, opset, operands)
        found = call_of(node)
    except Inexpressible as reason:
        return Obstacle.NO_CONTRACT, str(reason)
    except Exception as error:  # a record takes a node to have what its schema demands
        return (
            Obstacle.NO_CONTRACT,
            f"the node is not valid: {type(error).__name__}: {error!s:.200}",
        )
    case = case_of("", found, matters)
    warnings = tuple(f"{operator}: no contract judges its output {y}" for y in found.unjudged)
    return case.with_origin(node=as_written(proto, opset, node, found, case), warnings=warnings)


def main() -> None:
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as answer:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever a library prints
        pickle.dump(contents_of(*pickle.load(sys.stdin.buffer)), answer)


if __name__ == "__main__":
    main()
