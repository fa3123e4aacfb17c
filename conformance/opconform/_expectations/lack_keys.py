"""Reads the profile's entries for what a backend lacks or may refuse."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from opconform._expectations.document import TomlNode
from opconform._expectations.values import (
    as_list,
    check_has_tensors,
    dtype_names,
    patterns,
    tensor_side,
)
from opconform._model.profile.lacks import LAYOUTS, SHAPES, SIDES, Lack
from opconform._model.profile.scope import Scope
from opref import Operator
from opref.dtypes import DTYPES
from opref.spec import MAX_RANK

_LACKING = (
    "op",
    "dtype",
    "mix",
    "layout",
    "rank",
    "shape",
    "argument",
    "negative",
    "cases",
    "message",
)
LACK_KEYS = (*_LACKING, "tensors", "soc", "reason")


def read_lack(
    entry: TomlNode,
    operators: Mapping[str, Operator],
    ops_of: Callable[[TomlNode], tuple[str, ...]],
    *,
    tried: bool,
    root: TomlNode,
) -> Lack:
    entry["reason"].text()
    ops, mix = ops_of(entry["op"]), entry["mix"]
    names = _tensor_names(entry["tensors"], ops, operators)
    lack = Lack(
        Scope(ops),
        entry["soc"].texts(),
        dtype_names(entry["dtype"]),
        _mixes(mix),
        mix.value is True,
        entry["layout"].among(LAYOUTS, "layout"),
        "" if names else tensor_side(entry),
        _arguments(entry["argument"], ops, operators),
        patterns(entry["cases"], "case"),
        patterns(entry["message"], "message"),
        names,
        _ranks(entry["rank"]),
        entry["shape"].among(SHAPES, "shape"),
        _numbers(entry["negative"], ops, operators),
        tried,
        "" if entry.document is root.document else entry.document.path.stem,
    )
    check_has_tensors(entry)
    every_op = not ops or operators.keys() <= set(ops)
    every_dtype = not lack.dtypes or DTYPES.keys() <= set(lack.dtypes)
    if every_op and every_dtype and replace(lack, dtypes=(), side="", names=()).whole:
        raise entry.error(f"this entry lacks everything: narrow it by {', '.join(_LACKING)}")
    return lack


def _arguments(
    node: TomlNode, ops: Sequence[str], operators: Mapping[str, Operator]
) -> tuple[str, ...]:
    """Only an attribute with a default, or an optional input, can be done without."""
    if not (node.given and operators.keys() >= set(ops)):
        return node.texts()
    declared = [operators[name] for name in ops or operators]
    names = {attr.name for op in declared for attr in op.attrs if not attr.required}
    names |= {part.name for op in declared for part in op.inputs if part.optional}
    return node.among(sorted(names), "optional argument")


def _numbers(
    node: TomlNode, ops: Sequence[str], operators: Mapping[str, Operator]
) -> tuple[str, ...]:
    if not (node.given and operators.keys() >= set(ops)):
        return node.texts()
    attrs = (attr for name in ops or operators for attr in operators[name].attrs)
    names = {attr.name for attr in attrs if attr.kind in ("int", "float")}
    return node.among(sorted(names), "numeric attribute")


def _tensor_names(
    node: TomlNode, ops: Sequence[str], operators: Mapping[str, Operator]
) -> tuple[str, ...]:
    """The inputs and outputs that `tensors` names, unless it gives a side."""
    if not ops or {*node.texts()} <= {*SIDES}:
        return ()
    if sides := {*node.texts()} & {*SIDES}:
        raise node.error("tensors takes a side or names, not both", min(sides))
    if not operators.keys() >= set(ops):
        return node.texts()
    declared = [operators[name] for name in ops]
    names = {part.name for op in declared for part in op.inputs}
    names |= {part.name for op in declared for part in op.outputs}
    return node.among([*SIDES, *sorted(names)], "kind of tensors")


def _mixes(node: TomlNode) -> tuple[tuple[str, ...], ...]:
    """The sets of dtypes under `mix`, which holds one set, a list of sets, or `true` for any."""
    if not node.given or node.value is True:
        return ()
    listed = node.value if isinstance(node.value, list) else []
    nested = listed and all(isinstance(mix, list) for mix in listed)
    mixes = [
        dtype_names(replace(node, value=mix)) if mix else ()
        for mix in (listed if nested else [listed])
    ]
    if any(len(set(mix)) < 2 for mix in mixes):
        raise node.error('mix must be true, or two or more dtypes, as in ["float16", "float32"]')
    return tuple(mixes)


def _ranks(node: TomlNode) -> tuple[int, ...]:
    ranks = as_list(node.value) if node.given else []
    valid = ranks and all(type(rank) is int and 0 <= rank <= MAX_RANK for rank in ranks)
    if node.given and not valid:
        raise node.error(f"rank must be a number from 0 to {MAX_RANK}, or a list of such")
    return tuple(ranks)
