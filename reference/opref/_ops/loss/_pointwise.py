"""Losses that have a value for each element of a prediction, and their gradients."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Unpack

import numpy as np

from opref._families.elementwise import broadcast_shape, common_shape
from opref._families.forms import folding
from opref._families.general import Declarer, Details
from opref._families.plain import plain
from opref._ops.loss._reduction import MODES, NO_ELEMENTS, REDUCTION
from opref.declare import FLOATS, Axes, Call, Input, Output, Refused, Sample, Shape, Signature, Spec

_COMBINED = "loss = e if reduction is 'none', sum(e) if it is 'sum', else avg(e)"
_AVERAGED = "If reduction is 'mean', dx is divided by its number of elements"


def loss(*inputs: Input, modes: Sequence[str] = MODES, **details: Unpack[Details]) -> Declarer:
    """Declare a loss of a prediction, a label and any weights, whose function gives each e."""

    def combine(formula: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(formula)
        def combined(*arrays: Any, reduction: str, **attrs: Any) -> Any:
            each = formula(*arrays, **attrs)
            if reduction in ("none", "mean"):
                return each if reduction == "none" else np.mean(each)
            return np.sum(each) / divisor(each.shape, reduction)

        return combined

    def reduces(call: Call) -> dict[str, Axes]:
        assert call.inputs[0]
        axes = tuple(range(len(call.inputs[0].shape)))
        return {} if call.attrs["reduction"] == "none" else {p.name: axes for p in inputs[:2]}

    details["formula"] = f"{details['formula']}\n{_COMBINED}"
    details["bound"] = f"{details.get('bound', '')} {NO_ELEMENTS}".strip()
    details["reduces"] = reduces
    return _declarer(inputs, Output("loss"), inputs[:2], modes, combine, details)


def loss_grad(
    *inputs: Input, of: Sequence[Input], modes: Sequence[str] = MODES, **details: Unpack[Details]
) -> Declarer:
    """Declare the gradient by the first of the pair `of`. Its function gives that of the sum."""

    def average(formula: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(formula)
        def averaged(*arrays: Any, reduction: str, **attrs: Any) -> Any:
            shape = np.broadcast_shapes(*(arrays[inputs.index(part)].shape for part in of))
            return formula(*arrays, **attrs) / divisor(shape, reduction)

        return averaged

    details["formula"] = f"{details['formula']}\n{_AVERAGED}"
    return _declarer(inputs, Output("dx"), of, modes, average, details)


def weighted(each: Any, *factors: Any) -> Any:
    """Times those of the factors that are present."""
    return functools.reduce(lambda x, factor: x if factor is None else x * factor, factors, each)


def divisor(shape: Shape, reduction: str) -> int:
    return math.prod({"mean": shape, "batchmean": shape[:1]}.get(reduction, ()))


def _declarer(
    inputs: Sequence[Input],
    output: Output,
    pair: Sequence[Input],
    modes: Sequence[str],
    adapt: Callable[[Callable[..., Any]], Callable[..., Any]],
    details: Details,
) -> Declarer:
    """The `pair` gives the shape, to which the other inputs broadcast."""
    is_loss, others = "gradient" not in details, [part for part in inputs if part not in pair]

    def shapes(*specs: Spec | None, reduction: str, **_: Any) -> list[Shape]:
        given = {part.name: spec for part, spec in zip(inputs, specs, strict=True) if spec}
        both = {part.name: given[part.name] for part in pair}
        shape = common_shape(both) if is_loss else broadcast_shape(both)
        if (whole := broadcast_shape(given)) != shape:
            raise Refused(f"the inputs must broadcast to {shape}, not to {whole}")
        return [() if is_loss and reduction != "none" else shape]

    def arrange(shape: Shape) -> Iterator[Sample]:
        for mode in sorted(modes, key=lambda mode: mode != "none"):  # which shows the most
            yield Sample((shape,) * len(inputs), {"reduction": mode})
        for part in others:
            for narrow in dict.fromkeys([(), shape[-1:], None if part.optional else ()]):
                yield Sample(tuple(narrow if each is part else shape for each in inputs))

    reduction = dataclasses.replace(REDUCTION, choices=tuple(modes), samples=tuple(modes[1:]))
    rule = f"{' and '.join(part.name for part in pair)} "
    rule += "have one shape" if is_loss else "broadcast to one shape"
    grad = None if is_loss else details["gradient"].grad
    usual = ("... R" if part in pair else "()" if part.name == grad else "None" for part in inputs)
    details["attrs"] = (reduction, *details.get("attrs", ()))
    details["forms"] = (folding(", ".join(usual)),)
    details["constraints"] = (f"{rule}, to which the others broadcast." if others else f"{rule}.",)
    details["variants"] = tuple(
        dataclasses.replace(each, function=adapt(each.function))
        for each in details.get("variants", ())
    )
    details.setdefault("traits", ())
    declare = plain(
        *inputs,
        outputs=[output],
        signatures=[Signature((dtype,) * len(inputs), (dtype,)) for dtype in FLOATS],
        shapes=shapes,
        arrange=arrange,
        family="loss",
        **details,
    )
    return lambda formula: declare(adapt(formula))
