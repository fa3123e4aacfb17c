"""A call that its contract has accepted."""

from dataclasses import dataclass

from opref.dtypes import Array
from opref.spec._attrs import Attrs
from opref.spec._parts import Spec
from opref.spec._slots import Inputs, Outputs


@dataclass(frozen=True)
class Call:
    """A validated call. `attrs` has every attribute.

    `observed` holds a backend's outputs when a random or a joint operator is judged, since what it
    must return depends on what it drew, or on its other outputs.
    """

    inputs: Inputs[Spec | None]
    outputs: Outputs[Spec]
    attrs: Attrs
    observed: tuple[Array, ...] | None = None
