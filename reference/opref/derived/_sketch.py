"""What is known of a plain reference before it becomes an operator, and trial calls of it."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from opref._propagation.running import Formula, TracedRun
from opref.dimensions import Form, Sizes
from opref.dimensions._declared import with_needs
from opref.dtypes import DTYPES, Array, cast_to, is_float, widen
from opref.spec import Attr, Attrs, Input

# Unequal, so that no two dimensions are taken for each other. The later ones divide further.
_TRIAL_SIZES = ((5, 7, 3, 4, 6, 2), (8, 16, 4, 12, 2), (32, 16, 64, 8), (128, 32), (256,))
_MOST_WORK = 1 << 24  # the product of a trial's sizes
_USUAL_DOMAIN = (-2, 2)
USUAL = "usual"


@dataclass(frozen=True)
class Sketch:
    """Everything that was stated, and what trials have added.

    Attributes:
        input_dtypes: None for an input that has each of `dtypes` in turn.
        output_dtypes: `USUAL` for such an output, and None where the result decides.
        described: The positions of the inputs that are not to be guessed at.
        example: Inputs that the function is known to take.
        pinned: By position, the only values of an input that are known to be valid.
    """

    name: str
    doc: str
    formula: Formula
    form: Form
    inputs: tuple[Input, ...]
    input_dtypes: tuple[str | None, ...]
    attrs: tuple[Attr, ...]
    dtypes: tuple[str, ...]
    output_dtypes: tuple[str | None, ...] | None = None
    output_names: tuple[str, ...] = ()
    described: frozenset[int] = frozenset()
    example: tuple[Array, ...] | None = None
    pinned: Mapping[int, Array] = field(default_factory=dict)
    prepare: Callable[..., list[Any]] | None = None

    @property
    def trial_form(self) -> Form:
        """`form`, held to sizes at which the structured inputs can have valid values."""
        return with_needs(self.form, self.inputs)

    def dtypes_with(self, usual: str) -> tuple[str, ...]:
        return tuple(dtype or usual for dtype in self.input_dtypes)

    def with_input(self, position: int, dtype: str | None = None, **fields: Any) -> Self:
        inputs, dtypes = list(self.inputs), list(self.input_dtypes)
        inputs[position] = replace(inputs[position], **fields)
        dtypes[position] = dtype or dtypes[position]
        return replace(self, inputs=tuple(inputs), input_dtypes=tuple(dtypes))

    def trial_sizes(self) -> Iterator[Sizes]:
        """Small valid sizes to try, the most telling first."""
        form = self.trial_form
        seen: list[Sizes] = []
        given = form.usual_given(self.attrs)
        for near in _TRIAL_SIZES:
            sizes = form.solve(given, near=dict(zip(form.dimensions, itertools.cycle(near))))
            if (
                sizes is not None
                and sizes not in seen
                and (not seen or work(form, sizes) <= _MOST_WORK)
            ):
                seen.append(sizes)
                yield sizes
        if not seen:
            raise ValueError(f"no sizes were found for {form.shapes!r} that meet {form.where!r}")

    def data(self, sizes: Sizes) -> list[Array]:
        """Ordinary inputs with these sizes, which are the same each time."""
        rng, arrays = np.random.default_rng(0), []
        shapes: Any = self.form.sample(sizes).shapes
        for i, (part, dtype) in enumerate(
            zip(self.inputs, self.dtypes_with(self.dtypes[0]), strict=True)
        ):
            low, high = part.domain or _USUAL_DOMAIN
            if i in self.pinned:
                values = self.pinned[i]
            elif part.holds:
                values = part.holds.draw(
                    shapes[i], self.form.evaluate(part.holds.limit, sizes), rng
                )
            elif is_float(dtype):
                values = rng.uniform(low, high, shapes[i])
            else:
                low, high = (
                    (0, 1) if dtype == "bool" else np.clip((low, high), *DTYPES[dtype].limits)
                )
                values = rng.integers(low, high, shapes[i], endpoint=True)
            arrays.append(widen(cast_to(values, dtype)))
        return arrays

    def run(self, data: Sequence[Array], attrs: Attrs | None = None, **record: Any) -> TracedRun:
        usual = {attr.name: attr.default for attr in self.attrs} | {**self.form.attrs}
        dtypes = self.dtypes_with(self.dtypes[0])
        return self.formula.run(data, dtypes, usual | {**(attrs or {})}, **record)

    def tried(self, data: Sequence[Array], attrs: Attrs | None = None) -> TracedRun | None:
        """None if the function does not take these."""
        try:
            return self.run(data, attrs)
        except Exception:
            return None


def work(form: Form, sizes: Sizes) -> int:
    return math.prod(sizes[name] for name in form.dimensions)
