"""Probes of an operator on images: the layers of real networks, and all their traits crossed."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from opconform._data.declared_cases import attribute_settings
from opconform._probes.attributes import setting_words
from opconform._probes.builder import ProbeBuilder, ProbeDraft
from opconform._probes.crossing.data import filled
from opconform._probes.layouts import permuted
from opconform._probes.space.covering import Levels, covering_rows
from opref import Refused
from opref.dimensions import Layer

# The levels of each factor, beside its plain one. An image or a window takes its last lengths.
_IMAGE, _WINDOW = (4, 8, 9), (3, 3, 3)
_SIZES: Mapping[str, Sequence[Any]] = {
    "window": ((1, 1, 1), (2, 2, 2), (2, 5, 5), (1, 7, 7), (3, 1, 4), (2, 3, 1), (1, 2, 16)),
    "image": ((1, 1, 1), (5, 9, 8), (3, 16, 16), (2, 5, 37), (3, 35, 2)),
    "channels": (1, 8, 19, 64),
    "filters": (1, 16, 35),
    "batch": (1, 5),
}
# Who is stored with the channels last.
_LAYOUTS = ("first", "second", "inputs", "each")
_DATA = ("negative", "few-values", "edges")
_MOST_COST = 1 << 20
_LONG_SIDES = (31, 128)  # as in RepLKNet, and in the position embedding of wav2vec 2.0
_UNIT_AXES: Sequence[Levels] = (
    *({"channels": 1}, {"filters": 1}, {"window": (1, 1, 1)}),
    {"window": (1, 1, 1), "image": (1, 1, 1)},
)
# For an operator whose window is its result, these go from 8 by 9 to more, to fewer and to one.
_SHRINKING_AND_GROWING = ({"window": (2, 7, 16)}, {"window": (3, 2, 3)}, {"window": (1, 1, 1)})
# A window, its stride and its padding, as networks have them.
_USUAL = (
    *((side, stride, side // 2) for side in (1, 3, 5, 7) for stride in (1, 2)),
    *((3, 2, 0), (2, 2, 0), (4, 2, 1), (4, 4, 0)),
)


def usual_layers(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """Each may have a kernel of its own, dense or depthwise, with the channels first or last."""
    factors = _Factors(builder)
    kinds = ({"channels": 32, "filters": 16}, {"channels": 1, "filters": 1, "groups": 19})
    for turn, (side, stride, padding) in enumerate(_USUAL):
        geometry = {"window": (side,) * 3, "stride": (stride,), "padding": (padding,)}
        for kind, layout in itertools.product(kinds, ({}, {"layout": "each"})):
            row = {**geometry, **kind, **layout, "batch": 1 + turn % 2, "bare": turn % 3 == 0}
            yield from factors.drafts(row)
            # The 16-bit floats take turns.
            if layout and len(builder.required) > 2:
                yield from factors.drafts({**row, "signature": 1 + turn % 2})
    for side, kind in itertools.product(_LONG_SIDES, (*kinds, {"channels": 8, "groups": 2})):
        yield from factors.drafts({"window": (1, 1, side), "image": (1, 2, side + 8), **kind})
    # With an axis of 1, the same memory is both layouts, and kernels may disagree on which.
    for sizes, layout in itertools.product(_UNIT_AXES, factors.levels["layout"]):
        yield from factors.drafts({**sizes, "layout": layout})
    for setting in factors.sliding.others:
        for sizes, layout in itertools.product(_SHRINKING_AND_GROWING, ({}, {"layout": "each"})):
            yield from factors.drafts({**setting, **sizes, **layout})
    # A fast path for plain layers may forget to ask about one attribute.
    for name in factors.attrs:
        for value, side in itertools.product(factors.levels[name], (1, 2, 3)):
            yield from factors.drafts({name: value, "window": (side,) * 3, "channels": 8})


def borders(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """Where the windows meet the border in a way that a kernel's shortcut does not foresee."""
    factors = _Factors(builder)
    if "ceil_mode" in factors.attrs:
        # The last window hangs over by each amount, past a padding that the start does not have.
        rank = factors.sliding.ranks[0]
        for (start, end), side in itertools.product(((0, 2), (2, 0)), (6, 7, 8)):
            hanging = {"ceil_mode": True, "padding": (start,) * rank + (end,) * rank}
            yield from factors.drafts({**hanging, "stride": (3,), "image": (side,) * 3})
    elif {"stride", "padding", "groups"} <= factors.attrs.keys():
        # The result is as large as the image, and yet the layer is no plain matrix product.
        pointwise = {"window": (1, 1, 1), "image": (3, 3, 3), "channels": 8}
        yield from factors.drafts({**pointwise, "stride": (2,), "padding": (1,)})


