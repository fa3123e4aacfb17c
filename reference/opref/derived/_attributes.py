"""The values of a plain reference's attributes: those to test, and those that a kernel may hold."""

from dataclasses import replace
from typing import Any

import numpy as np

from opref._propagation.running import TracedRun
from opref._propagation.trace import tracing
from opref.derived._sketch import Sketch
from opref.dtypes import Array
from opref.spec import Attr, Attrs


def with_valid_samples(sketch: Sketch, data: list[Array]) -> tuple[Attr, ...]:
    """Without the values that the function refuses, unless the shapes depend on the attribute."""

    def valid(attr: Attr) -> tuple[Any, ...]:
        is_size = attr.name in sketch.form.given
        return tuple(x for x in attr.samples if is_size or sketch.tried(data, {attr.name: x}))

    return tuple(replace(attr, samples=valid(attr)) for attr in sketch.attrs)


def unrounded(sketch: Sketch, attrs: Attrs) -> dict[str, Any]:
    """A kernel is given floats rounded to float32, but it may have a default built in."""
    defaults = {
        attr.name: attr.default
        for attr in sketch.attrs
        if attr.kind == "float" and attrs[attr.name] == attr.coerce(attr.default)
    }
    return {**attrs, **defaults}


@np.errstate(all="ignore")
def rounding_shows(sketch: Sketch, data: list[Array], run: TracedRun) -> bool:
    """Whether the bound for the defaults as written is too narrow for them in float32.

    That takes a step in plain Python which cancels, such as ``1 - beta``.
    """
    rounded = {a.name: a.coerce(a.default) for a in sketch.attrs if a.kind == "float"}
    if unrounded(sketch, rounded) == rounded or not (other := sketch.tried(data, rounded)):
        return False
    with tracing(run.trace):
        pairs = [(a.read(), b.read()) for a, b in zip(run.results, other.results, strict=True)]
        return any((abs(a.value * 1.0 - b.value * 1.0) > a.radius / 2).any() for a, b in pairs)
