"""Probes with the shapes of real models, for which kernels have their fastest paths."""

import itertools
import math
from collections.abc import Iterator

from opconform._probes import axis_patterns, broadcasts, windows
from opconform._probes.attributes import under_setting
from opconform._probes.builder import ProbeBuilder, ProbeDraft
from opconform._probes.space.path import ROOMY, CallPath
from opconform._probes.space.settings import free_settings
from opconform._probes.space.sizes import DECODE_ROWS, LONG, WIDTHS
from opref.dimensions import Sizes
from opref.spec import Signature

_WHOLE_TILES = (32, 128)  # of rows, as in a prompt
_SQUARE_TILES = (128, 64)
_HEAD_WIDTHS = (64, 80, 96, 128, 256)
_RAGGED_TILES = (67, 131)
_MOST_COST = 1 << 14
_MOST_PRODUCTS = 1 << 18
_SLACK = 4


def shapes(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """Few rows or whole tiles of them, against widths that are multiples of 32."""
    elementwise, turns = builder.op.elementwise, itertools.count()
    for path in builder.paths[:1] if elementwise else builder.paths:
        wide = _wide(path)
        for name in _row_dimensions(path, wide):
            for rows in (*DECODE_ROWS, *_WHOLE_TILES):
                for signature in _signatures(builder, rows):
                    if sizes := _aligned(path, {name: rows}, wide, next(turns) % 7):
                        yield from builder.along(path, sizes, signature)
    yield from whole_tiles(builder)
    if elementwise:
        yield from broadcasts.of_an_image(builder)
        yield from broadcasts.in_mixed_dtypes(builder)
    elif builder.paths:
        yield from _widths(builder, builder.paths[0])
        yield from _heads_beside_tiles(builder, builder.paths[0])
        yield from _decoding_with_attributes(builder, builder.paths[0])
        yield from windows.layers(builder, builder.paths[0])
        yield from axis_patterns.sets_of_axes(builder)


def whole_tiles(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """One call with no remainder in its rows or widths, which a kernel for tiles alone takes."""
    for path in builder.paths[:1]:
        names = [name for name in path.dimensions if path.role(name) not in ("window", "group")]
        # An operator with many dimensions can afford that only in the inner ones.
        for skipped, tile in itertools.product(range(len(names)), _SQUARE_TILES):
            sizes = path.sizes(dict.fromkeys(names[skipped:], tile))
            if sizes and path.cost(sizes) <= _SQUARE_TILES[0] ** 3:
                yield from builder.along(path, sizes, builder.main)
                return


def _widths(builder: ProbeBuilder, path: CallPath) -> Iterator[ProbeDraft]:
    wide = _wide(path)
    for name, (turn, width) in itertools.product(wide, enumerate(WIDTHS)):
        if sizes := _aligned(path, {name: width}, wide, turn):
            yield from builder.along(path, sizes, builder.main)


def _heads_beside_tiles(builder: ProbeBuilder, path: CallPath) -> Iterator[ProbeDraft]:
    """A product may have a kernel for each width of a head, which loops over tiles of the rest."""
    inner = path.tiled[-3:]
    if len(inner) < 3 or path.windows or not _has_product(path):
        return
    settings = [{attr: each[0]} for attr, each in free_settings(builder.op, path.form).items()]
    for name in (name for name in _wide(path) if name in inner):
        others = dict(zip((n for n in inner if n != name), _RAGGED_TILES, strict=True))
        for width in path.form.listed(name) or _HEAD_WIDTHS:
            wanted = others | {name: width}
            if sizes := path.sizes(wanted):
                for signature in builder.required[:3]:
                    yield from builder.along(path, sizes, signature)
            for setting in settings:
                yield from under_setting(builder, path, path.sizes(wanted, setting), setting)


def _decoding_with_attributes(builder: ProbeBuilder, path: CallPath) -> Iterator[ProbeDraft]:
    """A path for one token may forget an attribute, and so may one that splits a long fold."""
    wide = _wide(path)
    for attr, values in free_settings(builder.op, path.form).items():
        setting = {attr: values[0]}
        for turn, name in enumerate(_row_dimensions(path, wide)):
            aligned = (_aligned(path, {name: rows}, wide, turn) for rows in DECODE_ROWS[::2])
            wanted = [{n: sizes[n] for n in path.dimensions} for sizes in filter(None, aligned)]
            wanted += ({name: 1, fold: LONG[-1]} for fold in path.folded if fold != name)
            for each in wanted:
                yield from under_setting(builder, path, path.sizes(each, setting), setting)


def _signatures(builder: ProbeBuilder, rows: int) -> list[Signature]:
    """The main one, and for a decoding step one of the next two, which are the 16-bit floats."""
    if builder.op.elementwise or rows not in DECODE_ROWS:
        return [builder.main]
    return [builder.main, *builder.required[1 + DECODE_ROWS.index(rows) % 2 :][:1]]


def innermost(path: CallPath) -> list[str]:
    """The dimensions along which an input's rows run."""
    usual = _last_axes(path, path.small)
    grown = {n: path.grown(n) for n in path.dimensions if path.role(n) in (None, "reduced")}
    return [name for name, sizes in grown.items() if sizes and _last_axes(path, sizes) != usual]


def _wide(path: CallPath) -> list[str]:
    """The dimensions that are folded, or innermost."""
    found = {*innermost(path), *path.folded}
    return [n for n in path.dimensions if n in found and path.role(n) in (None, "reduced")]


def _last_axes(path: CallPath, sizes: Sizes) -> list[object]:
    sample = path.sample(sizes)
    slots = (slot for slot in sample.shapes if slot) if sample else ()
    return [(slot[0] if isinstance(slot, list) else slot)[-1:] for slot in slots]


def _has_product(path: CallPath) -> bool:
    """Whether no input has all the dimensions, so that the work exceeds the elements."""
    sample = path.sample(path.small)
    shapes = (slot for slot in sample.shapes if isinstance(slot, tuple)) if sample else ()
    return bool(path.folded) and max(map(math.prod, shapes), default=0) < path.cost(path.small)


def _row_dimensions(path: CallPath, wide: list[str]) -> list[str]:
    """Those that may count tokens. A product has two, though its operands' rows run along them."""
    free = [n for n in path.dimensions if n not in path.folded and path.role(n) != "window"]
    if path.folded and len(free) > 1:
        return free
    return [name for name in free if name not in wide] or free[:1]


def _aligned(path: CallPath, chosen: Sizes, wide: list[str], turn: int) -> Sizes | None:
    """Wide dimensions are multiples of 32 while that is cheap, and the rest small powers of two."""
    wanted = {
        name: 3 if path.role(name) == "window" else DECODE_ROWS[(turn + i) % 3]
        for i, name in enumerate(path.dimensions)
    }
    others = [name for name in wide if name not in chosen]
    wanted |= {name: WIDTHS[(turn + 3 * i) % len(WIDTHS)] for i, name in enumerate(others)}
    wanted |= chosen
    budget = _MOST_PRODUCTS if len(path.dimensions) > 2 and _has_product(path) else _MOST_COST
    while True:
        long = [name for name in others if wanted[name] > WIDTHS[0]]
        if not long or path.cost({**path.small, **wanted}) <= budget:
            # The conditions may rule the small ones out, or make another dimension grow.
            sizes = path.sizes(wanted) or path.sizes({n: wanted[n] for n in (*chosen, *others)})
            if not long or (sizes and path.cost(sizes) <= _SLACK * budget):
                return sizes if sizes and path.cost(sizes) <= ROOMY else None
        name = max(long, key=wanted.__getitem__)
        wanted[name] = max(width for width in WIDTHS if width < wanted[name])
