"""The curve of an operator of one variable, as inline SVG in the theme's colours."""

import html
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from docutils import nodes

import opref
from opconform._site import markup
from opconform._site.calls import ExampleCall, evaluate, settings, spelled
from opref.declare import Input
from opref.dtypes import Array, is_float, round_to, widen

_WIDTH, _HEIGHT = 640, 270
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 624, 22, 232
_REACH = 4.0
_POINTS = 481


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    start: int
    end: int

    def place(self, value: Array | float) -> Array:
        share = (np.asarray(value) - self.low) / (self.high - self.low)
        return np.asarray(self.start + share * (self.end - self.start))

    def ticks(self, most: int) -> list[float]:
        span = self.high - self.low
        unit = 10.0 ** math.floor(math.log10(span / most))
        step = next(unit * k for k in (1, 2, 5, 10) if span / (unit * k) <= most)
        first, last = math.ceil(self.low / step), math.floor(self.high / step)
        return [i * step for i in range(first, last + 1)]


def plot(call: ExampleCall) -> list[nodes.Node]:
    """Nothing unless one float input decides one float output, apart from an incoming gradient."""
    op = call.op
    part = _variable(call)
    if part is None:
        return []
    low, high = part.domain or (-_REACH, _REACH)
    if low < _REACH and high > -_REACH:
        low, high = max(low, -_REACH), min(high, _REACH)
    x = np.linspace(low, high, _POINTS)
    slots = _slots(call, part, x)
    y, *others = (
        widen(evaluate(op, slots, call.attrs, name)[0][0])
        for name in (None, *(variant.name for variant in op.variants))
    )
    if np.unique(y[np.isfinite(y)]).size < 2:
        return []
    across, up = _Axis(low, high, _LEFT, _RIGHT), _Axis(*_extent(y), _BOTTOM, _TOP)
    with np.errstate(invalid="ignore"):  # a variant that differs at a few points would not show
        visible = {
            variant.name: other
            for variant, other in zip(op.variants, others, strict=True)
            if (np.abs(up.place(other) - up.place(y)) > 2).sum() > 4
        }
    shapes = [
        *_frame(across, up, part.name, op.outputs[0].name),
        *(_curve(across, up, x, other, "variant") for other in visible.values()),
        _curve(across, up, x, y, "curve"),
    ]
    label = html.escape(f"{op.outputs[0].name} against {part.name}")
    svg = (
        f'<svg class="opc-plot" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{label}">'
        f"{''.join(shapes)}</svg>"
    )
    fixed = spelled(({op.gradient.grad: 1} if op.gradient else {}) | settings(op, call.attrs))
    caption = f"With {fixed}. " if fixed else ""
    if visible:
        caption += f"Dashed: {', '.join(visible)}."
    figure = nodes.raw("", svg, format="html")
    return [figure, markup.note(caption)] if caption else [figure]


def _variable(call: ExampleCall) -> Input | None:
    op, gradient = call.op, call.op.gradient
    floats = all(map(is_float, call.signature.inputs + call.signature.outputs))
    if not (op.elementwise and floats and len(op.outputs) == 1) or op.random:
        return None
    follows = [gradient.grad] if gradient else []
    if gradient and gradient.x and gradient.y and gradient.forward in opref.operators():
        follows.append(gradient.y)
    free = [part for part in op.inputs if part.name not in follows and not part.optional]
    return free[0] if len(free) == 1 and not free[0].many else None


def _slots(call: ExampleCall, variable: Input, x: Array) -> list[Array | None]:
    columns, gradient = {variable.name: x}, call.op.gradient
    if gradient:
        columns[gradient.grad] = np.ones_like(x)
        if gradient.x and gradient.y:
            forward = opref.get(gradient.forward)
            shared = {a.name: call.attrs[a.name] for a in forward.attrs if a.name in call.attrs}
            columns[gradient.y] = forward(x.astype(np.float32), **shared)
    return [
        round_to(columns[part.name], dtype) if part.name in columns else None
        for part, dtype in zip(call.op.inputs, call.signature.inputs, strict=True)
    ]


def _extent(y: Array) -> tuple[float, float]:
    """The values' range, less what a pole would add to it."""
    least, low, high, most = np.percentile(y[np.isfinite(y)], [0, 2, 98, 100])
    reach = (high - low) / 2 or math.inf
    low, high = max(least, low - reach), min(most, high + reach)
    margin = (high - low) * 0.08 or max(1, abs(high))
    return float(low - margin), float(high + margin)


def _frame(across: _Axis, up: _Axis, x_name: str, y_name: str) -> Iterator[str]:
    for tick in across.ticks(10):
        at, style = f"{across.place(tick):.1f}", "grid" if tick else "axis"
        yield f'<path class="{style}" d="M{at} {_TOP}V{_BOTTOM}"/>'
        yield _label(f"{tick:g}", "tick", f'x="{at}" y="{_BOTTOM + 17}" text-anchor="middle"')
    for tick in up.ticks(6):
        at, style = f"{up.place(tick):.1f}", "grid" if tick else "axis"
        yield f'<path class="{style}" d="M{_LEFT} {at}H{_RIGHT}"/>'
        yield _label(f"{tick:g}", "tick", f'x="{_LEFT - 8}" y="{at}" dy="4" text-anchor="end"')
    yield _label(y_name, "name", f'x="{_LEFT}" y="{_TOP - 9}"')
    yield _label(
        x_name, "name", f'x="{(_LEFT + _RIGHT) // 2}" y="{_HEIGHT - 1}" text-anchor="middle"'
    )


def _label(text: str, style: str, place: str) -> str:
    """Sphinx would mark a word that was searched for with a black box, but for `nohighlight`."""
    return f'<text class="{style} nohighlight" {place}>{html.escape(text)}</text>'


def _curve(across: _Axis, up: _Axis, x: Array, y: Array, style: str) -> str:
    """The pen lifts at a jump, and where the curve leaves the frame."""
    xs, ys = across.place(x), up.place(y)
    inside = (ys >= _TOP) & (ys <= _BOTTOM)
    steps = np.abs(np.diff(np.where(inside, ys, np.nan), prepend=np.nan))
    around = np.pad(np.nan_to_num(steps), 2)
    # An isolated value, such as sign(0), makes two steps in a row.
    smooth = steps <= 3 + 4 * np.maximum(around[:-4], around[4:])
    moves = (f"{'L' if smooth[i] else 'M'}{xs[i]:.1f} {ys[i]:.1f}" for i in np.flatnonzero(inside))
    path = "".join(f"{move}h0" if move.startswith("M") else move for move in moves)  # h0: a dot
    return f'<path class="{style}" d="{path}"/>'
