"""Probes of inputs whose result the contract leaves open. A kernel must still survive them."""

from collections.abc import Iterator

from opconform._data import choose
from opconform._data.declared_cases import domain_of
from opconform._data.unspecified import any_unspecified
from opconform._probes.attributes import named_settings
from opconform._probes.builder import Draft, Kit
from opconform._probes.pools import ALL_KINDS
from opconform._probes.recipes import Pool, Sprinkle
from opconform._probes.values import sprinkled
from opref.dtypes import INTEGERS

_LENGTH = 1031


def calls(kit: Kit) -> Iterator[Draft]:
    """Probes whose results the contract leaves open.

    No declaration lists such inputs, so they are found by showing the reference candidates.
    """
    return filter(_has_unspecified, _candidates(kit))


def _candidates(kit: Kit) -> Iterator[Draft]:
    edges = Pool(ALL_KINDS)
    # The other probes of the remaining families keep such inputs, mixed into whole slices.
    if kit.op.elementwise:
        for signature in kit.op.signatures:
            for draft in kit.line(signature, _LENGTH):
                yield sprinkled(draft, "edges", edges, 0.8)
        for name, attrs in named_settings(kit.op).items():
            for draft in kit.line(kit.main, _LENGTH, attrs):
                yield sprinkled(draft, f"{name}-edges", edges, 0.8)
    if kit.op.prepare:  # which would bring indices into range
        beyond = Pool(ALL_KINDS, numbers=kit.shape)
        for draft in (d for signature in kit.cover for d in kit.call(signature, kit.shape)):
            for x in draft.data:
                assert x.part
                if x.tensor.dtype in INTEGERS:
                    changes = {"source": Sprinkle(beyond, domain_of(x.part)), "fixed": True}
                    yield draft.changed(f"{x.name}-out-of-range", {x.position: changes})


def _has_unspecified(draft: Draft) -> bool:
    try:
        return any_unspecified(choose(draft.case, draft.op, 0))
    except Exception:  # the reference takes no such input, or the other probes will say why not
        return False
