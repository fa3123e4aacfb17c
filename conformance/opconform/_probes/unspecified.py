"""Probes of inputs whose result the contract leaves open. A kernel must still survive them."""

from collections.abc import Iterator

from opconform._data import choose
from opconform._data.declared_cases import domain_of
from opconform._data.unspecified import any_unspecified
from opconform._probes.attributes import named_settings
from opconform._probes.builder import ProbeBuilder, ProbeDraft
from opconform._probes.pool_sources import Sprinkle, ValuePool
from opconform._probes.pools import ALL_KINDS
from opconform._probes.values import sprinkled
from opref.dtypes import INTEGERS

_LENGTH = 1031


def calls(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """Probes whose results the contract leaves open.

    No declaration lists such inputs, so they are found by showing the reference candidates.
    """
    return filter(_has_unspecified, _candidates(builder))


def _candidates(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    edges = ValuePool(ALL_KINDS)
    # The other probes of the remaining families keep such inputs, mixed into whole slices.
    if builder.op.elementwise:
        for signature in builder.signatures:
            for draft in builder.line(signature, _LENGTH):
                yield sprinkled(draft, "edges", edges, 0.8)
        for name, attrs in named_settings(builder.op).items():
            for draft in builder.line(builder.main, _LENGTH, attrs):
                yield sprinkled(draft, f"{name}-edges", edges, 0.8)
    if builder.op.prepare and not builder.op.derived:  # which would bring indices into range
        beyond = ValuePool(ALL_KINDS, numbers=builder.shape)
        for draft in (
            d for signature in builder.cover for d in builder.call(signature, builder.shape)
        ):
            for x in draft.data:
                assert x.part
                if x.tensor.dtype in INTEGERS:
                    changes = {"source": Sprinkle(beyond, domain_of(x.part)), "fixed": True}
                    yield draft.changed(f"{x.name}-out-of-range", {x.position: changes})


def _has_unspecified(draft: ProbeDraft) -> bool:
    try:
        return any_unspecified(choose(draft.case, draft.op, 0))
    except Exception:  # the reference takes no such input, or the other probes will say why not
        return False
