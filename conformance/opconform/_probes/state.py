"""Probes of what surrounds a call: the pages beside it, other threads, earlier calls, the FPU."""

from collections.abc import Iterator

from opconform._model.layouts import lay_out
from opconform._model.tensor import Memory
from opconform._probes.attributes import named_settings
from opconform._probes.builder import ProbeBuilder, ProbeDraft
from opref.spec import Attrs

_RUNS = 8


def fences(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    for signature in builder.cover:
        drafts = list(builder.line(signature, 67))
        if signature in builder.deep:
            drafts += [
                *builder.line(signature, 1),
                *builder.calls(signature, (5, 37), 3 if signature is builder.main else 1),
            ]
        if signature is builder.main:
            drafts += [_laid(d, how) for d in drafts[-1:] for how in ("transposed", "step")]
            drafts += [*builder.line(signature, 4099), *builder.line(signature, 0)]
        for draft in drafts:
            present = [i for i, t in enumerate((*draft.case.inputs, *draft.case.outputs)) if t]
            for side, memory in (("after", Memory.FENCE_AFTER), ("before", Memory.FENCE_BEFORE)):
                changes = {position: {"memory": memory} for position in present}
                yield draft.changed(f"{side}-{draft.case.id}", changes)


def repeats(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """Calls that are made many times, on tensors large enough for a kernel to start threads."""
    drafts = list(builder.line(builder.main, 131_075))
    for draft in builder.calls(builder.deep[-1], (263, 257), 1 if builder.op.elementwise else 2):
        drafts.append(_laid(draft, "mixed") if builder.op.elementwise else draft)
    return (draft.under(runs=_RUNS) for draft in drafts)


def second_calls(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """A call that follows one of the same shape. No other probe has these lengths."""
    pairs: dict[str, tuple[Attrs, Attrs]] = {}
    settings = named_settings(builder.op)
    for attr in builder.op.attrs:
        for name in [name for name, attrs in settings.items() if list(attrs) == [attr.name]][:2]:
            pairs[name] = {}, settings[name]
        if attr.kind == "float" and not builder.op.derived:  # a key that is rounded misses this
            pairs[f"{attr.name}=1e-07"] = {attr.name: 0.0}, {attr.name: 1e-7}
    for i, (name, (first, second)) in enumerate(pairs.items()):
        length = 701 + 4 * i
        yield from _after(
            name,
            builder.line(builder.main, length, first),
            builder.line(builder.main, length, second),
            builder.line(builder.main, length + 2, second),
        )
    stepped = ((_laid(d, "step") for d in builder.line(builder.main, n)) for n in (691, 693))
    yield from _after("strides", builder.line(builder.main, 691), *stepped)
    # A cache of packed weights may know them by their address alone. Other values would give a
    # data-dependent output another size, and so another address.
    for signature in () if builder.op.data_dependent else builder.deep:
        for draft in builder.call(signature, builder.shape):
            yield draft.named("then-other-values").under(reused=True)
    for other in builder.cover[1:2]:
        yield from _after(
            "dtype",
            *(builder.line(s, n) for s, n in ((builder.main, 695), (other, 695), (other, 697))),
        )


def float_environment(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    for signature in builder.deep:
        for draft in builder.call(signature, builder.shape):
            yield draft.named("kept").under(float_modes=True)


def _laid(draft: ProbeDraft, layout: str) -> ProbeDraft:
    return draft.viewed(
        f"{draft.case.id}-{layout}",
        lambda x: lay_out(layout, x.tensor.shape, x.position, written=x.written),
    )


def _after(name: str, *calls: Iterator[ProbeDraft]) -> Iterator[ProbeDraft]:
    for first, second, twin in zip(*calls, strict=False):
        yield second.named(f"then-{name}").under(earlier=first.case, twin=twin.case)
