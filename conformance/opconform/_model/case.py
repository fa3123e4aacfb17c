"""A case: one call of one operator, with a name. Rows, probes and fuzz draws all become this."""

import functools
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

from opconform._model.call import StatedCall
from opconform._model.copying import copy_with
from opconform._model.profile.declared import Profile
from opconform._model.settings import Settings
from opconform._model.tensor import Source, Tensor
from opconform._model.written_node import WrittenNode
from opref import Operator
from opref.bounds import cube_math
from opref.dtypes import Array
from opref.spec import Attrs, Inputs, Outputs


@dataclass(frozen=True)
class Tolerance:
    """A row's tolerance columns for one output. Only TTK's comparison modes read them."""

    rtol: float | None = None
    ptol: float | None = None
    atol: float | None = None
    standard: Mapping[str, Any] | None = None  # a golden plug-in's own entry, with its mode


class Plugin(Protocol):
    """The origin of an operator that a golden plug-in defines. It must pickle."""

    @property
    def scalars(self) -> Mapping[str, str]:
        """The dtype of each attribute that is an aclScalar, in the function's order."""

    def operator(self) -> Operator:
        """Enough of an operator to read one row."""

    def bind(self, case: "Case", settings: Settings) -> tuple["Case", Operator]:
        """In a worker: the case as it is to be run, and the operator that judges it."""


class Golden(Protocol):
    """The golden plug-in of a row that a contract has read. It must pickle."""

    def results(self, case: "Case", inputs: Inputs[Array | None]) -> list[Array | None]:
        """One for each of the case's outputs, or None where the golden gives none."""


@dataclass(frozen=True)
class ApiRow:
    """What a row of the aclnn dialect says of the C call, beyond the contract's view of it.

    Attributes:
        outputs: Where the outputs stand among the function's tensor parameters.
        absent: Likewise, the tensors that the row leaves out.
        scalar_dtypes: The column as it is written.
        unmapped: The values of the parameters that are nothing of the contract's, by name.
        formats: For each tensor parameter, in capitals. A list has that of its first member.
    """

    outputs: tuple[int, ...]
    absent: tuple[int, ...]
    scalar_dtypes: tuple[Any, ...]
    unmapped: Mapping[str, Any] = field(default_factory=dict)
    formats: tuple[str, ...] = ()


@dataclass(frozen=True)
class Origin:
    """Where a row was written, and what it said besides the call. A probe has none of this.

    Attributes:
        api: The name that an aclnn or framework row called the operator by.
        warnings: What was odd about the row without making it invalid.
        plugin: Gives the operator, if a golden plug-in is the judge.
        golden: What `--backend golden` calls.
        nodes: The names of the nodes of a model that the case stands for.
        node: The first of them.
    """

    file: str | None = None
    line: int | None = None
    api: str | None = None
    api_row: ApiRow | None = field(default=None, compare=False)
    warnings: tuple[str, ...] = ()
    plugin: Plugin | None = None
    golden: Golden | None = field(default=None, repr=False)
    nodes: tuple[str, ...] = ()
    node: WrittenNode | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Conditions:
    """What a row or a probe asks for beyond the usual checked runs.

    Attributes:
        tolerances: One per output, or none.
        goldens: Output position to values that replace the reference's.
        steered: The data is chosen with the reference's help, to be specified and hide no fault.
        briefly: With few draws. It is one of many like it, which make up for a blind spot.
        runs: The fewest times that the call is made. All must give the same bytes.
        earlier: A call to make first, in the same process. Its results do not count.
        reused: The call is first made with other values and another seed, at the same addresses.
        twin: This call on a shape that no earlier call had, which tells a stale plan from a bug.
        refusal: The call is invalid: the status that it must get, and why.
        unbiased: Narrow outputs may not lean toward zero or away from it.
        float_modes: Also judge what loading the backend did to the floating-point modes, and
            call it with an unusual one.
        around_inputs: A poison that surrounds the inputs in every run, while the others change.
        variant: The contract's variant that the case's source means, whatever the backend.
        cube_math: The cubeMathType of an aclnn row, which may allow a lower precision.
    """

    tolerances: tuple[Tolerance, ...] = ()
    goldens: Mapping[int, Source] = field(default_factory=dict)
    steered: bool = False
    briefly: bool = False
    runs: int = 2
    earlier: "Case | None" = None
    reused: bool = False
    twin: "Case | None" = None
    refusal: tuple[int, str] | None = None
    unbiased: bool = False
    float_modes: bool = False
    around_inputs: int | None = None
    variant: str | None = field(default=None, repr=False)
    cube_math: int | None = field(default=None, repr=False)

    def reading_of(self, op: Operator) -> Operator:
        chosen = next((each for each in op.variants if each.name == self.variant), None)
        op = replace(op, function=chosen.function) if chosen else op
        return op if self.cube_math is None else _with_cube_math(op, self.cube_math)


