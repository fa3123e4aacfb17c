"""What every group of probes starts from: signatures worth trying, and valid calls to vary."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from opconform._data.declared_cases import must_differ, sample_case
from opconform._model.case import Case
from opconform._model.copying import copy_with
from opconform._model.probe_ids import PREFIX
from opconform._model.tensor import Source, Tensor, View
from opconform._probes.signatures import covering, labelled
from opconform._probes.space.path import CallPath
from opconform._probes.space.paths import nearest_calls, paths_of
from opref import Operator, Refused
from opref.dimensions import Sizes
from opref.dtypes import Shape
from opref.spec import Attrs, Input, Sample, Signature

# These groups are about the very inputs that steering would take out.
_AS_DRAWN = ("unspecified", "all-float32")
BY_DIMENSIONS = frozenset({"dimension", "model", "view", "structure", "crossed", "long-axis"})
# Rows span more than a vector and a cache line, and no side divides by one.
_USUAL_SHAPES = ((19, 70), (3, 6, 70), (2, 3, 5, 38), (1330,), (2, 3, 2, 5, 18), ())


@dataclass(frozen=True)
class ProbeOperand:
    """A tensor that holds data, as opposed to a list of axes.

    `position` counts through the inputs and then the outputs.
    """

    position: int
    name: str
    tensor: Tensor
    part: Input | None
    written: bool

    @property
    def distinct(self) -> bool:
        """Whether each element needs memory of its own. Offsets cannot all be one number."""
        return self.written or bool(self.part and must_differ(self.part))


@dataclass(frozen=True)
class ProbeDraft:
    """A probe in the making. Until it is finished, the case's id is the last part of its name."""

    op: Operator
    signature: Signature
    case: Case

    def but(self, name: str, **call: Any) -> "ProbeDraft":
        """Under a new name, and with these fields of its call replaced."""
        return ProbeDraft(self.op, self.signature, copy_with(self.case.with_call(**call), id=name))

    def named(self, name: str) -> "ProbeDraft":
        return ProbeDraft(self.op, self.signature, copy_with(self.case, id=name))

    def under(self, **conditions: Any) -> "ProbeDraft":
        return ProbeDraft(self.op, self.signature, self.case.with_conditions(**conditions))

    @property
    def operands(self) -> list[ProbeOperand]:
        """Inputs, then the outputs that have memory of their own."""
        case, shared = self.case, self.case.aliases.values()
        inputs = zip(case.inputs.parts, case.inputs.labels, case.inputs, strict=True)
        found = [
            ProbeOperand(i, _plain(label), tensor, part, i in shared)
            for i, (part, label, tensor) in enumerate(inputs)
            if tensor and not tensor.fixed
        ]
        for i, label in enumerate(case.outputs.labels):
            if i not in case.aliases:
                name = "out" if len(case.outputs) == 1 else f"out.{_plain(label)}"
                found.append(ProbeOperand(len(case.inputs) + i, name, case.outputs[i], None, True))
        return found

    @property
    def data(self) -> list[ProbeOperand]:
        """The inputs of which every element counts."""
        return [each for each in self.operands if each.part and not each.part.scalar]

    def with_inputs(self, name: str, sources: Mapping[int, Source]) -> "ProbeDraft":
        return self.changed(name, {i: {"source": source} for i, source in sources.items()})

    def viewed(self, name: str, view: Callable[[ProbeOperand], View | None]) -> "ProbeDraft":
        return self.changed(name, {each.position: {"view": view(each)} for each in self.operands})

    def changed(self, name: str, changes: Mapping[int, Mapping[str, Any]]) -> "ProbeDraft":
        return ProbeDraft(self.op, self.signature, copy_with(self.case.changed(changes), id=name))


