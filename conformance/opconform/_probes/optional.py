"""Probes of calls that do without optional outputs, for which a kernel has paths of its own."""

from collections.abc import Iterator

from opconform._probes.builder import Draft, Kit


def omitted_outputs(kit: Kit) -> Iterator[Draft]:
    """Each optional output left out alone, and then all of them."""
    names = [part.name for part in kit.op.outputs if part.optional]
    choices = [[name] for name in names]
    if len(names) > 1:
        choices.append(names)
    for omit in choices:
        for signature in kit.cover:
            for draft in kit.call(signature, kit.shape, omit=omit):
                yield draft.named(f"without-{'-'.join(omit)}")
