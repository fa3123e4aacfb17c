"""The operator that a plain reference becomes."""

import dataclasses
import inspect
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opref._families.patterned import with_pattern
from opref._operator import Operator, Trait
from opref._propagation.rules.movement import mapped
from opref._propagation.trace import is_tracing
from opref.bounds import Estimate
from opref.derived import _attributes, _extending, _observed, _wording
from opref.derived._libraries import ModuleFunction, as_array, is_tensor
from opref.derived._output_shapes import FittedRule
from opref.derived._results import check_fixed_shapes, outputs_of, signatures_of
from opref.derived._sketch import Sketch
from opref.derived._valid_inputs import with_valid_inputs
from opref.dtypes import Array, is_float
from opref.spec import Call


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PlainReference(Operator):
    """An operator that `reference` has made. Called with tensors, it returns tensors."""

    _sketch: Sketch

    @property
    def module(self) -> Any:
        """Its copy of the `torch.nn.Module` that it was made from, or None."""
        function = self._sketch.formula.function
        return function.module if isinstance(function, ModuleFunction) else None

    @property
    def example_inputs(self) -> tuple[Array, ...] | None:
        return self._sketch.example

    def also_in(self, dtypes: Sequence[str]) -> "PlainReference":
        """The same reference, whose float inputs may have those of these dtypes that are floats."""
        sketch = self._sketch
        taken = {dtype for each in self.signatures for dtype in each.inputs}
        new = [dtype for dtype in dict.fromkeys(dtypes) if is_float(dtype) and dtype not in taken]
        if not new or all(sketch.input_dtypes):
            return self
        return declared(replace(sketch, dtypes=(*sketch.dtypes, *new)))

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if is_tracing():  # one reference is written in terms of another
            return self._sketch.formula.function(*args, **keywords)
        if not any(map(is_tensor, (*args, *keywords.values()))):
            return super().__call__(*args, **keywords)
        from opref._propagation.torch_front import tensor_of

        device = next(filter(is_tensor, (*args, *keywords.values()))).device
        keywords = {name: as_array(x) if is_tensor(x) else x for name, x in keywords.items()}
        results = super().__call__(*(as_array(x) if is_tensor(x) else x for x in args), **keywords)
        return mapped(lambda x: tensor_of(x).to(device), results)

    def __reduce__(self) -> tuple[Any, ...]:
        """By value, with the registered rules, since its function's name now means the operator."""
        import cloudpickle

        fields = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        return _unpickled, (cloudpickle.dumps((fields, _extending.registered)),)


def _unpickled(stored: bytes) -> PlainReference:
    fields, rules = pickle.loads(stored)
    _extending.install(rules)
    return PlainReference(**fields)


def declared(sketch: Sketch) -> PlainReference:
    """Run the function a few times, and write down what that shows."""
    stated = sketch
    sketch, sizes = with_valid_inputs(sketch)
    data = sketch.data(sizes)
    run = sketch.run(data, comparisons=[])
    check_fixed_shapes(sketch, data, run)
    form, looped = _observed.observed_form(sketch, sizes, run)
    op = PlainReference(
        name=sketch.name,
        doc=sketch.doc,
        function=_for_shapes(sketch),
        inputs=sketch.inputs,
        outputs=outputs_of(sketch, run),
        signatures=signatures_of(sketch, run),
        shapes=list,
        arrange=lambda _: (),
        family="other",
        attrs=_attributes.with_valid_samples(sketch, data),
        elementwise=_observed.is_elementwise(sketch, data, run),
        formula=_wording.source_of(sketch.formula.function),
        bound=_wording.bound_of(sketch.formula.promise, sketch.dtypes, sums=bool(run.trace.folds)),
        boundaries=_observed.boundaries(sketch, data, run),
        prepare=_preparing(sketch),
        reduces=None if sketch.form.dimensions else _observed.fixed_folds(sketch, run),
        traits=(Trait.EXPONENTIAL,) if run.trace.exponential else (),
        derived=True,
        arrays=sketch.formula.arrays,
        _sketch=stated,
        looped=looped,
        sentinels=_observed.sentinels(sketch, sizes, run),
        quantises=run.trace.rounds_to_integers,
        joint=run.trace.joint,
    )
    patterned = with_pattern(op, form, None, FittedRule)
    assert isinstance(patterned, PlainReference)
    is_sensitive = _attributes.rounding_shows(sketch, data, run)
    return replace(patterned, function=_bounded(sketch, is_sensitive=is_sensitive))


def _preparing(sketch: Sketch) -> Callable[..., list[Any]] | None:
    """Keeps integers within the range that was stated, since others may be no valid input."""
    ranges = {
        i: part.domain
        for i, (part, dtype) in enumerate(zip(sketch.inputs, sketch.input_dtypes, strict=True))
        if part.domain and i in sketch.described and not is_float(dtype or "float32")
    }
    if not (ranges or sketch.pinned):
        return sketch.prepare

    def prepare(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
        for i, (low, high) in ranges.items():
            inputs[i] = None if inputs[i] is None else np.clip(inputs[i], low, high)
        inputs = [sketch.pinned.get(i, x) for i, x in enumerate(inputs)]
        return sketch.prepare(call, inputs, rng) if sketch.prepare else inputs

    return prepare


def _for_shapes(sketch: Sketch) -> Callable[..., Any]:
    def results(*inputs: Array | None, **attrs: Any) -> Any:
        valid = [sketch.pinned.get(i, x) for i, x in enumerate(inputs)]
        run = sketch.formula.run(valid, sketch.dtypes_with(sketch.dtypes[0]), attrs)
        return list(run.results) if len(run.results) > 1 else run.results[0]

    return results


def _bounded(sketch: Sketch, *, is_sensitive: bool) -> Callable[..., Any]:
    def evaluate(*inputs: Array | None, call: Call, **attrs: Any) -> Estimate | list[Estimate]:
        dtypes = [spec.dtype if spec else None for spec in call.inputs]
        wanted = [spec.dtype for spec in call.outputs]
        as_written = _attributes.unrounded(sketch, attrs)
        found = sketch.formula.estimates(inputs, dtypes, as_written, wanted, call.observed)
        if is_sensitive and as_written != attrs:
            rounded = sketch.formula.estimates(inputs, dtypes, attrs, wanted, call.observed)
            pairs = zip(rounded, found, strict=True)
            found = [replace(one, others=(*one.others, other)) for one, other in pairs]
        return found if len(found) > 1 else found[0]

    vars(evaluate).update(
        __signature__=inspect.signature(evaluate), __wrapped__=sketch.formula.function
    )
    return evaluate
