"""Reads the profile's keys for what a device does with memory."""

from collections.abc import Callable
from dataclasses import replace

from opconform._expectations.document import TomlNode
from opconform._memory.buffers import GUARD
from opconform._model.profile.overhang import Overhang
from opconform._model.profile.scope import Scope

# So that half of a guard is still watched.
_MOST_BYTES = GUARD // 4


def overhang(node: TomlNode, ops: Callable[[TomlNode], tuple[str, ...]]) -> Overhang | None:
    """A number of bytes, a table, or false for none."""
    if not node.given or node.value is False:
        return None
    if type(node.value) is int:
        return Overhang(Scope(), extra=_bytes(node))
    if not isinstance(node.value, dict):
        example = "{ multiple = 32, extra = 32 }"
        raise node.error(f"{node.name} must be a number of bytes, or a table such as {example}")
    node.table((), ("multiple", "extra", "op", "reason"))["reason"].text()
    if not (node["multiple"].given or node["extra"].given):
        raise node.error(f"{node.name} needs multiple, extra or both")
    return Overhang(Scope(ops(node["op"])), _bytes(node["multiple"]) or 1, _bytes(node["extra"]))


def dense_items(node: TomlNode) -> list[TomlNode]:
    """Those of `dense_only`, each as a table with `op`, `tensors`, both or neither."""
    tables = []
    for item in node.items() if isinstance(node.value, list) else [node]:
        if not item.given or item.value is False:
            continue
        if item.value is True:
            item = replace(item, value={})
        elif isinstance(item.value, str):
            key = "tensors" if item.value in ("inputs", "outputs") else "op"
            item = replace(item, value={key: item.value})
        elif not (isinstance(item.value, dict) and item.value):
            example = '{ op = "add", tensors = "outputs" }'
            raise item.error(
                f'dense_only must be true, "inputs", "outputs", operators, or tables like {example}'
            )
        tables.append(item.table((), ("op", "tensors", "reason")))
    return tables


def _bytes(node: TomlNode) -> int:
    if node.given and not (type(node.value) is int and 0 <= node.value <= _MOST_BYTES):
        wanted = f"a whole number of bytes, at most {_MOST_BYTES}"
        raise node.error(f"{node.name} must be {wanted}, not {node.value!r:.60}")
    return int(node.value or 0)
