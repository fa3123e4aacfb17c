"""CANN's spelling of flip."""

from collections.abc import Iterator

import numpy as np

from opref._families.complex import also_complex
from opref._ops.indexing._moving import (
    distinct_axes,
    listed,
    moving,
    with_lists,
)
from opref._ops.indexing._scattering import ANY_WIDTH
from opref._ops.indexing.reorder import flip
from opref.declare import Array, Example, Form, Input, Sample, Shape, Spec


def _shapes(x: Spec, axis: Spec) -> list[Shape]:
    distinct_axes("axis", listed(axis), len(x.shape))
    return [x.shape]


def _calls(shape: Shape) -> Iterator[Sample]:
    return (with_lists(shape, axis=call.values["dims"]) for call in flip.arrange(shape))


@also_complex()
@moving(
    Input("x"),
    Input("axis", "The axes to reverse; -1 is the last.", const=True),
    dtypes="T I -> T",
    taken=ANY_WIDTH,
    shapes=_shapes,
    arrange=_calls,
    forms=(Form("M N, 1", values={"axis": [-1]}),),
    formula="y[i] = x[n - 1 - i] along each of axis, where n is the size of the axis",
    constraints=("axis names no axis twice.",),
    example=Example(([[1, 2, 3], [4, 5, 6]], [1])),
)
def reverse_v2(x: Array, axis: Array) -> Array:
    """Do as flip does, under the names of CANN and TensorFlow.

    An empty list of axes makes it a copy.
    """
    return np.asarray(flip.function(x, axis))
