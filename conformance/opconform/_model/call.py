"""The call that a case makes, whoever wrote the case and whichever run it is in."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from opconform._model.tensor import Tensor
from opref import Operator
from opref.slots import expand
from opref.spec import Attrs, Call


@dataclass(frozen=True)
class StatedCall:
    """It may be invalid. `Operator.plan` checks it, and gives a `Call`.

    Attributes:
        op: The contract's name.
        attrs: Under the contract's names; those left out take their defaults.
        aliases: Output position to the position of the input whose memory it shares.
    """

    op: str
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]
    attrs: Attrs = field(default_factory=dict)
    aliases: Mapping[int, int] = field(default_factory=dict)

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for tensor in (*self.inputs, *self.outputs) if tensor is not None]

    def changed(self, changes: Mapping[int, Mapping[str, Any]]) -> Self:
        """With new fields for some tensors. Positions run through the inputs, then the outputs.

        An output that shares an input's memory takes that input's view and surroundings.
        """
        inputs = tuple(
            replace(tensor, **changes[i]) if tensor and i in changes else tensor
            for i, tensor in enumerate(self.inputs)
        )
        outputs = []
        for i, tensor in enumerate(self.outputs):
            shared = inputs[self.aliases[i]] if i in self.aliases else None
            fields = changes.get(len(inputs) + i)
            if shared:
                fields = {"view": shared.view, "memory": shared.memory}
            outputs.append(replace(tensor, **fields) if fields else tensor)
        return replace(self, inputs=inputs, outputs=tuple(outputs))


def default_aliases(op: Operator, call: Call) -> dict[int, int]:
    """The sharing that the contract declares: each updated state with the input it replaces."""
    inputs = {label: i for i, (_, label) in enumerate(expand(op.inputs, len(call.inputs)))}
    return {
        position: inputs[part.updates + label.removeprefix(part.name)]
        for position, (part, label) in enumerate(expand(op.outputs, len(call.outputs)))
        if part.updates
    }
