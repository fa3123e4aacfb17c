"""A model's node as it was written, which a runtime can be given in place of a respelled call."""

from dataclasses import dataclass

from opconform._model.call import StatedCall
from opconform._model.tensor import Tensor


@dataclass(frozen=True)
class WrittenNode:
    """Each of its tensors is one of the call's, reshaped, or a constant, or an unjudged output.

    Attributes:
        model: Serialised, with this node alone.
        call: The call that it stands for. A diagnosis makes others, for which it does not.
        inputs: Each tensor with its position in the call, or with None if the call lacks it.
        outputs: Likewise.
    """

    model: bytes
    call: StatedCall
    inputs: tuple[tuple[Tensor, int | None] | None, ...]
    outputs: tuple[tuple[Tensor, int | None] | None, ...]
