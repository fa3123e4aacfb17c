"""A golden plug-in on a row that a contract has read, so that either can judge the other."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from opconform._casefiles.dialects import aclnn
from opconform._casefiles.dialects.outline import Outline, Slot
from opconform._data import draw
from opconform._mappings.records import ForeignFunction
from opconform._model.call import StatedCall
from opconform._model.case import Case
from opconform._model.formats import BLOCKED_FORMATS
from opconform._model.settings import Settings
from opconform._model.storage import PLAIN
from opconform._model.tensor import Tensor, spec_of
from opconform._model.user_code import UserCodeError
from opconform._suite.ttk.call import GoldenCaller, holding
from opconform._suite.ttk.row import GoldenRow, golden_row
from opref import Operator
from opref.bounds import Estimate
from opref.dtypes import DTYPES, Array, cast_to, widen
from opref.spec import Inputs, Slots, Spec

# For each of the golden's parameters, the position of the contract's, if it has one. Those that
# share a position are the members of a list, which a legacy row writes as separate tensors.
_Places: TypeAlias = tuple[int | None, ...]


@dataclasses.dataclass(frozen=True)
class PairedGolden:
    """The golden gets the contract's tensors, in its own order and as they lie in memory.

    Attributes:
        contract: The operator that has read the row.
        values: Those of the function's aclScalar parameters.
    """

    row: GoldenRow
    contract: Operator
    inputs: _Places
    outputs: _Places
    values: Mapping[str, Any]

    @classmethod
    def of(
        cls,
        case: Case,
        contract: Operator,
        row: Outline,
        record: ForeignFunction | None,
        *members: Any,
    ) -> Self:
        """`members` are as `golden_row` takes them."""
        inputs, outputs = _places(contract, row, record)
        stated = dataclasses.replace(
            row,
            inputs=_specs(inputs, case.inputs, row.inputs),
            outputs=_specs(outputs, case.outputs, row.outputs or [None] * len(outputs)),
        )
        golden = golden_row(stated, *members, paired=True)
        logical = {
            "input_ori_shapes": _shapes(inputs, case.inputs, stated.inputs),
            "output_ori_shapes": _shapes(outputs, case.outputs, stated.outputs),
        }
        if row.dialect == "kernel":
            golden = dataclasses.replace(golden, keywords={**golden.keywords, **logical})
        values = {}
        if golden.scalars:  # drawn from the row's id, and so as the contract has them
            own = golden.operator()
            function = aclnn.positional(row, own, golden.scalars)
            values = dict(aclnn.read(row.row, [function], {own.name: own}).attrs)
        return cls(golden, contract, inputs, outputs, values)

    @property
    def scalars(self) -> Mapping[str, str]:
        return self.row.scalars

    def operator(self) -> Operator:
        return self.contract

    def results(self, case: Case, inputs: Inputs[Array | None]) -> list[Array | None]:
        # The golden of a quantiser or of its product tells modes by the dtypes, which must stay.
        as_given = self.contract.quantises and self.contract.family in ("matmul", "quantisation")
        calling = partial(GoldenCaller, self.row, self._own(case), Settings(compare="mixed"))
        caller = calling(promote=False if as_given else None)
        given = self._given(caller, case, inputs)
        try:
            goldens = caller.goldens(given)
        except UserCodeError:  # some were only ever run with wider floats, and some without
            with contextlib.suppress(UserCodeError):
                other = calling(promote=not caller.promotes)
                return self._returned(other, case, other.goldens(given))
            raise
        return self._returned(caller, case, goldens)

    def bind(self, case: Case, settings: Settings) -> tuple[Case, Operator]:
        """The golden as the judge, with its input function and its rule of comparison."""
        caller = GoldenCaller(self.row, self._own(case), settings)
        drawn = draw(case, self.contract, settings.seed)[1]
        given = caller.customized(self._given(caller, case, drawn))
        changed = _moved(caller.case.inputs.like(given), self.inputs, case.inputs)
        tensors = [
            tensor if tensor is None or x is None else holding(tensor, self._logical(x, tensor))
            for tensor, x in zip(case.inputs, changed, strict=True)
        ]
        case = case.with_call(inputs=case.inputs.like(tensors))
        goldens = caller.goldens(given)
        self._returned(caller, case, goldens)  # which refuses a result of another size

        def function(*slots: Any, **_: Any) -> Any:
            arrays = self._given(caller, case, Slots(self.contract.inputs, slots))
            own = caller.case.outputs.like(caller.expected(arrays, caller.case.outputs, goldens))
            pairs = zip(_moved(own, self.outputs, case.outputs), case.outputs, strict=True)
            nested = case.outputs.like(self._expected(x, tensor) for x, tensor in pairs).nested
            return tuple(nested) if len(nested) > 1 else nested[0]

        kept = ("name", "doc", "inputs", "outputs", "signatures", "shapes", "attrs", "ignored")
        # By its formula, a backend tells the contract from a plug-in's operator of the same name.
        fields = {name: getattr(self.contract, name) for name in (*kept, "formula")}
        return case, caller.judging(
            function, fields | {"arrange": lambda _: (), "family": "plug-in"}
        )

    def _own(self, case: Case) -> Case:
        """The case as the golden's parameters have it."""
        op = self.row.operator()
        inputs: Any = Slots(op.inputs, _tensors(self.row.inputs))
        outputs: Any = Slots(op.outputs, _tensors(self.row.outputs))
        sources = _taken(case.inputs, self.inputs, inputs)
        inputs = inputs.like(
            own and dataclasses.replace(own, source=other and other.source)
            for own, other in zip(inputs, sources, strict=True)
        )
        return dataclasses.replace(case, call=StatedCall(op.name, inputs, outputs, self.values))

    def _given(
        self, caller: GoldenCaller, case: Case, inputs: Inputs[Array | None]
    ) -> Inputs[Array | None]:
        own, as_view = caller.case.inputs, self.row.dialect != "kernel"
        pairs = zip(case.inputs, inputs, strict=True)
        stored = case.inputs.like(t and x is not None and _stored(x, t, as_view) for t, x in pairs)
        found: list[Array | None] = []
        for tensor, x in zip(own, _taken(stored, self.inputs, own), strict=True):
            if tensor is None or isinstance(x, np.ndarray):
                found.append(x if tensor else None)
            else:  # the contract has no use for it
                found.append(np.zeros(tensor.shape, DTYPES[tensor.dtype].numpy))
        return own.like(found)

    def _returned(
        self, caller: GoldenCaller, case: Case, goldens: Sequence[Array | None]
    ) -> list[Array | None]:
        moved = _moved(caller.case.outputs.like(goldens), self.outputs, case.outputs)
        pairs = zip(moved, case.outputs, strict=True)
        return [None if x is None else self._logical(x, tensor) for x, tensor in pairs]

    def _logical(self, stored: Array, tensor: Tensor) -> Array:
        """As in TTK, only the number of elements counts."""
        shape = tensor.stored_shape
        if stored.size != np.prod(shape, dtype=np.int64):
            if self.contract.data_dependent and stored.size < tensor.size:
                return stored
            cause = f"it gives {stored.shape} where {self.contract.name} has {shape}"
            raise UserCodeError(f"{self.row.path}: {cause}")
        if tensor.format == PLAIN:
            return stored.reshape(shape)
        narrow = cast_to(stored, tensor.dtype).reshape(shape)  # whose width decides the blocks
        return BLOCKED_FORMATS[tensor.format].blocked(tensor.blocking).restore(narrow, tensor.shape)

    def _expected(self, estimate: Estimate | None, tensor: Tensor) -> Estimate:
        if estimate is None:
            blank = np.zeros(tensor.shape, DTYPES[tensor.dtype].numpy)
            return Estimate(widen(blank), unspecified=True)
        if tensor.format == PLAIN:
            return estimate
        return Estimate(widen(self._logical(estimate.value, tensor)))


