"""Which of an operator's combinations of dtypes the probes use, and what their ids call them."""

from collections.abc import Collection, Iterable

from opref import Operator
from opref.dtypes import ASCEND_DTYPES, COMPLEXES, FLOATS, QUANTISED
from opref.spec import Signature

_PREFERRED = (*FLOATS, "int32")


def labelled(op: Operator) -> list[tuple[str, Signature]]:
    """Each with its part of an id: its distinct dtypes, or all of them if that name is taken."""
    labels: list[str] = []
    for signature in op.signatures:
        dtypes = (*signature.inputs, *signature.outputs)
        short = "-".join(dict.fromkeys(dtypes))
        labels.append("-".join(dtypes) if short in labels else short)
    return list(zip(labels, op.signatures, strict=True))


def covering(op: Operator) -> list[Signature]:
    """Few signatures that between them give every tensor each of its dtypes, the optional last.

    Those of `rare` are left out: few kernels take them, and a cover gets most of the probes.
    """
    required = _cover(s for s in op.signatures if not s.optional)
    if op.family == "attention":
        required = _data_first(required, [s for s in op.signatures if not s.optional])
    return required + _cover(s for s in op.signatures if s.optional and not _rare_dtypes(s))


def rare(op: Operator) -> list[Signature]:
    """Of the optional signatures with a complex or a quantised dtype, the first with each."""
    firsts: dict[tuple[int, str], Signature] = {}
    for signature in (s for s in op.signatures if s.optional):
        for place in _rare_dtypes(signature):
            firsts.setdefault(place, signature)
    return list({id(signature): signature for signature in firsts.values()}.values())


def rare_labels(op: Operator, dtypes: Collection[str]) -> list[str]:
    """Of those of `rare` that have one of these dtypes."""
    asked = [s for s in rare(op) if any(dtype in dtypes for _, dtype in _rare_dtypes(s))]
    return [label for label, signature in labelled(op) if signature in asked] if asked else []


def _rare_dtypes(signature: Signature) -> list[tuple[int, str]]:
    places = enumerate((*signature.inputs, *signature.outputs))
    return [(i, dtype) for i, dtype in places if dtype in (*COMPLEXES, *QUANTISED, *ASCEND_DTYPES)]


def thorough_labels(op: Operator) -> list[str]:
    """Of the cover, and of the first signature for each float dtype of the data.

    A cover may pair bfloat16 with the rarest of a quantiser's codes, and not with int8.
    """
    firsts = {x: s for s in reversed(op.signatures) if (x := (s.inputs or s.outputs)[0]) in FLOATS}
    chosen = [*covering(op), *firsts.values()]
    return [label for label, signature in labelled(op) if signature in chosen]


def preferred_first(op: Operator) -> list[tuple[str, Signature]]:
    """As `labelled`, but the main one first, and then by the dtype of the data."""
    cover = covering(op)

    def rank(item: tuple[str, Signature]) -> tuple[bool, bool, int, bool]:
        _, each = item
        return each is not cover[0], each.optional, _preference(each), each not in cover

    return sorted(labelled(op), key=rank)


def _preference(signature: Signature) -> int:
    first = next((dtype for dtype in signature.inputs if dtype != "bool"), "bool")
    return _PREFERRED.index(first) if first in _PREFERRED else len(_PREFERRED)


def _cover(signatures: Iterable[Signature]) -> list[Signature]:
    left = [(s, set(enumerate((*s.inputs, *s.outputs)))) for s in signatures]
    left.sort(key=lambda item: _preference(item[0]))
    chosen = []
    while left:
        best, covered = max(left, key=lambda item: len(item[1]))
        chosen.append(best)
        left = [(s, new) for s, pairs in left if (new := pairs - covered)]
    return sorted(chosen, key=_preference)


def _data_first(cover: list[Signature], signatures: list[Signature]) -> list[Signature]:
    """One for each dtype of the data, since the first few get the most probes.

    The dtypes of masks and caches follow, in the last signatures that have them. Those have 16-bit
    data, which is all that most kernels take.
    """
    data = [signature.inputs[0] for signature in cover]
    chosen = [cover[data.index(dtype)] for dtype in dict.fromkeys(data)]
    for signature in reversed(signatures):
        if any(all(s.inputs[i] != x for s in chosen) for i, x in enumerate(signature.inputs)):
            chosen.append(signature)
    return chosen