@functools.lru_cache(64)
def _with_cube_math(op: Operator, mode: int) -> Operator:
    def within(function: Callable[..., Any]) -> Callable[..., Any]:
        return cube_math(mode)(function)

    variants = tuple(replace(each, function=within(each.function)) for each in op.variants)
    return replace(op, function=within(op.function), variants=variants)


@dataclass(frozen=True)
class RunOptions:
    """What a run adds to a case before it sends the case to a worker.

    Attributes:
        profile: How the run's backend differs from the contract, as far as this case is concerned.
        keep_outputs: If the case fails, its outputs come back with the result.
        diagnosis_optional: If it fails as enough diagnosed cases did, it need not be diagnosed.
        diagnosed: False for a trial, whose result nobody reads.
        timed_with: It is timed for a round, and not judged. Cases with one number take turns.
        fatal_controls: By their place from 1, the controls of its diagnosis that are not to run.
        unasked: Its contract came after release 0.1.0, and the run named no such operator.
    """

    profile: Profile | None = None
    keep_outputs: bool = False
    diagnosis_optional: bool = False
    diagnosed: bool = True
    timed_with: int | None = None
    fatal_controls: Container[int] = ()
    unasked: bool = False


@dataclass(frozen=True)
class Case:
    """`id` is stable and readable. It seeds the data, and `--case` takes it.

    The properties are what a backend reads in `Backend.admit`.
    """

    id: str
    call: StatedCall
    origin: Origin = Origin()
    conditions: Conditions = Conditions()
    options: RunOptions = RunOptions()

    @property
    def op(self) -> str:
        return self.call.op

    @property
    def inputs(self) -> Inputs[Tensor | None]:
        return self.call.inputs

    @property
    def outputs(self) -> Outputs[Tensor]:
        return self.call.outputs

    @property
    def tensors(self) -> list[Tensor]:
        return self.call.tensors

    @property
    def attrs(self) -> Attrs:
        return self.call.attrs

    @property
    def aliases(self) -> Mapping[int, int]:
        return self.call.aliases

    @property
    def api(self) -> str | None:
        return self.origin.api

    @property
    def api_row(self) -> ApiRow | None:
        return self.origin.api_row

    @property
    def file(self) -> str | None:
        return self.origin.file

    @property
    def line(self) -> int | None:
        return self.origin.line

    def changed(self, changes: Mapping[int, Mapping[str, Any]]) -> Self:
        """With new fields for some tensors; see `StatedCall.changed`."""
        return copy_with(self, call=self.call.changed(changes))

    def with_call(self, **fields: Any) -> Self:
        return copy_with(self, call=copy_with(self.call, **fields))

    def with_origin(self, **fields: Any) -> Self:
        return copy_with(self, origin=copy_with(self.origin, **fields))

    def with_conditions(self, **fields: Any) -> Self:
        return copy_with(self, conditions=copy_with(self.conditions, **fields))

    def with_options(self, **fields: Any) -> Self:
        return copy_with(self, options=copy_with(self.options, **fields))
