"""A KernelBench problem and its candidate, as an operator and a kernel."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from opconform._model.errors import UsageError, hint
from opconform._problems.kernelbench import modules, weights
from opconform._problems.kernelbench.cost import MOST_ELEMENTS, Cost, cost_of, on_device
from opconform._problems.kernelbench.program import MAKERS, ProblemSource, is_plain, substituting
from opconform._problems.kernelbench.shrinking import shrunk
from opconform._problems.kernelbench.structure import Structure, structures_of
from opconform._problems.problem import Pairing, identifier, size_text
from opconform._problems.request import ProblemRequest
from opconform._problems.sources import blaming, tracing
from opref.derived import PlainReference, reference
from opref.dtypes import FLOATS, Array
from opref.spec import Call

_SEED = 42  # KernelBench's
_DRAWS = 6  # of the inputs, to tell their structure from chance
_LONG_SUM = 2000  # beyond so many terms, the bound of a float32 sum may admit an error of 0.1%
_PARTS = ("Model", *MAKERS)


@dataclass(frozen=True)
class ModelProblem:
    """See `LoadedProblem`.

    Attributes:
        candidate: The file with `ModelNew`, if there is one.
        values: What `program` is run with.
        changes: For each constant that they change, its own value and the new one.
        structures: By position among the tensors.
    """

    request: ProblemRequest
    program: ProblemSource
    candidate: ProblemSource | None
    values: Mapping[str, Any]
    changes: Mapping[str, tuple[Any, Any]]
    cost: Cost
    structures: Mapping[int, Sequence[Structure]] = field(default_factory=dict)
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, request: ProblemRequest) -> Self:
        program, candidate = _programs(request)
        for name in request.constants:
            if name not in (known := [*program.constants, *program.sizes]):
                raise UsageError(
                    f"--set {name}: {program.file} has no such constant{hint(name, known)}"
                )
        with blaming(program.file, "with the values of --set: " if request.constants else ""):
            values, cost = request.constants, cost_of(program, request.constants)
            if request.scale_down:
                values, cost = shrunk(program, values, cost)
            if not cost.fits:
                raise UsageError(_too_large(program, cost, request.scale_down))
            problem = cls(request, program, candidate, values, _changes(program, values), cost)
            names, draws = problem._draws()
        found = {i: each for i, x in enumerate(draws) if x and (each := structures_of(x))}
        problem = replace(problem, structures=found)
        return replace(problem, notes=list(problem._notes(names)))

    def kernel(self, folder: Path) -> tuple[Callable[..., Any], Pairing]:
        model, arguments, inputs = self._built()
        if self.candidate is None:
            own = self._built()[0]
        else:
            with on_device("cpu"):  # KernelBench runs a candidate among its problem's globals
                names = self.program.run(substituting(self.values))
            with blaming(self.candidate.file):
                kind = self.candidate.run(self._in_the_candidate, names)["ModelNew"]
                modules.seed_all(_SEED)
                own = kind(*arguments())
            if not isinstance(own, torch.nn.Module):
                raise UsageError(f"{self.candidate.file}: ModelNew is no torch.nn.Module")
            if self.cost.is_random:
                modules.stop_randomness(own)
        pairing = weights.pair(model, own, perturbing=not self.request.keep_weights)
        return modules.of_tensors(own, modules.input_names(model, len(inputs)), inputs), pairing

    def operator(self, pairing: Pairing) -> PlainReference:
        model, _, inputs = self._built()
        weights.perturb(model, pairing.perturbed)
        options: Any = {"compute": "own"} if self._rounds_each_step else {}
        options |= self.request.precisions
        if floats := [dtype for dtype in self.request.dtypes if dtype in (*FLOATS, "float64")]:
            options["dtypes"] = floats
        with tracing(self.program.file):
            return reference(
                modules.of_tensors(model, modules.input_names(model, len(inputs)), inputs),
                example=[x for x in inputs if isinstance(x, torch.Tensor)],
                name=identifier(self.request.problem.stem),
                prepare=self._prepare if self.structures else None,
                **options,
            )

    def objection(self, inputs: Sequence[Array]) -> str | None:
        for i, structures in self.structures.items():
            for structure in structures:
                if not structure.holds(inputs[i]):
                    return (
                        f"the probe's data or view cannot be {structure.name}, as the problem's is"
                    )
        return None

    @property
    def _rounds_each_step(self) -> bool:
        """In 16 bits the problem's own Model does, so a candidate may."""
        has_16_bits = not {"float16", "bfloat16"}.isdisjoint(self.request.dtypes)
        return has_16_bits and "compute" not in self.request.precisions

    @np.errstate(all="ignore")
    def _prepare(self, call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
        for i, structures in self.structures.items():
            for structure in structures if np.shape(inputs[i]) == self.cost.inputs[i] else ():
                inputs[i] = structure.impose(np.asarray(inputs[i], np.float64))
        return inputs

    def _built(self, seed: int = _SEED) -> tuple[Any, Callable[[], Sequence[Any]], list[Any]]:
        """The reference, what gives its arguments, and inputs, each seeded as in KernelBench."""

        def arguments() -> Sequence[Any]:
            with torch.random.fork_rng(devices=[]), on_device("cpu"):
                modules.seed_all(_SEED)
                return list(names["get_init_inputs"]())

        with blaming(self.program.file), on_device("cpu"):
            modules.seed_all(_SEED)
            names = self.program.run(substituting(self.values))
            modules.seed_all(_SEED)
            model = names["Model"](*arguments())
            modules.seed_all(seed)
            inputs = list(names["get_inputs"]())
        if self.cost.is_random:
            modules.stop_randomness(model)
        return model, arguments, inputs

    def _draws(self) -> tuple[list[str], list[list[Array]]]:
        """Each tensor's name and several draws, or none if `reference` finds its valid values."""
        built = [self._built(_SEED + turn) for turn in range(_DRAWS)]
        model, _, inputs = built[0]
        names, draws = [], []
        for i, name in enumerate(modules.input_names(model, len(inputs))):
            every = [each[2][i] for each in built]
            if isinstance(inputs[i], torch.Tensor):
                if any(x.shape != inputs[i].shape for x in every):
                    raise UsageError(f"{self.program.file}: get_inputs varies the shape of {name}")
                is_free = inputs[i].is_floating_point() or all(map(inputs[i].equal, every))
                names.append(name)
                draws.append([x.detach().double().numpy() for x in every] if is_free else [])
            elif not is_plain(inputs[i]):
                kind = type(inputs[i]).__name__
                raise UsageError(
                    f"{self.program.file}: get_inputs gives a {kind} for {name}, where a tensor, "
                    "a number or a tuple of numbers can be judged"
                )
        if not names:
            raise UsageError(f"{self.program.file}: get_inputs gives no tensor")
        return names, draws

    def _in_the_candidate(self, name: str, value: Any) -> Any:
        """A constant of the same name and another value is the candidate's own affair."""
        if name in self.changes and is_plain(value) and value == self.changes[name][0]:
            return self.changes[name][1]
        return value

    def _notes(self, names: Sequence[str]) -> Iterator[str]:
        if self.candidate is None:
            yield "there is no ModelNew, so the problem's own Model is the kernel"
        if self.changes:
            listed = ", ".join(
                f"{'the number' if name.isdecimal() else name} {old} -> {new}"
                for name, (old, new) in self.changes.items()
            )
            yield f"{'scaled down' if self.request.scale_down else 'set'}: {listed}"
        if self.cost.is_random:
            yield "dropout and other random layers are in eval mode, and batch norms are not"
        if self._rounds_each_step:
            yield "each step may round to 16 bits, as in Model; --compute float32 forbids that"
        for i, structures in self.structures.items():
            yield f"{names[i]} is kept {' and '.join(x.name for x in structures)}, as in get_inputs"
        if (terms := max(self.cost.folds + self.cost.products, default=0)) > _LONG_SUM:
            advice = "--set" if self.request.scale_down else "--scale-down"
            yield f"a sum of {terms:,} terms has a wide bound; {advice} can shorten it"


def _programs(request: ProblemRequest) -> tuple[ProblemSource, ProblemSource | None]:
    program = ProblemSource.read(request.problem)
    if lacking := [name for name in _PARTS if not program.defines(name)]:
        order = "; the problem comes before its candidate" if program.defines("ModelNew") else ""
        raise UsageError(
            f"{program.file}: it defines no {' or '.join(lacking)}, which a KernelBench problem "
            f"has{order}"
        )
    candidate = program if program.defines("ModelNew") else None
    if candidate:
        program = program.only_for(_PARTS)
    if request.candidate:
        candidate = ProblemSource.read(request.candidate)
        if not candidate.defines("ModelNew"):
            raise UsageError(f"{candidate.file}: it defines no ModelNew, which a candidate has")
    return program, candidate


def _changes(program: ProblemSource, values: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Those of the constants that follow from others too."""
    with on_device("meta"):
        old, new = (
            (program.run(substituting(each)) for each in ({}, values)) if values else ({}, {})
        )
    pairs = {name: (old.get(name), new.get(name)) for name in program.constants}
    pairs |= {key: (int(key), value) for key, value in values.items() if key.isdecimal()}
    return {name: pair for name, pair in pairs.items() if is_plain(pair) and pair[0] != pair[1]}


def _too_large(program: ProblemSource, cost: Cost, scaled: bool) -> str:
    shapes = ", ".join("x".join(map(str, shape)) or "a scalar" for shape in cost.inputs)
    facts = [f"its inputs ({shapes}) take {size_text(cost.input_bytes)}"] if shapes else []
    if cost.largest > MOST_ELEMENTS:
        facts.append(f"a tensor has {cost.largest:,} elements, where {MOST_ELEMENTS:,} fit")
    else:
        facts.append(f"each probe would take {cost.work:,} multiplications in float64")
    if scaled:
        return (
            f"{program.file}: no valid sizes were found that are small enough: at best "
            f"{', and '.join(facts)}. Choose them with --set NAME=VALUE"
        )
    return (
        f"{program.file} is too large to judge: {', and '.join(facts)}. Add --scale-down to "
        "shrink its sizes, or choose them with --set NAME=VALUE"
    )
