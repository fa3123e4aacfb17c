"""What a backend declares that it cannot do, and which cases ask for that."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from opconform._model.call import StatedCall
from opconform._model.layouts import is_contiguous
from opconform._model.profile.patterns import Patterns
from opconform._model.profile.scope import Scope
from opconform._model.tensor import ALIGNMENT, Tensor, View
from opref import Operator, Refused
from opref.dtypes import DTYPES


def _steps(tensor: Tensor, view: View) -> list[tuple[int, int]]:
    """The stride and the extent of each axis along which there is more than one element."""
    return [(stride, n) for stride, n in zip(view.strides, tensor.shape, strict=True) if n > 1]


def _packed(steps: list[tuple[int, int]]) -> bool:
    """Whether these axes, the innermost first, leave no gap and repeat nothing."""
    reach = 1
    for stride, extent in steps:
        if stride != reach:
            return False
        reach *= extent
    return True


def _moving(tensor: Tensor, view: View) -> list[tuple[int, int]]:
    return [(abs(stride), n) for stride, n in _steps(tensor, view) if stride]


def _transposed(tensor: Tensor, view: View) -> bool:
    return any(outer[0] < inner[0] for outer, inner in itertools.pairwise(_moving(tensor, view)))


def _reversed(_: Tensor, view: View) -> bool:
    # Even along one element, since libraries look at the sign alone.
    return any(stride < 0 for stride in view.strides)


_VIEWS: Mapping[str, Callable[[Tensor, View], bool]] = {
    "non-contiguous": lambda tensor, view: not is_contiguous(tensor.shape, view),
    "transposed": _transposed,
    "step": lambda tensor, view: not _packed(sorted(_moving(tensor, view))),
    "negative-stride": _reversed,
    "reversed": _reversed,  # as the layout column of a row calls it
    "broadcast": lambda tensor, view: any(not stride for stride, _ in _steps(tensor, view)),
    "offset": lambda _, view: view.offset > 0,
    "misaligned": lambda tensor, view: DTYPES[tensor.dtype].size_of(view.offset) % ALIGNMENT > 0,
}
IN_PLACE = "in-place"
LAYOUTS = (*_VIEWS, IN_PLACE)
SIDES = ("inputs", "outputs")
BROADCAST, EMPTY = SHAPES = ("broadcast", "empty")


@dataclass(frozen=True, eq=False)
class Lack:
    """Something that a backend cannot do: an entry of `lacks`, `refuses` or `dense_only`.

    A case needs it if it matches every field that is set. One of a field's values is enough.

    Attributes:
        mixes: Sets of dtypes that cannot meet in one call.
        any_mix: All inputs that hold data must have one dtype.
        side: One of `SIDES`, if dtypes, layouts, ranks and emptiness are about those tensors only.
        names: Likewise, the names of some inputs and outputs.
        negatives: Attributes that must not be below zero.
        tried: The case is run, and the backend may refuse it.
        inherited_from: The shipped profile that has the entry, if the file only extends that.
        arguments: Attributes that must keep their defaults, and inputs that must be left out.
        messages: The case is run, and the backend must decline it in such words.
    """

    scope: Scope
    chips: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    mixes: tuple[tuple[str, ...], ...] = ()
    any_mix: bool = False
    layouts: tuple[str, ...] = ()
    side: str = ""
    arguments: tuple[str, ...] = ()
    cases: Patterns | None = None
    messages: Patterns | None = None
    names: tuple[str, ...] = ()
    ranks: tuple[int, ...] = ()
    shapes: tuple[str, ...] = ()
    negatives: tuple[str, ...] = ()
    tried: bool = False
    inherited_from: str = ""

    def holds_on(self, soc: str | None) -> bool:
        return not self.chips or (
            soc is not None and soc.lower() in Patterns(chip.lower() for chip in self.chips)
        )

    @property
    def whole(self) -> bool:
        """Whether the backend lacks its operators altogether."""
        return not self._conditions()

    def needed_by(self, case_id: str, call: StatedCall, op: Operator | None) -> bool:
        """`op` is None for an operator that has no declaration."""
        if not self.scope.covers(call.op) or (self.cases and case_id not in self.cases):
            return False
        tensors = self._tensors_of(call)
        present = {tensor.dtype for tensor in call.tensors}
        return (
            (not self.dtypes or any(tensor.dtype in self.dtypes for tensor in tensors))
            and (not self.mixes or any(map(present.issuperset, self.mixes)))
            and (not self.any_mix or len(_data_dtypes(call)) > 1)
            and (not self.layouts or any(_has(name, call, tensors) for name in self.layouts))
            and (not self.arguments or any(_passes(name, call, op) for name in self.arguments))
            and (not self.ranks or any(len(tensor.shape) in self.ranks for tensor in tensors))
            and (not self.shapes or any(_is_shaped(name, call, tensors) for name in self.shapes))
            and (not self.negatives or any(_is_negative(name, call) for name in self.negatives))
        )

    def _tensors_of(self, call: StatedCall) -> list[Tensor]:
        if self.names:
            names = [p.name for p in call.inputs.parts] + [p.name for p in call.outputs.parts]
            pairs = zip(names, (*call.inputs, *call.outputs), strict=True)
            return [tensor for name, tensor in pairs if tensor and name in self.names]
        sides = {"": call.tensors, "inputs": call.inputs, "outputs": call.outputs}
        return [tensor for tensor in sides[self.side] if tensor]

    def __str__(self) -> str:
        if self.whole:
            return f"no kernel for {self.scope}"
        text = f"no {' with '.join(self._conditions())}"
        return f"{text} in {self.scope}" if self.scope.ops else text

    def _conditions(self) -> list[str]:
        found = [
            ", ".join(self.dtypes),
            ", ".join("+".join(mix) for mix in self.mixes),
            "mix of dtypes" if self.any_mix else "",
            f"{', '.join(self.layouts)} layout" if self.layouts else "",
            f"rank {', '.join(map(str, self.ranks))}" if self.ranks else "",
            f"{', '.join(self.shapes)} shape" if self.shapes else "",
            f"negative {', '.join(self.negatives)}" if self.negatives else "",
            ", ".join(self.arguments),
            f"cases {', '.join(self.cases.texts)}" if self.cases else "",
            f"calls declined as {', '.join(self.messages.texts)}" if self.messages else "",
        ]
        found = [text for text in found if text]
        owner = self.side or ", ".join(self.names)
        return [f"{found[0]} of {owner}", *found[1:]] if owner else found


def _has(layout: str, call: StatedCall, tensors: list[Tensor]) -> bool:
    if layout == IN_PLACE:  # a state that the contract updates is always its own output
        return any(not call.outputs.parts[position].updates for position in call.aliases)
    return any(t.view is not None and t.size and _VIEWS[layout](t, t.view) for t in tensors)


def _is_shaped(shape: str, call: StatedCall, tensors: list[Tensor]) -> bool:
    if shape == EMPTY:
        return any(not tensor.size and not tensor.fixed for tensor in tensors)
    pairs = zip(call.inputs.parts, call.inputs, strict=True)
    return len({x.shape for part, x in pairs if x and not (part.const or part.scalar)}) > 1


def _is_negative(name: str, call: StatedCall) -> bool:
    return isinstance(value := call.attrs.get(name), int | float) and value < 0


def _data_dtypes(call: StatedCall) -> set[str]:
    pairs = zip(call.inputs.parts, call.inputs, strict=True)
    return {tensor.dtype for part, tensor in pairs if tensor and not part.const}


def _passes(name: str, call: StatedCall, op: Operator | None) -> bool:
    if op is None:
        return name in call.attrs
    for attr in op.attrs:
        if attr.name == name and name in call.attrs:
            try:
                return bool(attr.coerce(call.attrs[name]) != attr.coerce(attr.default))
            except Refused:  # no default, or a value that an invalid call tries
                return True
    pairs = zip(call.inputs.parts, call.inputs, strict=True)
    return any(part.name == name and tensor for part, tensor in pairs)
