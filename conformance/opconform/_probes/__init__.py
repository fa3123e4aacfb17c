"""Cases made from an operator's declaration alone, each aimed at a known kind of defect."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping

from opconform._model.case import Case
from opconform._probes import (
    attention,
    attributes,
    crossing,
    dimensions,
    fixed_widths,
    invalid,
    layers,
    layouts,
    model_views,
    models,
    optional,
    shapes,
    slices,
    state,
    structure,
    traced,
    unspecified,
    values,
)
from opconform._probes.builder import BY_DIMENSIONS, ProbeBuilder, ProbeDraft
from opconform._probes.signatures import labelled, preferred_first
from opref import Operator
from opref.spec import Signature

__all__ = ["GROUPS", "OPT_IN", "plain_probes", "probes", "unusual_probes"]

_Group = Callable[[ProbeBuilder], Iterator[ProbeDraft]]
_MATRIX = (6, 6)


def _joined(*parts: _Group) -> _Group:
    return lambda builder: (draft for part in parts for draft in part(builder))


def _unless_sliding(usual: _Group, on_images: _Group) -> _Group:
    """An operator on images has windows, where the usual group knows of rows and widths."""
    return lambda builder: (on_images if builder.op.sliding else usual)(builder)


GROUPS: Mapping[str, _Group] = {
    "dtype": _joined(values.every_signature, traced.example),
    "layout": layouts.views,
    "alias": layouts.in_place,
    "size": shapes.sizes,
    "empty": shapes.empty,
    "rank": shapes.ranks,
    "axis": shapes.axes,
    "value": _joined(values.crossed, traced.magnitudes),
    "tail": values.in_the_tail,
    "sweep": values.sweeps,
    "slice": _joined(slices.patterns, slices.late_maxima, slices.creeping_maxima),
    "accumulate": _joined(slices.exact_sums, traced.cancelling_sums),
    "bias": values.bias,
    "attribute": attributes.settings,
    "boundary": attributes.boundaries,
    "optional": optional.omitted_outputs,
    "fence": state.fences,
    "repeat": state.repeats,
    "cache": state.second_calls,
    "fp-env": state.float_environment,
    "invalid": invalid.calls,
    "unspecified": unspecified.calls,
    "dimension": dimensions.each_size,
    "model": _unless_sliding(
        _joined(models.shapes, attention.windows, attention.split_keys, fixed_widths.edges),
        _joined(layers.usual_layers, layers.borders),
    ),
    "view": model_views.views,
    "structure": _joined(
        structure.edges, traced.sentinels, attention.masks, attention.sinks, attention.far_pages
    ),
    "crossed": _unless_sliding(crossing.combinations, layers.combinations),
    "long-axis": dimensions.long_axes,
    "huge-offset": layouts.huge_offsets,
    "all-float32": values.all_float32,
}
OPT_IN = frozenset({"long-axis", "huge-offset", "all-float32"})


def probes(
    op: Operator, groups: Collection[str] = GROUPS.keys() - OPT_IN, in_full: Collection[str] = ()
) -> Iterator[Case]:
    """The probes of `op`. No data is made until a worker draws it.

    Args:
        in_full: The labels of further signatures that get all that the main one does. The usual
            probes come first, so an id means the same whichever these are.
    """
    builders = _builders(op)
    for label, signature in labelled(op) if in_full else ():
        if label in in_full and signature is not builders[0].main:
            builders += _builders(op, signature)
    for group, drafts in GROUPS.items():
        if group in groups:
            made = (
                draft
                for builder in builders
                if builder.fitting or op.forms or group not in BY_DIMENSIONS
                for draft in drafts(builder)
            )
            yield from builders[0].finish(group, made)


def plain_probes(op: Operator) -> Iterator[tuple[str, list[Case]]]:
    """Each signature's label, the main one first, and dense calls in it: ragged, then of tiles."""
    for label, signature in preferred_first(op):
        builder = _builders(op, signature)[-1]
        ragged = itertools.islice(values.every_signature(builder), 1)
        tiled = itertools.chain(models.whole_tiles(builder), fixed_widths.plain(builder))
        yield label, [*builder.finish("dtype", ragged), *builder.finish("model", tiled)]


def unusual_probes(op: Operator) -> Iterator[tuple[str, list[Case]]]:
    """As `plain_probes`, for a kernel that takes none of those."""
    for label, signature in preferred_first(op):
        builder = _builders(op, signature)[-1]
        yield label, list(builder.finish("model", fixed_widths.unusual(builder)))


def _builders(op: Operator, only: Signature | None = None) -> list[ProbeBuilder]:
    """A family takes the shapes that the groups ask for. Any other operator needs them fitted.

    One that has its own `arrange` first gets those that it takes as they are, so that they keep
    their names. Most of those are matrices, so one with forms that takes none has them all fitted.
    """
    fitted = op.pattern or (op.forms and not any(op.arrange(_MATRIX)))
    fitting = [True] if fitted else [False] if op.forms else [False, True]
    return [ProbeBuilder(op, fitting=each, only=only) for each in fitting]
