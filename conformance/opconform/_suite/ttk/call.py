"""Calls a TTK plug-in's functions the way TTK does."""

import copy
import dataclasses
import functools
import importlib.util
import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opconform._checks.values import SelfJudging
from opconform._data import draw
from opconform._model.case import Case
from opconform._model.settings import Settings
from opconform._model.sources import Range, Values
from opconform._model.tensor import Tensor, spec_of
from opconform._model.user_code import UserCodeError, import_file, located
from opconform._suite.ttk import derived
from opconform._suite.ttk import judge as ttk_judge
from opconform._suite.ttk.arrays import (
    as_array,
    as_torch,
    flattened,
    from_packed,
    from_parts,
    in_shape_of,
    in_types_of_ttk,
    with_parts,
)
from opconform._suite.ttk.parameters import (
    declared_keywords,
    positional_names,
    split_by_kind,
    taken_by_torch,
    takes_outputs,
)
from opconform._suite.ttk.row import GoldenRow, PluginMember
from opref import Operator
from opref.bounds import Estimate
from opref.dtypes import (
    DTYPES,
    Array,
    cast_to,
    is_float,
    pack,
    widen,
)
from opref.spec import Inputs, Slots

_ROOTS = {"np": "numpy", "tf": "tensorflow"}
_ALSO_IN_EN_DTYPES = ("float4_e2m1", "float8_e8m0")


@dataclasses.dataclass(frozen=True)
class GoldenPlugin:
    """What a case carries in place of a declaration."""

    row: GoldenRow

    @property
    def scalars(self) -> Mapping[str, str]:
        return self.row.scalars

    def operator(self) -> Operator:
        return self.row.operator()

    def bind(self, case: Case, settings: Settings) -> tuple[Case, Operator]:
        return _bind(self.row, case, settings)


def _bind(row: GoldenRow, case: Case, settings: Settings) -> tuple[Case, Operator]:
    """Let the plug-in adjust the inputs and, as in TTK, have the last word on output shapes."""
    plugin = GoldenCaller(row, case, settings)
    inputs = plugin.customized(draw(case, plugin.op, settings.seed)[1])
    tensors = [
        None if x is None or old is None else holding(old, x)
        for old, x in zip(case.inputs, inputs, strict=True)
    ]
    goldens = plugin.goldens(inputs)
    outputs, warnings = list(case.outputs), list(case.origin.warnings)
    for i, (old, golden) in enumerate(zip(case.outputs, goldens, strict=True)):
        if golden is not None and (golden.size != old.size or row.dialect == "e2e"):
            outputs[i] = Tensor(golden.shape, old.dtype)
            if row.dialect != "e2e":
                place = f"{case.file}:{case.line}: output {i}"
                warnings.append(f"{place} is {golden.shape} by its golden, not {old.shape}")

    def function(*slots: Any, **_: Any) -> Any:
        flat = plugin.expected(Slots(plugin.op.inputs, slots), outputs, goldens)
        estimates = case.outputs.like(flat).nested
        return tuple(estimates) if len(estimates) > 1 else estimates[0]

    specs = case.outputs.like(map(spec_of, outputs))
    bound = dataclasses.replace(row, outputs=tuple(specs.nested))
    op = plugin.judging(function, bound.fields())
    case = case.with_call(inputs=case.inputs.like(tensors), outputs=case.outputs.like(outputs))
    return case.with_origin(warnings=tuple(warnings)), op


