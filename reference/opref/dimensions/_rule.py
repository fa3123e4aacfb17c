"""What follows from a shape pattern: the shape rule, the calls, the folds and valid values."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from opref.dimensions._by_running import output_shapes
from opref.dimensions._expressions import Sizes, equation, read_conditions
from opref.dimensions._form import Form
from opref.dimensions._matching import aligned
from opref.dimensions._pattern import is_leading, never_negative, read_pattern, shape_of, tensors_in
from opref.dimensions._solver import Unknown, solve
from opref.dtypes import DTYPES, Array, Shape
from opref.spec import (
    MAX_RANK,
    Attr,
    Attrs,
    Call,
    Input,
    Output,
    Refused,
    Sample,
    Signature,
    Spec,
)

_MOST_REMEMBERED = 4096
_TRIES = 200
_SPARE_SIZES = (7, 4, 6, 5, 3, 2)
_MEMBERS = 3  # of a list whose members the pattern does not write out
# Sizes at which to see which dimensions the outputs lack. A window may need the larger ones.
_TRIAL_SIZES = (3, 8, 33)


class ShapeRule:
    """The `shapes` of an operator that is declared with a pattern."""

    def __init__(
        self,
        form: Form,
        function: Callable[..., Any],
        inputs: Sequence[Input],
        outputs: Sequence[Output],
        attrs: Sequence[Attr],
        signature: Signature,
    ) -> None:
        self.form, self._pattern = form, read_pattern(form.shapes)
        self._function, self._inputs, self._outputs = function, inputs, outputs
        self._attrs, self._signature = attrs, signature
        self._found_by_running: dict[str, list[Any]] = {}

    def __call__(self, *specs: Any, **attrs: Any) -> list[Any]:
        sizes = self._measure(specs, attrs)
        for part, spec in zip(self._inputs, specs, strict=True):
            if part.holds and spec:
                limit = self.form.evaluate(part.holds.limit, sizes)
                if (top := part.holds.highest(spec.shape, limit)) > DTYPES[spec.dtype].limits[1]:
                    raise Refused(f"{part.name} must reach {top}, which {spec.dtype} cannot hold")
        if self._pattern.outputs is None:
            shapes = self._by_running(specs, attrs, sizes)
        else:
            leading = sum(map(is_leading, sizes))
            shapes = [shape_of(entry, sizes, leading) for entry in self._pattern.outputs]
        for output, slot in zip(self._outputs, shapes, strict=True):
            for shape in slot if output.many else filter(None, [slot]):
                if len(shape) > MAX_RANK:
                    rank = f"rank {len(shape)}; the most is {MAX_RANK}"
                    raise Refused(f"output {output.name} would have {rank}")
        absent = {part.name for part, spec in zip(self._inputs, specs, strict=True) if spec is None}
        pairs = zip(self._outputs, shapes, strict=True)
        return [None if output.only_with in absent else slot for output, slot in pairs]

    def forms(self) -> Iterator[Form]:
        """The call with every input, and then without each optional one."""
        yield self._whole
        for i, part in enumerate(self._inputs[1:], 1):
            if part.optional:
                with contextlib.suppress(ValueError):  # a condition or an output needs its names
                    yield self._written(f"no-{part.name}", absent=i)

    def arrange(self, shape: Shape) -> Iterator[Sample]:
        """The call in which the first input has this shape, then without each optional input."""
        first = next(tensors_in(self._pattern.inputs))
        leading = max(len(shape) - len(first.dimensions), 0)
        if len(axes := first.axes(leading)) != len(shape):
            return
        form = dataclasses.replace(self._whole, leading=leading)
        rules = [*map(equation, axes, shape), *read_conditions(form.where)]
        rules += never_negative(self._pattern)
        # The other dimensions get sizes of their own, so that a kernel cannot confuse them unseen.
        spare = itertools.cycle([n for n in _SPARE_SIZES if n not in shape] or _SPARE_SIZES)
        own = {name for axis in axes for name in axis.names}
        free = {n: Unknown(2 if n in own else next(spare), 0) for n in form.dimensions}
        if (sizes := solve(rules, self._given, free, None, _TRIES)) is not None:
            sample = form.sample(sizes)
            yield sample
            for i, part in enumerate(self._inputs[1:], 1):
                if part.optional:
                    shapes = (*sample.shapes[:i], None, *sample.shapes[i + 1 :])
                    yield dataclasses.replace(sample, shapes=shapes)

    def reduces(self, call: Call) -> dict[str, tuple[int, ...]]:
        tensors = aligned(self._pattern.inputs, self._shapes(call.inputs.nested))
        structured = {part.name for part in self._inputs if part.holds}
        found = {
            label: tuple(i for i, axis in enumerate(axes) if self.folded.intersection(axis.names))
            for label, _, _, axes in tensors
        }
        return {label: axes for label, axes in found.items() if axes and label not in structured}

    def prepare(self, call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
        """Gives each structured input valid values."""
        sizes = self._measure(call.inputs.nested, call.attrs)
        each = zip(call.inputs.parts, call.inputs, inputs, strict=True)
        return [self._valid(p, spec, sizes, rng) if p.holds and spec else x for p, spec, x in each]

    @cached_property
    def folded(self) -> frozenset[str]:
        """The dimensions that a result accumulates over: by role, or because no output has them."""
        roles = self.form.roles
        picking = (part.holds for part in self._inputs if part.holds and part.holds.picks)
        others = {*roles, *(name for x in picking for name in self.form.dimensions_in(x.limit))}
        unstated = (n for n in self.form.dimensions if n not in others and not is_leading(n))
        stated = (name for name, role in roles.items() if role in ("reduced", "window"))
        return frozenset([*stated, *filter(self._is_lost, unstated)])

    @cached_property
    def _whole(self) -> Form:
        return self._written("")

    def _written(self, name: str, absent: int | None = None) -> Form:
        """The form with the members of each list written out, and one input absent."""
        texts = []
        for i, (part, entry) in enumerate(zip(self._inputs, self._pattern.inputs, strict=True)):
            members = entry if isinstance(entry, tuple) else (entry,) * _MEMBERS
            text = f"[{', '.join(map(str, members))}]" if part.many else str(entry)
            texts.append("None" if i == absent else text)
        _, arrow, outputs = self.form.shapes.partition("->")
        return dataclasses.replace(self.form, shapes=", ".join(texts) + arrow + outputs, name=name)

    def _is_lost(self, name: str) -> bool:
        """Whether the outputs keep their shapes when this dimension grows."""
        form = self.form
        for size in _TRIAL_SIZES:
            near = dict.fromkeys(form.dimensions, size)
            small = form.solve(self._given, at_least={name: size}, near=near)
            large = small and form.solve(self._given, at_least={name: small[name] + 1}, near=small)
            with contextlib.suppress(Refused):
                if small and large:
                    return self._outputs_at(small) == self._outputs_at(large)
        return False

    def _outputs_at(self, sizes: Sizes) -> list[Any]:
        pairs = zip(self._whole.sample(sizes).shapes, self._signature.inputs, strict=True)
        specs = [
            [Spec(shape, dtype) for shape in slot] if isinstance(slot, list) else Spec(slot, dtype)
            for slot, dtype in pairs
            if slot is not None
        ]
        return self(*specs, **self._usual_attrs)

    def _by_running(self, specs: Sequence[Any], attrs: Attrs, sizes: Sizes) -> list[Any]:
        key, known = repr((self._shapes(specs), attrs)), self._found_by_running
        if key not in known:
            if len(known) >= _MOST_REMEMBERED:
                known.clear()
            known[key] = output_shapes(
                self._function,
                list(zip(self._inputs, specs, strict=True)),
                self._outputs,
                attrs,
                lambda part, spec: self._valid(part, spec, sizes, np.random.default_rng(0)),
            )
        return known[key]

    def _valid(self, part: Input, spec: Spec, sizes: Sizes, rng: "np.random.Generator") -> Array:
        assert part.holds
        dtype = DTYPES[spec.dtype]
        limit = min(self.form.evaluate(part.holds.limit, sizes), dtype.limits[1])
        return np.asarray(part.holds.draw(spec.shape, limit, rng), dtype.numpy)

    def _measure(self, specs: Sequence[Any], attrs: Attrs) -> dict[str, int]:
        if missing := [name for name in self.form.given if attrs[name] is None]:
            raise Refused(f"the shapes depend on the attribute {missing[0]}, which is not given")
        return self.form.measure(self._shapes(specs), attrs)

    def _shapes(self, specs: Sequence[Any]) -> dict[str, Shape | list[Shape] | None]:
        return {
            part.name: [x.shape for x in slot] if part.many else slot and slot.shape
            for part, slot in zip(self._inputs, specs, strict=True)
        }

    @property
    def _usual_attrs(self) -> Attrs:
        chosen = {**self.form.attrs, **self._signature.attrs}
        return {a.name: a.coerce(chosen.get(a.name, a.default)) for a in self._attrs}

    @property
    def _given(self) -> Sizes:
        return {name: self._usual_attrs[name] for name in self.form.given}
