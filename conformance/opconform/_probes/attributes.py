"""Probes of attributes, and of the points where a formula switches branch."""

import math
from collections.abc import Iterator

from opconform._data.declared_cases import attribute_settings, case_boundaries
from opconform._probes.builder import ProbeBuilder, ProbeDraft
from opconform._probes.pool_sources import Cycle, ValuePool
from opconform._probes.pools import ALL_KINDS
from opconform._probes.space.path import CallPath
from opconform._probes.values import sprinkled
from opref import Operator
from opref.dimensions import Sizes
from opref.spec import Attrs, Signature

# The first rounds up in float16 and down in bfloat16, and the second the other way.
_INEXACT = (0.7, 0.1)
_UNUSUAL = {"float": (0.0, -0.75), "int": (0, -1)}


def settings(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """A probe for each setting of the attributes.

    Each has a length of its own, so that a stale plan is not taken for a wrong attribute.
    """
    for i, (name, attrs) in enumerate(named_settings(builder.op).items()):
        for signature in builder.cover:  # each dtype may have a path of its own, which forgets one
            for draft in _call(builder, signature, 301 + 2 * i, attrs):
                yield draft.named(name)
                if signature is builder.main:
                    yield sprinkled(draft, f"{name}-edges", ValuePool(ALL_KINDS))


def boundaries(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    op = builder.op
    if not op.boundaries:
        return
    moving = any(callable(p) or isinstance(p, str) for ps in op.boundaries.values() for p in ps)
    choices: dict[str, Attrs] = {"default": {}}
    if moving:
        choices |= named_settings(op) | {_setting_name(attrs): attrs for attrs in _inexact(op)}
    for i, (name, attrs) in enumerate(choices.items()):
        for signature in builder.cover:
            for draft in _call(builder, signature, 515 + 2 * i, attrs):
                yield from _on_boundaries(draft, name)


def named_settings(op: Operator) -> dict[str, Attrs]:
    """Each attribute at its samples, at zero and below it; then all at their first samples."""
    found = list(attribute_settings(op))
    # A plain reference does not say which values it is meant for.
    free = [] if op.derived else [a for a in op.attrs if not a.choices]
    found += [{a.name: x} for a in free for x in _UNUSUAL.get(a.kind, ())]
    defaults = [{a.name: a.default} for a in op.attrs]
    named = {_setting_name(attrs): attrs for attrs in found if attrs not in defaults}
    together = {a.name: a.samples[0] for a in op.attrs if a.samples}
    return named | ({"together": together} if len(together) > 1 else {})


def _call(
    builder: ProbeBuilder, signature: Signature, length: int, attrs: Attrs
) -> Iterator[ProbeDraft]:
    if builder.op.elementwise:
        drafts = list(builder.line(signature, length, attrs))
    else:  # square, so that an attribute which swaps or picks axes leaves the call valid
        side = length // 2 % 64 + 3
        shape = (side, side) if len(builder.shape) == 2 else builder.shape
        drafts = list(builder.call(signature, shape, 0, attrs))
    yield from drafts
    # An attribute that the shapes depend on may need other sizes, as a count of groups does.
    for path in builder.paths[:1] if builder.op.pattern and not drafts else ():
        if (sizes := path.sizes({}, attrs)) is not None:
            yield from builder.along(path, sizes, signature, attrs)


def under_setting(
    builder: ProbeBuilder, path: CallPath, sizes: Sizes | None, setting: Attrs
) -> Iterator[ProbeDraft]:
    """The call with these sizes, if there are any. Its name ends in the setting."""
    for draft in builder.along(path, sizes, builder.main, setting) if sizes else ():
        yield draft.named(",".join([draft.case.id, *setting_words(setting)]))


def setting_words(attrs: Attrs) -> list[str]:
    """One for each attribute, as an id spells it."""
    return [_setting_name({name: value}) for name, value in attrs.items()]


def _setting_name(attrs: Attrs) -> str:
    ((name, value),) = attrs.items()
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return f"{name}={text.strip('()[],').replace(' ', '')}"


def _inexact(op: Operator) -> Iterator[Attrs]:
    for attr in op.attrs:
        if attr.kind == "float":
            yield from ({attr.name: math.copysign(x, attr.default or 1)} for x in _INEXACT)


def _on_boundaries(draft: ProbeDraft, name: str) -> Iterator[ProbeDraft]:
    for x in draft.data:
        assert x.part
        if points := case_boundaries(draft.op, x.part.name, draft.case.attrs):
            yield draft.with_inputs(
                f"{x.name}-{name}", {x.position: Cycle(ValuePool(near=tuple(points)))}
            )
