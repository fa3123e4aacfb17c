"""Reads the keys about what was observed: `tolerate`, and the symptoms of a known failure."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from opconform._expectations.call_features import ELEMENTS, Size
from opconform._expectations.document import TomlNode
from opconform._model.errors import hint
from opconform._model.profile.declared import Toleration
from opconform._model.profile.failures import CRASH_KINDS, KINDS, FailureDescription
from opconform._model.profile.scope import Scope
from opconform._model.profile.symptoms import RETURNED, Interval, Symptoms, Tail
from opconform._model.severity import MILD, Severity
from opconform._model.survey import NEG_ZERO
from opref import Operator
from opref.spec import MAX_RANK

SYMPTOM_KEYS = ("severity", "got", "inputs", "tail", "max_share")

_TOLERABLE = {
    **{each.value: Symptoms((each,)) for each in Severity if each in MILD},
    Severity.CONVENTION.value: Symptoms((Severity.CONVENTION,), variants=None),
    NEG_ZERO: Symptoms((Severity.CONVENTION,)),
}


def tolerations(
    node: TomlNode, operators: Mapping[str, Operator], scope_of: Callable[[TomlNode], Scope]
) -> Iterator[Toleration]:
    """Each item of `tolerate` is a word, or a table that gives words a scope."""
    items = node.items() if isinstance(node.value, list) else [node] if node.given else []
    for item in items:
        words, scope = item, Scope()
        if isinstance(item.value, dict):
            item.table(("what",), ("op", "dtype", "reason"))["reason"].text()
            words, scope = item["what"], scope_of(item)
        ops = [operators[name] for name in scope.ops or operators if name in operators]
        for word in words.texts():
            kinds = tuple(kind for kind in KINDS if kind not in CRASH_KINDS)
            path, line = str(node.document.path), node.document.place(words.key, word)[0]
            seen = _tolerated(words, word, ops)
            yield Toleration(
                scope, FailureDescription(path, line, word, kinds, symptoms=seen, tolerated=True)
            )


def _tolerated(node: TomlNode, word: str, ops: Sequence[Operator]) -> Symptoms:
    variants = sorted({variant.name for op in ops for variant in op.variants})
    if word in _TOLERABLE:
        return _TOLERABLE[word]
    if word in variants:
        return Symptoms(variants=(word,))
    if word in tuple(Severity):
        raise node.error(
            f"tolerating {word} would hide any new fault of that severity; list today's under "
            "[[known]], as `opconform expect` does",
            word,
        )
    advice = hint(word, [*_TOLERABLE, *variants]) or (
        f"; it takes {', '.join(_TOLERABLE)}, or a variant that `opconform ops NAME` lists"
    )
    raise node.error(f"cannot tolerate {word[:60]!r}{advice}", word)


def symptoms(entry: TomlNode, ops: Sequence[Operator]) -> Symptoms:
    """Those of a `[[known]]` entry. `ops` are its operators, as far as they are declared."""
    severities = tuple(map(Severity, entry["severity"].among([*map(str, Severity)], "severity")))
    return Symptoms(
        severities,
        None if Severity.CONVENTION in severities else (),
        entry["got"].among(RETURNED, "kind of result"),
        tuple(_inputs(entry["inputs"], ops)),
        _tail(entry["tail"]),
        entry["max_share"].number(),
    )


def _inputs(node: TomlNode, ops: Sequence[Operator]) -> Iterator[tuple[str, tuple[Interval, ...]]]:
    if not node.given:
        return
    if not (isinstance(node.value, dict) and node.value):
        raise node.error("inputs must be a table such as { x = [[44.0, inf], nan] }")
    for op in ops:
        node.table((), [part.name for part in op.inputs if not part.const])
    for name, items in node.value.items():
        listed = items if isinstance(items, list) and items else [items]
        yield name, tuple(_interval(replace(node[name], value=item)) for item in listed)


def _interval(node: TomlNode) -> Interval:
    ends = node.value if isinstance(node.value, list) else [node.value] * 2
    numbers = all(type(end) is float or (type(end) is int and abs(end) < 2**64) for end in ends)
    if not (len(ends) == 2 and numbers and (ends[0] <= ends[1] or all(map(math.isnan, ends)))):
        raise node.error(
            f"{node.name} takes numbers and rising pairs such as [[44.0, inf], nan], "
            f"not {node.value!r:.60}",
            node.name,
        )
    return float(ends[0]), float(ends[1])


def _tail(node: TomlNode) -> Tail | None:
    if not node.given:
        return None
    node.table(("tile",), ("axis",))
    axis = node["axis"].value
    if axis is not None and (type(axis) is not int or not -MAX_RANK <= axis < 0):
        raise node["axis"].error(f"axis counts from the end, as -1 does, not {axis!r:.60}", "axis")
    return Tail(_count(node["tile"]), axis)


def size(node: TomlNode, operators: Mapping[str, Operator]) -> Size | None:
    if not node.given:
        return None
    node.table((), ("of", "at_least", "no_multiple_of"))
    least, tile = _count(node["at_least"]), _count(node["no_multiple_of"])
    if not (least or tile):
        raise node.error("size needs at_least, no_multiple_of or both")
    return Size(node["of"].text() or ELEMENTS, least, tile, operators)


def _count(node: TomlNode) -> int:
    if node.given and (type(node.value) is not int or not 1 < node.value < 2**62):
        cause = f"{node.name} must be a whole number above 1, not {node.value!r:.60}"
        raise node.error(cause, node.name)
    return int(node.value or 0)
