"""A FlashInfer-Bench definition and its solution, as an operator and a kernel."""

import ast
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from opconform._backends.convention import parameters_of
from opconform._model.errors import UsageError, hint
from opconform._problems.flashinfer.contents import causal_pair, contents_of, numbers_of, sees_keys
from opconform._problems.flashinfer.definition import Definition
from opconform._problems.flashinfer.pattern import form_of
from opconform._problems.flashinfer.scaling import fixed_elements, scaled_axes, with_sizes
from opconform._problems.flashinfer.solution import Solution
from opconform._problems.problem import Pairing, identifier, size_text
from opconform._problems.request import ProblemRequest
from opconform._problems.sources import blaming, execute, tracing
from opref.derived import PlainReference, reference
from opref.dtypes import DTYPES, FLOATS, Array
from opref.spec import Call, Contents

_MOST_FIXED = 1 << 20  # elements of a tensor whose other axes are all 1
_RANDOM = re.compile(r"multinomial|bernoulli_?|rand(n|int|perm)?(_like)?|(uniform|exponential)_")
_RESERVED = ("out", "call", "variant")


@dataclass(frozen=True)
class DefinedProblem:
    """See `LoadedProblem`. `definition` has the new values of the axes that are `changed`."""

    request: ProblemRequest
    definition: Definition
    solution: Solution | None
    changed: Mapping[str, tuple[int | None, int]]

    @classmethod
    def of(cls, request: ProblemRequest) -> Self:
        definition = Definition.read(request.problem)
        solution = Solution.read(request.candidate) if request.candidate else None
        _refuse_sampling(definition)
        sizes = _stated_axes(definition, request.constants)
        if request.scale_down:
            sizes |= scaled_axes(definition, sizes)
        changed = {x: (definition.axes[x], n) for x, n in sizes.items() if n != definition.axes[x]}
        numbers = {old: new for old, new in changed.values() if old}
        source = with_sizes(definition.reference, definition.reference_file, numbers)
        definition = replace(definition, axes={**definition.axes, **sizes}, reference=source)
        _refuse_large(definition, request.scale_down)
        return cls(request, definition, solution and solution.resized(numbers), changed)

    @property
    def notes(self) -> list[str]:
        return list(self._notes())

    def kernel(self, folder: Path) -> tuple[Callable[..., Any], Pairing]:
        if self.solution is None:
            return self._adapted(self._reference()), Pairing()
        function = self.solution.load(folder)
        counts = len(self.definition.inputs), len(self.definition.outputs)
        return self._adapted(function, self.solution.takes_outputs(function, *counts)), Pairing()

    def operator(self, pairing: Pairing) -> PlainReference:
        definition, function = self.definition, self._adapted(self._reference())
        dtypes = {name: definition.inputs[name].dtype for name in self._shapes}
        usual = next((dtype for dtype in dtypes.values() if dtype in FLOATS[1:]), "float32")
        inputs = [
            (dtype, self._contents[name])
            if name in self._contents
            else None
            if dtype == usual
            else dtype
            for name, dtype in dtypes.items()
        ]
        options: Any = {**self.request.precisions}
        form = form_of(definition, self._shapes, self._contents)
        try:
            with tracing(definition.reference_file):
                return reference(
                    function,
                    arrays="torch",
                    name=identifier(definition.name),
                    shapes=form.shapes,
                    where=form.where,
                    largest=form.largest,
                    inputs=inputs,
                    outputs=[each.dtype for each in definition.outputs.values()],
                    dtypes=[usual],
                    prepare=self._prepare if self._causal else None,
                    **options,
                )
        except UsageError as error:
            if not self.changed or "fails on the shapes" not in str(error):
                raise
            raise UsageError(
                f"{definition.file}: its reference cannot be given other sizes, as it seems to "
                f"build them in. Choose them with --set AXIS=SIZE. {error}"
            ) from None

    def objection(self, inputs: Sequence[Array]) -> str | None:
        if self._causal and not sees_keys(*(inputs[i] for i in self._causal)):
            return "a causal sequence would have more queries than keys"
        return None

    def _prepare(self, call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
        assert self._causal
        queries, keys = (np.asarray(inputs[i], np.int64) for i in self._causal)
        if not sees_keys(queries, keys):
            inputs[self._causal[0]] = keys * queries[-1] // keys[-1]
        return inputs

    @cached_property
    def _contents(self) -> dict[str, Contents]:
        return contents_of(self.definition)

    @cached_property
    def _causal(self) -> tuple[int, ...]:
        pair = causal_pair(self.definition, self._contents)
        return tuple(map(list(self._shapes).index, pair or ()))

    @cached_property
    def _left_out(self) -> list[str]:
        """The optional inputs that the reference does without by default, as a buffer to fill."""
        run = self.definition.run
        assert run
        pairs = zip(run.args.args[::-1], run.args.defaults[::-1], strict=False)
        absent = [part.arg for part, default in pairs if ast.unparse(default) == "None"]
        return [name for name, x in self.definition.inputs.items() if x.optional and name in absent]

    @cached_property
    def _shapes(self) -> dict[str, tuple[str, ...]]:
        return {x: shape for x, shape in self.definition.shapes.items() if x not in self._left_out}

    def _reference(self) -> Callable[..., Any]:
        names: dict[str, Any] = {"__name__": "opconform_definition"}
        with blaming(self.definition.reference_file):
            execute(self.definition.tree, self.definition.reference_file, names)
        run: Callable[..., Any] = names["run"]
        return run

    def _adapted(self, function: Callable[..., Any], fills: bool = False) -> Callable[..., Any]:
        """It takes the tensors, the numbers as attributes, and `out` if it fills the outputs."""
        outputs = self.definition.outputs
        own = {name: f"{name}_" if name in _RESERVED else name for name in self.definition.inputs}
        numbers = {own[name]: value for name, value in numbers_of(self.definition)}
        tensors = [own[name] for name in self._shapes]

        order = _input_order(function, list(own))

        def adapted(*values: Any, out: Any = (), **attrs: Any) -> Any:
            given = numbers | attrs | dict(zip(tensors, values, strict=True))
            places = out if isinstance(out, tuple) else (out,)
            returned = function(*(given.get(own[name]) for name in order), *places)
            if fills:
                return None
            if isinstance(returned, dict) and returned.keys() == outputs.keys():
                returned = [returned[name] for name in outputs]
            results = list(returned) if isinstance(returned, list | tuple) else [returned]
            for i, (x, each) in enumerate(zip(results, outputs.values(), strict=False)):
                if isinstance(x, int | float):
                    dtype = getattr(torch, each.dtype)
                    results[i] = torch.tensor(x, dtype=dtype, device=values[0].device)
            return results[0] if len(results) == 1 else tuple(results)

        kinds = inspect.Parameter
        keywords = numbers | ({"out": None} if fills else {})
        signature = inspect.Signature(
            [kinds(name, kinds.POSITIONAL_OR_KEYWORD) for name in tensors]
            + [kinds(name, kinds.KEYWORD_ONLY, default=x) for name, x in keywords.items()]
        )
        vars(adapted).update(__signature__=signature, __wrapped__=function)
        return adapted

    def _notes(self) -> Iterator[str]:
        if self.solution is None:
            yield "there is no solution, so the definition's own reference is the kernel"
        elif self.solution.definition not in (None, "", self.definition.name):
            yield f"the solution is for {self.solution.definition}, not {self.definition.name}"
        if self.changed:
            pairs = self.changed.items()
            listed = ", ".join(f"{name} {old or 'any'} -> {new}" for name, (old, new) in pairs)
            yield (
                f"{'scaled down' if self.request.scale_down else 'set'}: {listed}; likewise where "
                "the reference or the solution compares with such a number, or assigns it"
            )
        if self._contents:
            held = (f"{x}: {type(c).__name__}({c.limit})" for x, c in self._contents.items())
            yield f"the integers hold {', '.join(held)}"
        if numbers := [f"{name}={value:g}" for name, value in numbers_of(self.definition)]:
            yield f"the numbers are usually {', '.join(numbers)}"
        if self._causal:
            yield "no sequence gets more queries than it has keys, or pages of them"
        if self._left_out:
            yield f"not tested, and passed as None: {', '.join(self._left_out)}"


def _input_order(function: Callable[..., Any], inputs: list[str]) -> list[str]:
    """A function that has the definition's names may have them in another order."""
    first = list(parameters_of(function))[: len(inputs)]
    return first if sorted(first) == sorted(inputs) else inputs


def _stated_axes(definition: Definition, constants: Mapping[str, Any]) -> dict[str, int]:
    for name, value in constants.items():
        if name not in definition.axes:
            known = hint(name, definition.axes)
            raise UsageError(f"--set {name}: {definition.file} has no such axis{known}")
        if type(value) is not int or value < 1:
            raise UsageError(f"--set {name}: an axis is a whole number above 0, not {value!r:.40}")
    return dict(constants)


def _refuse_sampling(definition: Definition) -> None:
    for node in ast.walk(definition.tree):
        match node:
            case ast.Call(ast.Attribute(attr=name)) if _RANDOM.fullmatch(name):
                raise UsageError(
                    f"{definition.reference_file}:{node.lineno}:{node.col_offset + 1}: {name} "
                    "draws random numbers, so the definition has no one right result to judge by"
                )


def _refuse_large(definition: Definition, scaled: bool) -> None:
    counts = fixed_elements(definition, definition.axes)
    name = max(counts, key=counts.__getitem__)
    if counts[name] <= _MOST_FIXED:
        return
    tensor = {**definition.outputs, **definition.inputs}[name]
    shape = "x".join(str(definition.axes[axis] or axis) for axis in tensor.shape or ())
    size = size_text(DTYPES[tensor.dtype].size_of(counts[name]))
    advice = (
        "Choose smaller axes" if scaled else "Add --scale-down to shrink its axes, or choose them"
    )
    raise UsageError(
        f"{definition.file} is too large to judge: {name} ({shape}) has at least {counts[name]:,} "
        f"elements and takes {size}, where {_MOST_FIXED:,} fit. {advice} with --set AXIS=SIZE"
    )
