"""Operators that keep a running result along one axis."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Unpack

import numpy as np

from opref._families.axes import AXES_RULE, held_axis, single_axes
from opref._families.forms import along_axes
from opref._families.general import Declarer, Details, operator
from opref._families.reduction import INDEX_DTYPES
from opref.dtypes import Shape
from opref.spec import Attr, Call, Input, Output, Sample, Spec, signatures


def scan(x: Input, dtypes: Sequence[str], **details: Unpack[Details]) -> Declarer:
    """Declare ``op(x, axis; exclusive, reverse) -> y``, whose function uses `running`."""
    details["attrs"] = (
        Attr("exclusive", "bool", False, "Leave each element out of its result.", samples=(True,)),
        Attr("reverse", "bool", False, "Start from the end of the axis.", samples=(True,)),
    )
    details["forms"] = along_axes(
        lambda shape, axes: {"shapes": f"{shape}, 1", "values": {"axis": axes}}, several=False
    )
    details["constraints"] = ("axis holds one element.", AXES_RULE)
    details["reduces"] = lambda call: {"x": held_axis(*call.inputs)}
    return operator(
        x,
        Input("axis", "The axis to run along. A negative one counts from the end.", const=True),
        outputs=(Output("y"),),
        signatures=signatures("T I -> T", T=dtypes, I=INDEX_DTYPES),
        shapes=_shapes,
        arrange=_calls,
        family="reduction",
        **details,
    )


def scanned_axis(call: Call) -> int:
    """A scalar counts as a vector of one element."""
    return next(iter(held_axis(*call.inputs)), 0)


def running(accumulate: Callable[..., Any], neutral: float, x: Any, call: Call) -> Any:
    """Applies ``accumulate(values, axis)`` to plain or traced values, as the attributes ask."""
    axis = scanned_axis(call)
    line = np.moveaxis(np.atleast_1d(x), axis, 0)
    line = line[::-1] if call.attrs["reverse"] else line
    results = accumulate(line, 0)
    if call.attrs["exclusive"]:
        results = np.concatenate([np.full_like(results[:1], neutral), results[:-1]])
    results = results[::-1] if call.attrs["reverse"] else results
    return np.moveaxis(results, 0, axis).reshape(x.shape)


def _shapes(x: Spec, axis: Spec, **_: Any) -> list[Shape]:
    held_axis(x, axis)
    return [x.shape]


def _calls(shape: Shape) -> Iterator[Sample]:
    axes = single_axes(len(shape))
    for i, axis in enumerate(axes * 2 if len(axes) < 4 else axes):
        yield Sample((shape, (1,)), {"exclusive": i % 2 == 1, "reverse": i % 4 > 1}, {"axis": axis})