class GoldenCaller:
    """`case` has the tensors in the order and the form in which the golden takes them.

    `promote` overrules TTK's choice of whether the golden gets wider floats.
    """

    def __init__(
        self, row: GoldenRow, case: Case, settings: Settings, *, promote: bool | None = None
    ) -> None:
        self.row, self.case, self.op = row, case, row.operator()
        self._spec = row.spec and _load(row.spec)
        self._attrs = {k: v for k, v in row.attrs.items() if k not in row.input_names}
        self._attrs |= {name: case.attrs[name] for name in row.scalars if name in case.attrs}
        standards = [ttk_judge.standard(self.member, output.dtype) for output in case.outputs]
        self._compare = settings.compare
        self.precisions = self._precisions(settings) if settings.compare == "bound" else None
        is_mixed = any(s["mode"] == "mixed" for s in standards)
        # A golden that goes by the dtypes knows these two by the types that TTK gives it.
        as_in_ttk = promote is False and importlib.util.find_spec("en_dtypes")
        self._foreign = _ALSO_IN_EN_DTYPES if as_in_ttk else ()
        self.promotes = is_mixed and self.precisions is None if promote is None else promote

    def _precisions(self, settings: Settings) -> Mapping[str, Any] | None:
        """Those that a bound is to be derived for. The class has the first word."""
        stated = self.member(derived.MEMBER)
        if stated is None:
            stated = getattr(self._golden(), derived.MEMBER, None)
        found = derived.declared_precisions(self.row, stated, usual=settings.derive_bounds)
        if found is not None and self.member("pre_compare"):
            raise derived.refusal(self.row, "its pre_compare changes the values that are bounded")
        return found

    def member(self, name: str) -> Any:
        return getattr(self._spec, name, None)

    def guarded(self, function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        try:
            with np.errstate(all="ignore"):
                return function(*args, **keywords)
        except (Exception, SystemExit) as error:
            raise UserCodeError(located(error, self.row.path)) from None

    def customized(self, inputs: Inputs[Array | None]) -> Sequence[Array | None]:
        function = self.member("customize_inputs")
        if not (function := function or (self.row.customize and _load(self.row.customize))):
            return inputs
        copies = [None if x is None else x.copy() for x in inputs]
        sources = [tensor and tensor.source for tensor in self.case.inputs]
        ranges = tuple(
            (s.low, s.high, *s.extras) if isinstance(s, Range) else None for s in sources
        )
        returned = self._call(function, copies, {"input_ranges": ranges, "batch_applied": False})
        if returned is None or self.row.dialect == "e2e":  # edited in place
            return copies
        leaves = list(flattened(returned))
        if len(leaves) != len(inputs):
            raise UserCodeError(f"{self.row.path}: the input function must return all inputs")
        return [
            old if new is None else in_shape_of(self.guarded(as_array, new), old)
            for old, new in zip(copies, _by_slot(inputs, leaves), strict=True)
        ]

    def goldens(self, inputs: Sequence[Array | None]) -> list[Array | None]:
        """One for each flat output; None where the plug-in gives nothing to compare with."""
        arrays = [
            None if x is None or t is None else np.array(cast_to(x, self._seen_as(t.dtype)))
            for x, t in zip(inputs, self.case.inputs, strict=True)
        ]
        # TTK keeps uint1 eight to a byte, also for a golden.
        pairs = zip(arrays, self.case.inputs, strict=True)
        arrays = [pack(x) if x is not None and t and t.dtype == "uint1" else x for x, t in pairs]
        found = [None if x is None else self.guarded(as_array, x) for x in self._results(arrays)]
        results = zip(map(from_packed, found, self.case.outputs), self.case.outputs, strict=True)
        return [None if x is None else from_parts(x, output.dtype) for x, output in results]

    def expected(
        self,
        inputs: Sequence[Array | None],
        outputs: Sequence[Tensor],
        goldens: Sequence[Array | None],
    ) -> list[Estimate]:
        """What each flat output must hold. `goldens` are from any earlier call."""
        if self.precisions is None:
            return list(map(_estimate, self.goldens(inputs), outputs))
        given = {i: tensor for i, tensor in enumerate(outputs) if goldens[i] is not None}
        dtypes = [tensor.dtype if tensor else None for tensor in self.case.inputs]
        found = derived.estimates(self.row, self._results, inputs, dtypes, given, self.precisions)
        return [found.get(i) or _estimate(None, tensor) for i, tensor in enumerate(outputs)]

    def judging(self, function: Callable[..., Any], fields: Mapping[str, Any]) -> Operator:
        """An operator with the plug-in's rule of comparison, around what is `expected`."""
        if self.precisions is not None:
            return Operator(function=function, derived=True, **fields)
        given = {tensor.dtype for tensor in self.case.inputs if tensor}
        for output in self.case.outputs:
            ttk_judge.check_standard(self.member, output.dtype, given, self._compare)
        judge = functools.partial(ttk_judge.judge, self.member, self.guarded, self.op)
        return SelfJudging(function=function, judge=judge, **fields)

    def _golden(self) -> Any:
        function = self.member("golden") or (self.row.golden and _load(self.row.golden))
        if isinstance(function, str):
            root, dot, rest = function.partition(".")
            function = self.guarded(pkgutil.resolve_name, _ROOTS.get(root, root) + dot + rest)
        if not callable(function):
            raise UserCodeError(f"{self.row.path} has no golden for {self.row.name}")
        return function

    def _results(self, arrays: list[Array | None]) -> Sequence[Any]:
        extra: dict[str, Any] = {"golden_mode": "Promote" if self.promotes else "Enable"}
        for key in {"input_dtypes", "output_dtypes"} & self.row.keywords.keys():
            extra[key] = tuple(map(self._seen_as, self.row.keywords[key]))
        returned = self._call(self._golden(), arrays, extra | {"device": "cpu"})
        return _by_slot(self.case.outputs, list(flattened(returned)))

    def _seen_as(self, dtype: str) -> str:
        """The dtype in which the golden gets a tensor. TTK promotes a float to the next wider."""
        if not (self.promotes and is_float(dtype)) or DTYPES[dtype].bits < 8:
            return dtype
        return "float32" if DTYPES[dtype].bits < 32 else "float64"

    def _call(self, function: Any, inputs: list[Array | None], extra: Mapping[str, Any]) -> Any:
        kernel = self.row.dialect == "kernel"
        if kernel:  # TTK holds a scalar in shape (1,), and goldens index it
            inputs = [None if x is None else with_parts(np.atleast_1d(x)) for x in inputs]
        slots = self.case.inputs.like(
            self.guarded(in_types_of_ttk, x, self._foreign) for x in inputs
        ).nested
        attrs = copy.deepcopy(self._attrs)
        if str(getattr(function, "__module__", "")).partition(".")[0] == "torch":
            keywords = taken_by_torch(function, attrs) if kernel else attrs
            return self.guarded(function, *map(as_torch, slots), **keywords)
        for name in attrs.keys() & self.row.scalars.keys():
            scalar = np.array(cast_to(attrs[name], self.row.scalars[name]))
            attrs[name] = self.guarded(as_torch, scalar)
        keywords = {**self.row.keywords, **extra, **attrs}
        if is_class := inspect.isclass(function):
            named = dict(zip(self.row.input_names, slots, strict=True)) | keywords
            function = self.guarded(function, **declared_keywords(function, named))
        if not kernel:
            wanted = self.row.dialect == "aclnn" or takes_outputs(function, attrs, len(slots))
            slots = self._c_arguments(function, slots, attrs, outputs=wanted and not is_class)
        if self.row.dialect == "e2e":
            slots, by_keyword = split_by_kind(function, slots)
            keywords |= by_keyword
        return self.guarded(function, *slots, **declared_keywords(function, keywords, len(slots)))

    def _c_arguments(
        self, function: Any, inputs: list[Any], attrs: Mapping[str, Any], *, outputs: bool
    ) -> list[Any]:
        """Every parameter in order. The function's own names place the scalars."""
        blank: list[Any]
        blank = [np.zeros(t.shape, DTYPES[self._seen_as(t.dtype)].numpy) for t in self.case.outputs]
        blank = [self.guarded(in_types_of_ttk, x, self._foreign) for x in blank]
        tensors = list(inputs)
        for position, slot in zip(
            self.row.output_slots, self.case.outputs.like(blank).nested, strict=False
        ):
            if outputs and position not in self.row.updated_slots:
                tensors.insert(position, slot)
        tensors = [self.guarded(as_torch, slot) for slot in tensors]
        arguments = []
        for name in positional_names(function):
            if not tensors:
                break
            arguments.append(attrs[name] if name in attrs else tensors.pop(0))
        return arguments + tensors


def _by_slot(model: Slots[Any, Any], leaves: Sequence[Any]) -> Sequence[Any]:
    """TTK's flat order, one parameter after another, as the contract's. What is missing is None."""
    rest = iter(leaves)
    nested = [
        [next(rest, None) for _ in slot] if isinstance(slot, list) else next(rest, None)
        for slot in model.nested
    ]
    return Slots(model.parameters, nested)


def _load(entry: PluginMember) -> Any:
    module = import_file(entry.path)
    if not hasattr(module, entry.name):
        raise UserCodeError(f"{entry.path} has no {entry.name}")
    return getattr(module, entry.name)


def holding(tensor: Tensor, values: Array) -> Tensor:
    view = tensor.view if values.shape == tensor.shape else None
    return Tensor(values.shape, tensor.dtype, view, Values(values), fixed=True)


def _estimate(golden: Array | None, output: Tensor) -> Estimate:
    if golden is None:
        return Estimate(widen(np.zeros(output.shape, DTYPES[output.dtype].numpy)), unspecified=True)
    value = cast_to(golden, "float64" if is_float(output.dtype) else output.dtype)
    return Estimate(value.reshape(output.shape))
