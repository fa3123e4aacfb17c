"""Where a library's description of an operator contradicts the contract."""

from collections.abc import Iterator, Sequence
from typing import Any

from opnative.abi import AttrInfo, AttrType, OpInfo
from opref import Operator, Refused
from opref.declare import Attr

_KINDS = {kind: kind.name.lower() for kind in AttrType} | {AttrType.STRING: "str"}


def disagreements(info: OpInfo, op: Operator) -> Iterator[str]:
    yield from _names("inputs", info.inputs, op.inputs)
    yield from _names("outputs", info.outputs, op.outputs)
    yield from _names("attributes", info.attrs, op.attrs)
    for theirs, ours in _pairs(info.inputs, op.inputs):
        subject = f"input {ours.name}"
        yield from _differ(f"{subject} is optional", theirs.optional, ours.optional)
        yield from _differ(f"{subject} is a list", theirs.is_list, ours.many)
        yield from _differ(f"{subject} is const", theirs.const, ours.const)
    for theirs, ours in _pairs(info.outputs, op.outputs):
        yield from _differ(f"output {ours.name} is a list", theirs.is_list, ours.many)
        yield from _differ(f"output {ours.name} updates", theirs.updates, ours.updates)
    for theirs, ours in _pairs(info.attrs, op.attrs):
        yield from _attribute(theirs, ours)


def _attribute(theirs: AttrInfo, ours: Attr) -> Iterator[str]:
    if _KINDS[theirs.type] != ours.kind:
        yield from _differ(f"the type of {ours.name}", _KINDS[theirs.type], ours.kind)
        return
    if ours.optional:  # the C ABI has no absent attribute, so any default may stand for that
        yield from _differ(f"attribute {ours.name} is required", theirs.required, False)
    elif _received(ours, theirs.default) != _received(ours, ours.default):
        yield from _differ(f"the default of {ours.name}", theirs.default, ours.default)
    if theirs.choices and ours.choices:
        yield from _differ(
            f"the choices of {ours.name}", sorted(theirs.choices), sorted(ours.choices)
        )


def _received(attr: Attr, value: Any) -> str:
    """The value as a kernel gets it: floats are float32, and NaN equals NaN."""
    try:
        return repr(attr.coerce(value))
    except Refused:
        return repr(value)


def _names(subject: str, theirs: Sequence[Any], ours: Sequence[Any]) -> Iterator[str]:
    yield from _differ(subject, [part.name for part in theirs], [part.name for part in ours])


def _pairs(theirs: Sequence[Any], ours: Sequence[Any]) -> list[tuple[Any, Any]]:
    return [(a, b) for a in theirs for b in ours if a.name == b.name]


def _differ(subject: str, theirs: object, ours: object) -> Iterator[str]:
    if theirs != ours:
        yield f"{subject}: {theirs!r} in the library, {ours!r} in the contract"
