"""Probes for a kernel that is built for a few widths, and declines the small and odd calls."""

import itertools
from collections.abc import Collection, Iterator

from opconform._probes import attention, structure
from opconform._probes.attributes import under_setting
from opconform._probes.builder import ProbeBuilder, ProbeDraft
from opconform._probes.models import innermost
from opconform._probes.slices import Slices, folded_inputs
from opconform._probes.space.path import CallPath
from opconform._probes.space.settings import free_settings
from opref.dimensions import Sizes
from opref.dtypes import is_float

_FAMILIES = ("attention", "quantisation", "recurrence", "routing")
_WIDTH = 128  # of a head, and of a quantiser's block
_FOLD = 16  # the tokens of a page
_WINDOW = 4  # as in Mamba
_FEW = 2
_PATTERNS = ("zeros", "near-max", "one-nan")


def plain(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """One call of each form."""
    for path, sizes in _calls(builder):
        yield from builder.along(path, sizes, builder.main)


def unusual(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """One call of each form of a product, and one under each word, such as a rule for scales."""
    for path, sizes in _calls(builder, ("matmul",)):
        yield from builder.along(path, sizes, builder.main)
    for path, sizes in itertools.islice(_calls(builder), 1):
        for attr, values in free_settings(builder.op, path.form).items():
            for word in (value for value in values if isinstance(value, str)):
                yield from under_setting(builder, path, sizes, {attr: word})


def edges(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """What the other groups try at small sizes: axes of 1, settings, data, indices and masks."""
    for path, sizes in _calls(builder):
        wanted = {name: sizes[name] for name in path.dimensions}
        yield from _varied(builder, path, wanted)
        if path is builder.paths[0]:  # one token has a kernel of its own
            rows = (n for n, size in wanted.items() if size == _FEW and path.role(n) != "group")
            yield from _varied(builder, path, wanted | dict.fromkeys(rows, 1))
        for name in path.dimensions:
            if single := path.sizes(wanted | {name: 1}):
                yield from builder.along(path, single, builder.main)
        for position in (i for i, part in enumerate(builder.op.inputs) if part.holds):
            yield from structure.each_edge(builder, path, sizes, builder.main, position)
        yield from attention.masks_at(builder, path, sizes)
        yield from attention.split_keys_at(builder, path, wanted)
        yield from attention.far_pages_at(builder, path, wanted)


def _varied(builder: ProbeBuilder, path: CallPath, wanted: Sizes) -> Iterator[ProbeDraft]:
    sizes = path.sizes(wanted)
    for draft in builder.along(path, sizes, builder.main) if sizes else ():
        yield draft
        yield from attention.low_scores(draft)
        for name, position, axes in folded_inputs(draft) if builder.op.accumulates else ():
            for pattern in _PATTERNS if is_float(draft.signature.inputs[position]) else ():
                sources = {position: Slices(pattern, axes)}
                yield draft.with_inputs(f"{draft.case.id},{name}={pattern}", sources)
    for attr, values in free_settings(builder.op, path.form).items():
        for setting in ({attr: value} for value in values):
            yield from under_setting(builder, path, path.sizes(wanted, setting), setting)


def _calls(
    builder: ProbeBuilder, families: Collection[str] = _FAMILIES
) -> Iterator[tuple[CallPath, Sizes]]:
    for path in builder.paths if builder.op.family in families else ():
        wanted = dict.fromkeys(path.dimensions, _FEW) | dict.fromkeys(path.folded, _FOLD)
        wanted |= dict.fromkeys(innermost(path), _WIDTH) | dict.fromkeys(path.windows, _WINDOW)
        # An operator with many dimensions cannot afford two of everything.
        few = {name: n for name, n in wanted.items() if n > _FEW}
        if sizes := path.sizes(wanted) or path.sizes(few):
            yield path, sizes
