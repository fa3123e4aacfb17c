"""Reads the values that entries of several kinds have."""

from typing import Any

from opconform._expectations.document import TomlNode
from opconform._model.dtype_names import NAMES
from opconform._model.profile.lacks import EMPTY, IN_PLACE, SIDES
from opconform._model.profile.patterns import Patterns
from opref.dtypes import DTYPES


def dtype_names(node: TomlNode) -> tuple[str, ...]:
    aliases = [name for name in node.texts() if name in NAMES]
    return tuple(NAMES[name] for name in node.among((*DTYPES, *aliases), "dtype"))


def tensor_side(entry: TomlNode) -> str:
    sides = entry["tensors"].among(SIDES, "kind of tensors")
    check_has_tensors(entry)
    return sides[0] if len(sides) == 1 else ""


def check_has_tensors(entry: TomlNode) -> None:
    placed = set(entry["layout"].texts()) - {IN_PLACE} or EMPTY in entry["shape"].texts()
    if entry["tensors"].given and not (placed or entry["dtype"].given or entry["rank"].given):
        raise entry["tensors"].error("tensors says where a dtype or a layout is lacking: give one")


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def patterns(node: TomlNode, noun: str) -> Patterns | None:
    if not all(text.strip("* ") for text in node.texts()):
        raise node.error(f"this pattern matches every {noun}")
    return Patterns(node.texts()) if node.given else None
