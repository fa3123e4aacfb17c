"""Probes of calls that do without optional outputs, for which a kernel has paths of its own."""

from collections.abc import Iterator

from opconform._probes.builder import ProbeBuilder, ProbeDraft


def omitted_outputs(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """Each optional output left out alone, and then all of them."""
    names = [part.name for part in builder.op.outputs if part.optional]
    choices = [[name] for name in names]
    if len(names) > 1:
        choices.append(names)
    for omit in choices:
        for signature in builder.cover:
            for draft in builder.call(signature, builder.shape, omit=omit):
                yield draft.named(f"without-{'-'.join(omit)}")