class ProbeBuilder:
    """Makes valid calls of one operator, for the groups of probes to vary.

    Crossing every signature with every probe would cost too much, so a group picks from a few.

    Attributes:
        signatures: All that it makes calls of.
        cover: Few signatures that between them give every tensor each of its dtypes.
        required: Those of them that are not optional. They come first.
        deep: The first two of those, which get the long lists of layouts and sizes.
        main: The first.
        shape: A small, awkward shape that the operator takes.
        fitting: A shape that the operator does not take gives way to the nearest that it does.
    """

    def __init__(
        self, op: Operator, *, fitting: bool = False, only: Signature | None = None
    ) -> None:
        """With `only`, it is as if the operator had no other signature."""
        self.op, self.fitting = op, fitting
        self._calls: dict[Shape, tuple[Shape, list[Sample]]] = {}
        self._own: dict[CallPath, list[Signature]] = {}
        self._labels = {id(signature): label for label, signature in labelled(op)}
        self.signatures = [only] if only else op.signatures
        self.cover = [only] if only else covering(op)
        self.required = [s for s in self.cover if not s.optional] or self.cover
        self.deep, self.main = self.required[:2], self.required[0]
        usual = next(filter(self.takes, _USUAL_SHAPES[:-1]), None)
        self.shape: Shape = usual or (self._around(_USUAL_SHAPES[0])[0] if fitting else ())

    @property
    def paths(self) -> tuple[CallPath, ...]:
        return paths_of(self.op)

    def takes(self, shape: Shape) -> bool:
        """Whether there are calls around this very shape."""
        return bool(self.samples(shape)) and self._around(shape)[0] == shape

    def samples(self, shape: Shape) -> list[Sample]:
        return self._around(shape)[1]

    def _around(self, shape: Shape) -> tuple[Shape, list[Sample]]:
        if shape not in self._calls and self.fitting:
            self._calls[shape] = nearest_calls(self.op, shape) or (shape, [])
        elif shape not in self._calls:
            self._calls[shape] = shape, list(self.op.arrange(shape))
        return self._calls[shape]

    def along(
        self, path: CallPath, sizes: Sizes, signature: Signature, attrs: Attrs | None = None
    ) -> Iterator[ProbeDraft]:
        """The call with these sizes, or nothing if the contract refuses it.

        A form that is for other dtypes than the main ones, as a microscaled product is, gets those.
        """
        if (own := self._own_signatures(path)) and signature not in own:
            signature = own[0]
        if case := path.case(sizes, signature, attrs):
            yield ProbeDraft(self.op, signature, case)

    def _own_signatures(self, path: CallPath) -> list[Signature]:
        """Those that a form takes, if the main one is not among them."""
        if path not in self._own:
            others = () if path.case(path.small, self.main) else (*self.cover, *self.signatures)
            self._own[path] = [each for each in others if path.case(path.small, each)]
        return self._own[path]

    def call(
        self,
        signature: Signature,
        shape: Shape,
        turn: int = 0,
        attrs: Attrs | None = None,
        omit: Collection[str] = (),
    ) -> Iterator[ProbeDraft]:
        """One of the calls around `shape`, or nothing if the contract refuses it."""
        if not (samples := self.samples(shape)):
            return
        turn %= len(samples)
        name = "x".join(map(str, self._around(shape)[0])) or "scalar"
        name += f"-call{turn}" if turn else ""
        drafts = list(self.of_sample(name, samples[turn], signature, attrs, omit))
        # Some dtypes need other shapes, as the scales of a microscaling format do.
        is_unfit = not (drafts or turn) and (
            signature.attrs == self.main.attrs or shape == self.shape
        )
        if is_unfit and any(self.of_sample(name, samples[0], self.main, attrs, omit)):
            others = (self.of_sample(name, each, signature, attrs, omit) for each in samples[1:])
            drafts = list(itertools.islice(itertools.chain.from_iterable(others), 1))
        yield from drafts

    def of_sample(
        self,
        name: str,
        sample: Sample,
        signature: Signature,
        attrs: Attrs | None = None,
        omit: Collection[str] = (),
    ) -> Iterator[ProbeDraft]:
        """The call that `sample` describes, or nothing if the contract refuses it."""
        try:
            case = sample_case(self.op, name, sample, signature, attrs, omit)
        except Refused:
            return
        yield ProbeDraft(self.op, signature, case)

    def calls(self, signature: Signature, shape: Shape, most: int = 64) -> Iterator[ProbeDraft]:
        """All the calls around `shape`, or at `most` so many, evenly spread."""
        count = len(self.samples(shape))
        for turn in range(0, count, math.ceil(count / most) or 1):
            yield from self.call(signature, shape, turn)

    def line(
        self, signature: Signature, length: int, attrs: Attrs | None = None
    ) -> Iterator[ProbeDraft]:
        """The first call whose last axis has this length."""
        shapes = ((length,), (3, length), (*self.shape[:-1], length))
        # A long line of a tensor of high rank is dear, unless its other axes shrink.
        choices = shapes[:2] if self.fitting else shapes
        return self.call(signature, next(filter(self.takes, choices), (length,)), 0, attrs)

    def finish(self, group: str, drafts: Iterable[ProbeDraft]) -> Iterator[Case]:
        seen = set()
        conditions = {"steered": group not in _AS_DRAWN, "briefly": group in BY_DIMENSIONS}
        for draft in drafts:
            label = self._labels[id(draft.signature)]
            name = f"{PREFIX}{self.op.name}/{group}/{label}/{draft.case.id}"
            if name not in seen:  # two lists may arrive at the same call
                seen.add(name)
                yield copy_with(draft.case.with_conditions(**conditions), id=name)


def _plain(label: str) -> str:
    """``grads[1]`` as ``grads.1``, since a shell would expand the brackets in an id."""
    return label.replace("[", ".").removesuffix("]")
