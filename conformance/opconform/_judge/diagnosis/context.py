"""A failing case, and its controls: copies with one thing changed, which are run for comparison."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from opconform._data import plan
from opconform._data.declared_cases import DEFAULT_DOMAIN, case_boundaries, sample_case
from opconform._judge.diagnosis.data import Cyclic, DrawnUnderOldView, Ordinary, for_any_shape
from opconform._judge.evidence import Evidence
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.severity import Severity, gravest, rank, worst_of
from opconform._model.sources import Values
from opconform._model.tensor import Tensor, View, first_dtypes
from opref import Operator, Refused
from opref.dtypes import Array, Shape
from opref.spec import Signature

# Runs a control. None means that it could not be run, which proves nothing.
Attempt: TypeAlias = Callable[[Case], Evidence | None]

# A milder failure is another defect only if its errors are so many times smaller.
_FAR_SMALLER = 64
_FEW_ELEMENTS, _DRAWS = 256, 3
# A relative error of four steps of bfloat16. Rounding does not explain a larger one.
ROUNDING_ERROR = 1 / 32


def _is_lesser(control: Sequence[Finding], own: Sequence[Finding]) -> bool:
    """Whether a control shows only milder defects, which must not hide what cures a grave one."""
    mild, grave = gravest(control), gravest(own)
    if mild is None or grave is None or any(f.kind not in ("value", "warning") for f in control):
        return False
    severity = worst_of(control)
    if rank(severity) <= max(rank(worst_of(own)), rank(Severity.WRONG)):
        return False
    if severity is Severity.CONVENTION:  # a variant's errors may be large
        return all(_got_and_expected(f) == (0, 0) for f in control if f.kind == "value")
    if severity is Severity.EDGE or not (pair := _got_and_expected(grave)):
        return True
    got, expected = pair
    largest = max(_FAR_SMALLER * (mild.detail["max_abs"] or 0), ROUNDING_ERROR * abs(expected))
    return not abs(got - expected) <= largest or math.isinf(expected)


def _got_and_expected(finding: Finding) -> tuple[float, float] | None:
    try:
        return float(finding.detail["got"]), float(finding.detail["expected"])
    except (KeyError, ValueError):  # it is about no element, or about a bool
        return None


class FailureContext:
    """A failing case with its evidence, and the means to make and run controls.

    A control keeps the case's id. The id seeds the data, so it also keeps the values that it does
    not change. Tensors are numbered through the inputs and then through the outputs.

    Attributes:
        overlooked: Whether some control was taken to pass though it showed a milder defect.
    """

    def __init__(self, case: Case, op: Operator, evidence: Evidence, attempt: Attempt) -> None:
        self.case, self.op, self.evidence, self.attempt = case, op, evidence, attempt
        self.parts = case.inputs.parts
        self.overlooked = False
        self._fine_on_ordinary_data: bool | None = None

    def is_right(self, evidence: Evidence | None) -> bool:
        """Whether a control was run, and does not show the failure that is being explained."""
        if evidence is None or (evidence.all_unspecified and not self.evidence.all_unspecified):
            return False
        if evidence.findings and _is_lesser(evidence.findings, self.evidence.findings):
            self.overlooked = True
            return True
        return not evidence.findings

    def is_wrong(self, evidence: Evidence | None) -> bool:
        """A control that cannot be run is neither right nor wrong."""
        return bool(evidence and evidence.findings) and not self.is_right(evidence)

    def passes(self, control: Case | None) -> bool:
        return control is not None and self.is_right(self.attempt(control))

    def passes_with_same_results(self, control: Case | None) -> bool:
        """For a control that must mean what the case does, and only spell it in another way."""
        evidence = self.attempt(control) if control else None
        pairs = zip(self.evidence.estimates, evidence.estimates if evidence else (), strict=False)
        same = all(np.array_equal(a.value, b.value, equal_nan=True) for a, b in pairs)
        return same and self.is_right(evidence)

    def fails(self, control: Case | None) -> bool:
        return control is not None and self.is_wrong(self.attempt(control))

    def cured_by(self, control: Case) -> bool:
        """Whether `control` passes. If it fails instead, it becomes the case to explain."""
        evidence = self.attempt(control)
        if evidence and self.is_right(evidence) and (pinned := self._pinned(control, evidence)):
            control, evidence = pinned, self.attempt(pinned)
        if evidence and self.is_wrong(evidence):
            self.case, self.evidence = control, evidence
            return False
        # A kernel with a race also passes by luck.
        return self.is_right(evidence) and not self.shows("nondeterministic")

    def about(self, control: Case | None) -> "FailureContext | None":
        """The context of a control, if it fails."""
        evidence = control and self.attempt(control)
        if control and evidence and evidence.findings:
            return FailureContext(control, self.op, evidence, self.attempt)
        return None

    def _pinned(self, control: Case, evidence: Evidence) -> Case | None:
        """`control` with this case's values, if it was given others.

        A probe's data is drawn until it suits the views, so other views may end on other data.
        """
        pairs = enumerate(zip(self.evidence.inputs, evidence.inputs, strict=False))
        both = {i: (a, b) for i, (a, b) in pairs if a is not None and b is not None}
        if any(a.shape != b.shape for a, b in both.values()):
            return None
        if all(a.tobytes() == b.tobytes() for a, b in both.values()):
            return None
        changes = {i: {"source": Values(a), "fixed": True} for i, (a, _) in both.items()}
        return control.changed(changes).with_conditions(steered=False)

    def shows(self, *kinds: str) -> bool:
        return any(finding.kind in kinds for finding in self.evidence.findings)

    @property
    def tensors(self) -> dict[int, Tensor]:
        """By number, the tensors with memory of their own: an output that is an input has none."""
        case = self.case
        own = [None if i in case.aliases else t for i, t in enumerate(case.outputs)]
        return {i: tensor for i, tensor in enumerate((*case.inputs, *own)) if tensor}

    @property
    def data(self) -> dict[int, Tensor]:
        """By number, the inputs that hold data, rather than axes, a shape or a scalar."""
        pairs = enumerate(zip(self.parts, self.case.inputs, strict=True))
        return {i: t for i, (part, t) in pairs if t and not (part.const or part.scalar)}

    def boundaries(self, position: int) -> tuple[float, ...]:
        return tuple(case_boundaries(self.op, self.parts[position].name, self.case.attrs))

    def label(self, position: int) -> str:
        case = self.case
        if position < len(case.inputs):
            return f"input {case.inputs.labels[position]}"
        return f"output {case.outputs.labels[position - len(case.inputs)]}"

    def with_views(self, views: Mapping[int, View | None]) -> Case:
        """The same values, with these views and every other tensor dense."""
        changes: dict[int, dict[str, Any]] = {}
        for i, tensor in self.tensors.items():
            changes[i] = {"view": views.get(i)}
            repeats = tensor.source and tensor.view and 0 in tensor.view.strides
            if repeats and views.get(i) != tensor.view:
                changes[i]["source"] = DrawnUnderOldView(tensor)
        return self.case.changed(changes)

    @property
    def own_scalars(self) -> dict[int, dict[str, Any]]:
        """Changes that keep the scalar inputs, which would otherwise be drawn anew."""
        return {
            i: {"source": Values(values)}
            for i, (part, values) in enumerate(zip(self.parts, self.evidence.inputs, strict=False))
            if part.scalar and values is not None
        }

    def with_inputs(self, change: Callable[[Array], Array]) -> Case:
        """The case with `change` applied to the values of each input that holds data."""
        sources = self.own_scalars
        for i, tensor in self.data.items():
            own = np.asarray(self.evidence.inputs[i])
            with np.errstate(all="ignore"):
                values = np.asarray(change(own))
            if self.parts[i].holds and np.array_equal(values, own):
                # Offsets and the like would be drawn anew, and a control could pass by luck.
                sources[i] = {"source": Values(values), "fixed": True}
                continue
            if tensor.view and tensor.size and not tensor.fixed:  # only what is stored is drawn
                values = values[(*(slice(None if s else 1) for s in tensor.view.strides), ...)]
            sources[i] = {"source": Values(values)}
        return self.case.changed(sources).with_conditions(goldens={})

    def with_same_values(self, larger: Case) -> Case:
        """`larger` with this case's values, repeated. Fresh ones could pass by luck."""
        changes = {}
        for i in self.data if self.evidence.inputs else ():
            values, tensor = self.evidence.inputs[i], larger.inputs[i]
            if values is not None and values.size and tensor and len(tensor.shape) == values.ndim:
                changes[i] = {"source": Cyclic(values)}
        return larger.changed(changes)

    def ordinary(self, position: int) -> Ordinary:
        domain = self.parts[position].domain or DEFAULT_DOMAIN
        return Ordinary(domain, self.boundaries(position), position)

    def with_ordinary_data(self, case: Case | None = None) -> Case:
        case = case or self.case
        changes = {
            i: {"source": self.ordinary(i), "fixed": False}
            for i, (part, tensor) in enumerate(zip(self.parts, case.inputs, strict=True))
            if tensor and not part.const
        }
        return case.changed(changes).with_conditions(goldens={})

    def fine_on_ordinary_data(self) -> bool:
        """Whether the case passes with ordinary values, so that its own values are to blame."""
        if self._fine_on_ordinary_data is None:
            control = self.with_ordinary_data()
            # A few elements may be right by luck, so they are drawn several times.
            draws = _DRAWS if max(t.size for t in control.tensors) < _FEW_ELEMENTS else 1
            redrawn = (replace(control, id=control.id + "/again" * n) for n in range(draws))
            self._fine_on_ordinary_data = self.all_pass(redrawn)
        return self._fine_on_ordinary_data

    def in_dtype(self, dtype: str, instead_of: Collection[str]) -> Case | None:
        """The same values, with `dtype` for every tensor that has one of the others."""

        def retyped(tensor: Tensor) -> Tensor:
            return replace(tensor, dtype=dtype) if tensor.dtype in instead_of else tensor

        if all(tensor.dtype not in instead_of for tensor in self.case.tensors):
            return None
        case = self.with_inputs(lambda x: x) if self.evidence.inputs else self.case
        control = case.with_call(
            inputs=case.inputs.like(tensor and retyped(tensor) for tensor in case.inputs),
            outputs=case.outputs.like(map(retyped, case.outputs)),
        )
        return control if self.replanned(control) else None

    def replanned(self, case: Case) -> Case | None:
        """`case` with the dense outputs that its inputs call for, or None if it is not valid."""
        try:
            specs = plan(case, self.op).outputs
        except Refused:
            return None
        outputs = specs.like(Tensor(spec.shape, spec.dtype) for spec in specs)
        return case.with_call(outputs=outputs).with_conditions(goldens={})

    def as_vector(self, operands: Mapping[int, Array]) -> Case:
        """For an elementwise operator: a call on these vectors, one for each of its `data`."""
        case, length = self.case, len(next(iter(operands.values())))
        inputs = list(case.inputs)
        for i, own in enumerate(self.evidence.inputs):
            if (tensor := inputs[i]) and (values := operands.get(i, own)) is not None:
                inputs[i] = Tensor(values.shape, tensor.dtype, source=Values(values), fixed=True)
        outputs = case.outputs.like(Tensor((length,), tensor.dtype) for tensor in case.outputs)
        vector = case.with_call(inputs=case.inputs.like(inputs), outputs=outputs)
        return vector.with_conditions(goldens={}, unbiased=False)

    def reshaped(self, shape: Shape, *, same_call: bool = False) -> Iterator[Case]:
        """Controls at another shape, with the case's dtypes and kinds of data.

        With `same_call`, only those that keep its attributes, ranks and constant inputs.
        """
        case, op = self.case, self.op
        for sample in op.arrange(shape):
            own = {name: x for name, x in case.attrs.items() if name not in sample.attrs}
            try:
                control = sample_case(
                    op, case.id, sample, self._signature(), own, case.outputs.omitted
                )
            except Refused:
                continue
            pairs = list(enumerate(zip(case.inputs, control.inputs, strict=False)))
            if not same_call or (control.attrs == case.attrs and _alike(case, control)):
                sources = {i: for_any_shape(a) for i, (a, b) in pairs if a and b and not b.fixed}
                control = control.changed({i: {"source": s} for i, s in sources.items() if s})
                yield control.with_conditions(steered=case.conditions.steered)

    def all_pass(self, controls: Iterable[Case]) -> bool:
        listed = list(controls)
        return bool(listed) and all(map(self.passes, listed))

    def _signature(self) -> Signature:
        given = [*first_dtypes(self.case.inputs), *first_dtypes(self.case.outputs)]
        return next(
            s
            for s in self.op.signatures
            if all(a in (None, b) for a, b in zip(given, s.inputs + s.outputs, strict=True))
        )


def _alike(case: Case, other: Case) -> bool:
    """Whether the same inputs are present, with the same ranks and the same dictated values."""

    def outline(tensors: Sequence[Tensor | None]) -> list[object]:
        return [t and (len(t.shape), t.fixed and t.source) for t in tensors]

    return outline(case.inputs) == outline(other.inputs)