def _places(op: Operator, row: Outline, record: ForeignFunction | None) -> tuple[_Places, _Places]:
    def in_order(count: int, known: int) -> _Places:
        return tuple(i if i < known else None for i in range(count))

    outputs = in_order(len(row.outputs) or len(op.outputs), len(op.outputs))
    if record is None:
        if [part.many for part in op.inputs] == [True]:
            return (0,) * len(row.inputs), outputs
        return in_order(len(row.inputs), len(op.inputs)), outputs
    names = {part.name: i for i, part in enumerate(op.inputs)}
    tensors = [param for param in record.params if param.is_tensor]
    if row.dialect == "aclnn":
        written = set(row.output_slots) - set(row.updated_slots)
        outputs = tuple(tensors[i].output for i in row.output_slots)
        tensors = [param for i, param in enumerate(tensors) if i not in written]
    return tuple(names.get(param.target or "") for param in tensors[: len(row.inputs)]), outputs


def _at(places: _Places, tensors: Slots[Any, Any], written: Sequence[Slot]) -> Iterator[Any]:
    """What the contract has for each parameter. A list stays one only if the row writes it so."""
    for i, (place, own) in enumerate(zip(places, written, strict=True)):
        slot = None if place is None else tensors.nested[place]
        is_flat = isinstance(slot, list) and len(slot) == places.count(place)
        yield slot[places[:i].count(place)] if slot and is_flat and isinstance(own, Spec) else slot


