"""What the checks of one case saw."""

from collections.abc import Sequence
from dataclasses import dataclass

from opconform._checks.accuracy import Accuracy
from opconform._checks.sharpness import Sharpness
from opconform._model.finding import Finding
from opref.bounds import Estimate
from opref.dtypes import Array
from opref.spec import Call, Inputs, Outputs, Slots

_NO_INPUTS: Inputs[Array | None] = Slots((), ())
_NO_OUTPUTS: Outputs[Array] = Slots((), ())


@dataclass(frozen=True)
class Evidence:
    """The findings and, if the call returned outputs, what they rest on.

    Attributes:
        unwritten: For each output, a mask of the elements that were never written, if any.
        all_unspecified: The contract leaves every output element open, so any values would pass.
        refused: The backend cleanly refused a valid call, and that is the only finding.
        of_twin: The arrays are not the case's own, but those of a call that stood in for it.
        sharpness: That of the bound, if it is a derived one.
    """

    findings: list[Finding]
    call: Call | None = None
    inputs: Inputs[Array | None] = _NO_INPUTS
    outputs: Outputs[Array] = _NO_OUTPUTS
    estimates: Sequence[Estimate] = ()
    accuracy: Accuracy | None = None
    unwritten: Sequence[Array | None] = ()
    all_unspecified: bool = False
    refused: bool = False
    of_twin: bool = False
    sharpness: Sharpness | None = None