def combinations(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """Every two levels meet, and so do every two attributes under windows of unequal sides."""
    factors = _Factors(builder)
    for row in covering_rows(factors.wanted(), factors.start, factors.may_join):
        yield from factors.drafts(row)


class _Factors:
    """A row gives levels to some of the sizes and attributes, and to these:

    `rank`, the number of axes; `layout`; `data`; `signature`, by its number in the builder's cover;
    and `bare`, for a call without its optional inputs.
    """

    def __init__(self, builder: ProbeBuilder) -> None:
        assert builder.op.sliding
        self.builder, self.op, self.sliding = builder, builder.op, builder.op.sliding
        plain = self.sliding.sample(self._layer({}))
        resized = self.sliding.sample(self._layer({n: _SIZES[n][-1] for n in ("window", "image")}))
        sized = {name for name, value in plain.attrs.items() if resized.attrs[name] != value}
        defaults = {attr.name: attr.default for attr in self.op.attrs}
        self.attrs: dict[str, list[Any]] = {}
        for name, value in (x for each in attribute_settings(self.op) for x in each.items()):
            # The window may be an attribute.
            if value != defaults[name] and name not in sized:
                self.attrs.setdefault(name, []).append(value)
        self._sizes = [
            name
            for name, levels in _SIZES.items()
            if self.sliding.sample(self._layer({name: levels[-1]})) != plain
        ]
        images = sum(isinstance(shape, tuple) and len(shape) > 2 for shape in plain.shapes)
        self.levels: dict[str, Sequence[Any]] = {
            **self.attrs,
            **{name: _SIZES[name] for name in self._sizes},
            "rank": self.sliding.ranks[1:],
            "layout": _LAYOUTS if images > 1 else ("first", "each"),
            "signature": range(1, len(builder.cover)),
            "data": _DATA if self.op.accumulates else _DATA[-1:],
            "bare": [True] * any(part.optional for part in self.op.inputs),
        }

    def wanted(self) -> Iterator[Levels]:
        """Special data may drown a fault, and a backend may lack a dtype: only their own count."""
        each = [[(name, level) for level in levels] for name, levels in self.levels.items()]
        firsts = [(name, values[0]) for name, values in self.attrs.items()]
        uneven = (("window", window) for window in self.levels.get("window", ())[4:6])
        triples = ((w, *pair) for w in uneven for pair in itertools.combinations(firsts, 2))
        pairs = (x for a, b in itertools.combinations(each, 2) for x in itertools.product(a, b))
        for conditions in itertools.chain(triples, pairs):
            yield {"data": None, "signature": 0, **dict(conditions)}

    def start(self, levels: Levels) -> Levels | None:
        """A level may need another beside it, as a large padding needs a large window."""
        helps: Sequence[Levels] = ({}, {"window": _SIZES["window"][2]}, {"stride": (3,)})
        rows = ({**help, **levels} for help in helps if help.keys() <= self.levels.keys())
        return next((row for row in rows if self.may_join(row, {})), None)

    def may_join(self, row: Levels, levels: Levels) -> bool:
        layer = self._layer({**row, **levels})
        try:
            layer = self.sliding.fit(layer)
        except Refused:
            return False
        sizes = layer.batch, layer.channels, layer.attrs.get("groups", 1), *layer.image
        filters = layer.filters if "filters" in self._sizes else 1
        return math.prod(sizes) * filters * math.prod(layer.window) <= _MOST_COST

    def drafts(self, row: Levels) -> Iterator[ProbeDraft]:
        if "groups" in row and "groups" not in self.attrs:  # then its channels are all apart
            row = {**row, "channels": row["groups"]}
        try:
            sample = self.sliding.sample(self._layer(row))
        except Refused:
            return
        if row.get("bare"):
            pairs = zip(self.op.inputs, sample.shapes, strict=True)
            sample = replace(sample, shapes=tuple(None if p.optional else x for p, x in pairs))
        shapes = ("x".join(map(str, shape)) if shape else str(shape) for shape in sample.shapes)
        signature = self.builder.cover[row.get("signature", 0)]
        settings = setting_words({**sample.attrs, **signature.attrs})
        name = ",".join([*(text for text in shapes if text != "()"), *settings])
        for draft in self.builder.of_sample(name, sample, signature):
            laid = _channels_last(draft, row["layout"]) if "layout" in row else draft
            if done := filled(laid, row["data"]) if row.get("data") else laid:
                yield done

    def _layer(self, row: Levels) -> Layer:
        rank = row.get("rank", self.sliding.ranks[0])
        attrs = {attr.name: row[attr.name] for attr in self.op.attrs if attr.name in row}
        counts = {name: row[name] for name in ("batch", "channels", "filters") if name in row}
        image, window = row.get("image", _IMAGE), row.get("window", _WINDOW)
        return Layer(image[-rank:], window[-rank:], attrs, **counts)


def _channels_last(draft: ProbeDraft, who: str) -> ProbeDraft:
    images = [x for x in draft.operands if len(x.tensor.shape) > 2 and x.tensor.size]
    inputs = [x for x in images if x.part]
    chosen = {"first": inputs[:1], "second": inputs[1:2], "inputs": inputs, "each": images}[who]
    changes = {
        x.position: {"view": permuted(x.tensor.shape, (0, *range(2, len(x.tensor.shape)), 1))}
        for x in chosen
    }
    label = chosen[0].name if len(chosen) == 1 else who
    return draft.changed(f"{draft.case.id},{label}=channels-last", changes)
