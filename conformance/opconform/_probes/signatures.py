"""Which of an operator's combinations of dtypes the probes use, and what their ids call them."""

from collections.abc import Iterable

from opref import Operator
from opref.dtypes import FLOATS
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
    """Few signatures that between them give every tensor each of its dtypes, the optional last."""
    required = _cover(s for s in op.signatures if not s.optional)
    if op.family == "attention":
        required = _data_first(required, [s for s in op.signatures if not s.optional])
    return required + _cover(s for s in op.signatures if s.optional)


def covering_labels(op: Operator) -> list[str]:
    labels = {id(signature): label for label, signature in labelled(op)}
    return [labels[id(signature)] for signature in covering(op)]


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
