"""A case: one fully described call of one operator. Rows, probes and fuzz draws all become this."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from opref import Operator
from opref._attrs import Attrs
from opref._dtypes import Array, Shape
from opref._parts import Call, Spec
from opref._slots import expand

if TYPE_CHECKING:
    from opconform._expectations.profile import Profile


class Source(Protocol):
    """Where an input's values come from. It must pickle, since workers do the drawing."""

    def draw(self, shape: Shape, dtype: str, rng: np.random.Generator) -> Array: ...


@dataclass(frozen=True)
class View:
    """Where a tensor lies in its storage. All three count elements."""

    strides: tuple[int, ...]
    offset: int
    storage: int


class Memory(Enum):
    """What surrounds a tensor's storage."""

    GUARDED = auto()  # poisoned bytes on both sides
    FENCE_AFTER = auto()  # an inaccessible page in place of the second guard
    FENCE_BEFORE = auto()  # or of the first
    SPARSE = auto()  # a mapping of which only the pages near the elements are ever touched


@dataclass(frozen=True)
class Tensor:
    """An input or output. A `view` of None is dense; outputs have no `source`.

    `fixed` marks values that the case dictates, which no input generator may replace.
    """

    shape: Shape
    dtype: str
    view: View | None = None
    source: Source | None = None
    fixed: bool = False
    memory: Memory = Memory.GUARDED

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def storage(self) -> int:
        return self.view.storage if self.view else self.size


@dataclass(frozen=True)
class Tolerance:
    """A row's tolerance columns for one output. Only TTK's comparison modes read them."""

    rtol: float | None = None
    ptol: float | None = None
    atol: float | None = None
    standard: Mapping[str, Any] | None = None  # a golden plug-in's own entry, with its mode


class Plugin(Protocol):
    """The origin of an operator that has no declaration. It must pickle."""

    @property
    def scalars(self) -> Mapping[str, str]:
        """The dtype of each attribute that is an aclScalar, in the function's order."""

    def operator(self) -> Operator:
        """Enough of an operator to read one row."""

    def bind(self, case: "Case", seed: int) -> tuple["Case", Operator]:
        """In a worker: the case as it is to be run, and the operator that judges it."""


@dataclass(frozen=True)
class ApiRow:
    """What a row of the aclnn dialect says of the C call, beyond the contract's view of it.

    Attributes:
        outputs: Where the outputs stand among the function's tensor parameters.
        absent: Likewise, the tensors that the row leaves out.
        scalar_dtypes: The column as it is written.
    """

    outputs: tuple[int, ...]
    absent: tuple[int, ...]
    scalar_dtypes: tuple[Any, ...]


@dataclass(frozen=True)
class Conditions:
    """What a probe asks for beyond the usual checked runs.

    Attributes:
        runs: The fewest times that the call is made. All must give the same bytes.
        earlier: A call to make first, in the same process. Its results do not count.
        reused: The call is first made with other values and another seed, at the same addresses.
        twin: This call on a shape that no earlier call had, which tells a stale plan from a bug.
        refusal: The call is invalid: the status that it must get, and why.
        unbiased: Narrow outputs may not lean toward zero or away from it.
        float_modes: Also judge what loading the backend did to the floating-point modes, and
            call it with an unusual one.
    """

    runs: int = 2
    earlier: "Case | None" = None
    reused: bool = False
    twin: "Case | None" = None
    refusal: tuple[int, str] | None = None
    unbiased: bool = False
    float_modes: bool = False


@dataclass(frozen=True)
class Case:
    """Tensors are flat and in the contract's order, with lists interleaved as in the C ABI.

    Attributes:
        id: Stable and readable. It seeds the data, and `--case` takes it.
        op: The contract's name.
        attrs: Under the contract's names; those left out take their defaults.
        aliases: Output position to the position of the input whose memory it shares.
        tolerances: One per output, or none.
        goldens: Output position to values that replace the reference's.
        api: The name that an aclnn or framework row called the operator by.
        warnings: What was odd about the row without making it invalid.
        profile: How the backend of this run differs from the contract.
        steered: The data is chosen with the reference's help, to be specified and hide no fault.
        witnessed: If the case fails, its outputs come back with the result.
    """

    id: str
    op: str
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]
    attrs: Attrs = field(default_factory=dict)
    aliases: Mapping[int, int] = field(default_factory=dict)
    tolerances: tuple[Tolerance, ...] = ()
    goldens: Mapping[int, Source] = field(default_factory=dict)
    api: str | None = None
    file: str | None = None
    line: int | None = None
    warnings: tuple[str, ...] = ()
    plugin: Plugin | None = None
    conditions: Conditions = Conditions()
    api_row: ApiRow | None = field(default=None, compare=False)
    profile: "Profile | None" = None
    steered: bool = False
    witnessed: bool = False

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for tensor in (*self.inputs, *self.outputs) if tensor is not None]

    def changed(self, changes: Mapping[int, Mapping[str, Any]]) -> "Case":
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


def spec_of(tensor: Tensor | None, value: Array | None = None) -> Spec | None:
    return None if tensor is None else Spec(tensor.shape, tensor.dtype, value)
