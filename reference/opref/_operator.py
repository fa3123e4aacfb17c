"""An operator's contract: what it accepts, and what it must return."""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, Self

import numpy as np

from opref._streamed import CannotStream, Streamed, is_large
from opref._validation import check_input, choose_signature, output_specs, resolve_attrs
from opref.bounds import Estimate
from opref.dimensions import Form, Sliding
from opref.dimensions._rule import ShapeRule
from opref.dtypes import DTYPES, Array, Shape, cast_to, dtype_name, round_to, widen
from opref.spec import (
    Attr,
    Attrs,
    Boundary,
    Call,
    Example,
    Gradient,
    Input,
    Inputs,
    Output,
    Outputs,
    Refusal,
    Refused,
    Sample,
    Signature,
    Slots,
    Spec,
    Special,
    Variant,
    WrongShape,
)


class Trait(Enum):
    """Something that an operator computes, and that a kernel can get wrong in a typical way.

    Traits only help to name the cause of a failure. They do not change what passes.

    Attributes:
        EXPONENTIAL: It applies exp, or a function that kernels build from it, such as tanh,
            sigmoid or erf. That can overflow long before the result does.
        ROUNDED_QUOTIENT: It floors or truncates a quotient, or takes the remainder of one.
    """

    EXPONENTIAL = auto()
    ROUNDED_QUOTIENT = auto()


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Operator:
    """One declaration. Calling it gives the golden result, rounded once.

    `function` and `shapes` take one positional argument per declared input (a list for a list,
    None for an absent one) and the attributes as keywords. They return one item per declared
    output, as a tuple if there are several.

    Attributes:
        doc: A one-line summary, then prose.
        function: Gets float inputs as float64, and the `Call` too if it has a keyword `call`.
            Returns arrays, which must be rounded correctly, or `Estimate` objects.
        shapes: Gets `Spec` objects and returns a list with each output's shape, or raises
            `Refused`.
        arrange: The valid calls worth testing around one shape of the main input: every axis,
            say. There are none if the operator cannot take that shape.
        forms: The ways to call it, with named dimensions, for the probes and the fuzzer to give
            sizes to. Without any, they vary the axes of the shape that `arrange` gets.
        family: The group that the operator is listed and probed with.
        elementwise: Each output element depends on the same position of each input alone.
        random: The function draws from its attribute `seed`.
        roundings: If set, an array returned by `function` may err by so many times u, relatively.
        sums_apart: Its bound takes the error of every sum from `total` or `average`, and so stays
            narrow for a kernel that computes in 16 bits and adds in float32.
        formula: The meaning, in plain-text mathematics.
        bound: The error bound and where it comes from, in words.
        constraints: What `shapes` refuses, in words.
        boundaries: For each input, the points where the formula switches branch.
        prepare: Makes random inputs valid, as indices must be. Gets the call, the flat inputs
            and a random generator, and returns the flat inputs.
        reduces: For each input that an output accumulates over, the axes along which it does.
        ignored: Attributes that case files carry and that mean nothing.
        spare_outputs: Likewise, outputs that rows may list after the last one.
        traits: All of its traits. By default they are found by tracing the functions that
            `function` applies, so state them only where that misleads.
        unprobed: For a group of probes that comes out empty, why it does.
        sliding: For an operator on images, how the probes make its calls from a layer's sizes.
        derived: It is a plain reference, whose bounds come from running it.
        arrays: The kind of arrays that its author works with, "numpy" or "torch".
        joint: Some outputs are judged given others, which it finds in `Call.observed`.
        looped: The dimensions that it loops over in Python, which makes it slow in their product.
        sentinels: For an input of indices, the other values that it looks for, as padding or so.
        cann_name: CANN's name for it, if that is another contract's here. A row of that name
            is read as this one if it has more inputs than the other takes.
        streams: It applies only elementwise steps, reductions and matrix products to its inputs,
            so a large one is widened a block at a time. The results are the same without it.
        quantises: It rounds to integers or to a few bits, so that ties are worth probing.
    """

    name: str
    doc: str
    function: Callable[..., Any]
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    signatures: tuple[Signature, ...]
    shapes: Callable[..., list[Any]]
    arrange: Callable[[Shape], Iterable[Sample]]
    family: str
    attrs: tuple[Attr, ...] = ()
    elementwise: bool = False
    random: bool = False
    roundings: float | None = None
    sums_apart: bool = False
    formula: str = ""
    bound: str = ""
    constraints: tuple[str, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    boundaries: Mapping[str, Sequence[Boundary]] = field(default_factory=dict)
    specials: tuple[Special, ...] = ()
    variants: tuple[Variant, ...] = ()
    gradient: Gradient | None = None
    example: Example | None = None
    # In quotes, since naming numpy.random imports it, which is slow.
    prepare: Callable[[Call, list[Any], "np.random.Generator"], list[Any]] | None = None
    reduces: Callable[[Call], Mapping[str, tuple[int, ...]]] | None = None
    ignored: tuple[str, ...] = ()
    spare_outputs: tuple[str, ...] = ()
    traits: tuple[Trait, ...] | None = None
    unprobed: Mapping[str, str] = field(default_factory=dict)
    forms: tuple[Form, ...] = ()
    sliding: Sliding | None = None
    derived: bool = False
    arrays: str = "numpy"
    joint: bool = False
    looped: frozenset[str] = frozenset()
    sentinels: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    cann_name: str = ""
    quantises: bool = False
    streams: bool = False

    def __repr__(self) -> str:
        return f"<operator {self.name}>"

    def __copy__(self) -> Self:
        return self  # it never changes, and it equals only itself

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def summary(self) -> str:
        return self.doc.partition("\n")[0]

    @property
    def accumulates(self) -> bool:
        """Whether an output element is made from many elements of an input."""
        if isinstance(self.shapes, ShapeRule) and self.reduces == self.shapes.reduces:
            return bool(self.shapes.folded)
        return self.reduces is not None or self.family == "matmul"

    @property
    def pattern(self) -> Form | None:
        """The form that every call must fit, if it was declared with a pattern as `shapes`."""
        return self.shapes.form if isinstance(self.shapes, ShapeRule) else None

    @cached_property
    def data_dependent(self) -> bool:
        """Whether the shape of some output follows from the inputs' values."""
        return any(part.data_dependent for part in self.outputs)

    def plan(
        self,
        inputs: Sequence[Any],
        attrs: Attrs,
        output_dtypes: Sequence[str | None] | None = None,
        omit: Collection[str] = (),
    ) -> Call:
        """Validate inputs and attributes, and infer the outputs, or raise `Refused`.

        Args:
            inputs: A `Spec` or None for each tensor, in any form that `Slots.of` takes.
            output_dtypes: One per declared output. They choose where the inputs leave a choice.
            omit: The names of the optional outputs that the caller does without.
        """
        specs: Inputs[Spec | None] = Slots.of(self.inputs, inputs)
        for part, label, spec in zip(specs.parts, specs.labels, specs, strict=True):
            check_input(part, label, spec)
        resolved = resolve_attrs(self.name, self.attrs, self.refusals, attrs)
        signature = choose_signature(
            self.name, self.signatures, specs, resolved, attrs, output_dtypes
        )
        resolved |= signature.attrs
        shapes = self.shapes(*specs.nested, **resolved)
        return Call(specs, output_specs(self.name, self.outputs, shapes, signature, omit), resolved)

    def evaluate(
        self, call: Call, inputs: Sequence[Array | None], variant: str | None = None
    ) -> list[Estimate]:
        """Each of `call.outputs` before rounding, with its error bound."""
        function = self._functions[variant]
        outputs: Outputs[Spec] = Slots.of(self.outputs, call.outputs)
        if not (any(spec.size for spec in outputs) or self.data_dependent):
            # Its other dimensions may be huge.
            return [Estimate(widen(np.empty(s.shape, DTYPES[s.dtype].numpy))) for s in outputs]
        keywords = {**call.attrs, "call": call} if variant in self._take_call else call.attrs
        grouped: Inputs[Any] = Slots.of(self.inputs, call.inputs)

        def estimates(widened: Callable[[Array], Any]) -> list[Estimate]:
            wide = grouped.like(x if x is None else widened(x) for x in inputs)
            results = function(*wide.nested, **keywords)
            returned = results if len(self.outputs) > 1 else [results]
            wanted = [x if n else None for x, n in zip(returned, outputs.lengths, strict=True)]
            present: Outputs[Any] = Slots(self.outputs, wanted)
            each = zip(present, outputs, outputs.parts, strict=True)
            return [self._estimate(x, spec, part) for x, spec, part in each]

        with np.errstate(all="ignore"):
            if self.streams and any(x is not None and is_large(x) for x in inputs):
                with contextlib.suppress(CannotStream):  # as a variant or a profile may not
                    return estimates(lambda x: Streamed.of(x) if is_large(x) else widen(x))
            return estimates(widen)

    def __call__(self, /, *args: Any, variant: str | None = None, **keywords: Any) -> Any:
        nested, attrs = self._bind(args, keywords)
        given: Inputs[Any] = Slots(self.inputs, nested)
        arrays = given.like(None if x is None else np.asarray(x) for x in given)
        if variant not in self._functions:
            raise Refused(f"{self.name} has no variant {variant!r}")
        specs = (None if x is None else Spec(x.shape, dtype_name(x.dtype), x) for x in arrays)
        call = self.plan(arrays.like(specs), attrs)
        pairs = zip(self.evaluate(call, arrays, variant), call.outputs, strict=True)
        # A copy, since the result may be a view of an input.
        golden = (np.array(round_to(each.value, spec.dtype), order="C") for each, spec in pairs)
        results = call.outputs.like(golden).nested
        return tuple(results) if len(results) > 1 else results[0]

    @cached_property
    def __signature__(self) -> inspect.Signature:
        # Unvalidated, because a required attribute may follow an optional input.
        kind, required = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        defaults = {part.name: None if part.optional else required for part in self.inputs}
        defaults |= {a.name: required if a.required else a.default for a in self.attrs}
        parameters = [inspect.Parameter(name, kind, default=d) for name, d in defaults.items()]
        return inspect.Signature(parameters, __validate_parameters__=False)

    def _bind(self, args: Sequence[Any], keywords: Attrs) -> tuple[list[Any], dict[str, Any]]:
        own = {x: a.name for a in self.attrs if a.name not in keywords for x in a.aliases}
        keywords = {own.get(name, name): value for name, value in keywords.items()}
        given = dict(self.__signature__.bind_partial(*args, **keywords).arguments)
        slots = [given.pop(part.name, [] if part.many else None) for part in self.inputs]
        if all(part.scalar for part in self.inputs) and float in map(type, slots):
            slots = [float(x) if type(x) is int else x for x in slots]  # as in range(0, 1, 0.25)
        for i, part in enumerate(self.inputs):
            if part.scalar and type(slots[i]) in (int, float):
                slots[i] = cast_to([slots[i]], self._dtype_beside(slots, i))
            elif part.const and not (part.scalar or isinstance(slots[i], np.ndarray | None)):
                slots[i] = self._constant(slots[i], i)
        return slots, given

    def _constant(self, numbers: Any, index: int) -> Array:
        """Python's integers for the input at `index`: as int64 if it takes that."""
        taken = [signature.inputs[index] for signature in self.signatures]
        wide = np.asarray(numbers, np.int64)
        return wide if "int64" in taken else cast_to(wide, taken[0])

    def _dtype_beside(self, slots: Sequence[Any], index: int) -> str:
        """The dtype for a Python number at `index`, going by the first input."""
        first = dtype_name(np.asarray(slots[0][0] if self.inputs[0].many else slots[0]).dtype)
        fitting = (s for s in self.signatures if s.inputs[0] == first)
        return next(fitting, self.signatures[0]).inputs[index]

    @cached_property
    def _functions(self) -> Mapping[str | None, Callable[..., Any]]:
        return {None: self.function} | {v.name: v.function for v in self.variants}

    @cached_property
    def _take_call(self) -> frozenset[str | None]:
        return frozenset(
            name for name, f in self._functions.items() if "call" in inspect.signature(f).parameters
        )

    def _estimate(self, result: Any, spec: Spec, part: Output) -> Estimate:
        if isinstance(result, Estimate):
            value = self._shaped(result.value, spec, part)
            return result if value is result.value else dataclasses.replace(result, value=value)
        value = self._shaped(result, spec, part)
        if self.roundings is None or value.dtype != np.float64:
            return Estimate(value)
        return Estimate(value, self.roundings * np.abs(value), underflow=self.roundings)

    def _shaped(self, value: Any, spec: Spec, part: Output) -> Array:
        array = np.asarray(value)
        if array.shape == spec.shape:
            return array
        if part.data_dependent:
            if array.ndim == len(spec.shape) and np.less_equal(array.shape, spec.shape).all():
                return array
            raise WrongShape(f"{part.name} is {array.shape}, past its largest shape {spec.shape}")
        try:
            return np.broadcast_to(array, spec.shape)
        except ValueError:
            rule = f"the pattern `{self.pattern.shapes}`" if self.pattern else "the shape rule"
            returned = f"the function returned {array.shape} for {part.name}"
            raise WrongShape(f"{returned}, where {rule} says {spec.shape}") from None