def _specs(places: _Places, tensors: Slots[Any, Any], written: Sequence[Slot]) -> tuple[Slot, ...]:
    """Of what the contract has at `places`, and otherwise as the row has it."""

    def spec(slot: Any) -> Any:
        if isinstance(slot, list):
            return list(map(spec, slot))
        return spec_of(Tensor(slot.stored_shape, slot.dtype))

    slots = _at(places, tensors, written)
    return tuple(spec(slot) if slot else own for slot, own in zip(slots, written, strict=True))


def _shapes(places: _Places, tensors: Slots[Any, Any], written: Sequence[Slot]) -> tuple[Any, ...]:
    def shape(slot: Any) -> Any:
        return tuple(map(shape, slot)) if isinstance(slot, list) else slot and slot.shape

    return tuple(map(shape, _at(places, tensors, written)))


def _tensors(slots: Sequence[Any]) -> list[Any]:
    return [
        _tensors(slot) if isinstance(slot, list) else slot and Tensor(slot.shape, slot.dtype)
        for slot in slots
    ]


def _stored(values: Array, tensor: Tensor, as_view: bool) -> Array:
    """`as_view`, the blocks keep the logical shape, as a function's tensor does."""
    if tensor.format == PLAIN:
        return values
    blocks = BLOCKED_FORMATS[tensor.format].blocked(tensor.blocking).arrange(values)
    return blocks.reshape(tensor.shape) if as_view and blocks.size == tensor.size else blocks


def _taken(of_contract: Slots[Any, Any], places: _Places, own: Slots[Any, Any]) -> list[Any]:
    """An item for each of the golden's `own` tensors."""
    items: dict[object, Any] = dict(zip(of_contract.places, of_contract, strict=True))
    return [items.get(place) for place in _in_contract(places, own)]


def _moved(of_golden: Slots[Any, Any], places: _Places, model: Slots[Any, Any]) -> list[Any]:
    """An item for each of the contract's tensors."""
    items = dict(zip(_in_contract(places, of_golden), of_golden, strict=True))
    return [items.get(place) for place in model.places]


def _in_contract(places: _Places, own: Slots[Any, Any]) -> list[tuple[int | None, int]]:
    """The contract's slot and member for each of the golden's `own` tensors."""
    return [(places[i], member + places[:i].count(places[i])) for i, member in own.places]
