"""A model's node as it was written, which a runtime can be given in place of a respelled call."""

from dataclasses import dataclass

from opconform._model.call import StatedCall
from opconform._model.tensor import Tensor


@dataclass(frozen=True)
class WrittenTensor:
    """It is the call's tensor of that `label` in another shape, or else has a source of its own."""

    tensor: Tensor
    label: str | None = None


@dataclass(frozen=True)
class WrittenNode:
    """`model` is serialised, and has this node alone. `call` is what the node stands for."""

    model: bytes
    call: StatedCall
    inputs: tuple[WrittenTensor | None, ...]
    outputs: tuple[WrittenTensor | None, ...]

    def makes(self, call: StatedCall) -> bool:
        """Not if a diagnosis has changed more than the data that is drawn."""
        return _essence(call) == _essence(self.call)


def _essence(call: StatedCall) -> object:
    inputs = [x and (x.shape, x.dtype, x.fixed and x.source) for x in call.inputs]
    return inputs, repr(call.attrs)
