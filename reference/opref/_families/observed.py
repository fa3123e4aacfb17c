"""For a joint contract that admits several choices, and judges the rest by the kernel's own."""

from opref.dtypes import Array
from opref.spec import Call


def observed(call: Call, output: int) -> Array | None:
    """What the kernel gave for an output, or None if no kernel is being judged on this call."""
    if call.observed is None or call.observed[output].shape != call.outputs[output].shape:
        return None
    return call.observed[output]
