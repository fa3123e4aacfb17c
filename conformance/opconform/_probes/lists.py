"""Probes of the length of a list of tensors, which kernels unroll and split among launches."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf, nan
from typing import Any

from opconform._probes.builder import ProbeBuilder, ProbeDraft
from opconform._probes.pool_sources import Cycle, ValuePool
from opconform._probes.space.path import CallPath
from opref import Operator
from opref.dimensions import Sizes
from opref.dtypes import is_float
from opref.spec import Attrs, Inputs, Sample, Signature, Slots

_LENGTHS = (1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 257, 1025)
_WITH_EMPTY_MEMBERS = 131
_MOST_TENSORS = 1100
# Seven, so that two members differ if they lie a launch's length apart, whether 32, 48 or 110.
_UNLIKE_SIZES = (67, 1, 0, 259, 16, 5, 33)
_LARGE = 65539  # a member that a kernel cuts into several chunks
_UNLIKE_LENGTHS = (9, 263)


def each_length(builder: ProbeBuilder) -> Iterator[ProbeDraft]:
    """The members of a small call are repeated. In some long lists, they include empty ones."""
    names = dict.fromkeys(part.length for part in builder.op.inputs if part.many)
    for path, name in itertools.product(builder.paths[:1] if names else (), names):
        for length in _LENGTHS:
            yield from _lengthened(builder, path, path.small, name, length)
        for sizes in filter(None, (path.sizes({each: 0}) for each in path.dimensions)):
            yield from _lengthened(builder, path, sizes, name, _WITH_EMPTY_MEMBERS)
        if any(part.many for part in builder.op.outputs):
            yield from _unlike_members(builder, path, name)


def _lengthened(
    builder: ProbeBuilder, path: CallPath, sizes: Sizes, name: str, length: int
) -> Iterator[ProbeDraft]:
    if usual := path.sample(sizes):
        lists = {i: _repeated(x, length) for i, x in _lists(builder.op, usual, name).items()}
        yield from _with_lists(builder, path.label(sizes), usual, lists, builder.main)


def _unlike_members(builder: ProbeBuilder, path: CallPath, name: str) -> Iterator[ProbeDraft]:
    """For an operator with a result for each member, whose kernel shares work among them all."""
    sizes = (path.sizes(dict.fromkeys(path.dimensions[-1:], n)) for n in (*_UNLIKE_SIZES, _LARGE))
    samples = [sample for each in sizes if each and (sample := path.sample(each))]
    if len(samples) <= len(_UNLIKE_SIZES):
        return
    *small, large = (_lists(builder.op, sample, name) for sample in samples)
    for length in _UNLIKE_LENGTHS:
        turns = [*_repeated(small, length - 2), large, small[0]]
        lists = {i: [turn[i][-1] for turn in turns] for i in large}
        for signature in builder.cover if length == _UNLIKE_LENGTHS[0] else builder.deep[-1:]:
            for draft in _with_lists(builder, "unlike", samples[0], lists, signature):
                yield draft
                if signature is builder.deep[-1]:
                    yield from _lone_specials(draft)


def _lone_specials(draft: ProbeDraft) -> Iterator[ProbeDraft]:
    """One element of all is not finite. It must reach its own results, and no other member's."""
    members = [x for x in draft.data if x.part is draft.op.inputs[0]]
    for x, value in zip((*members[:1], *members[-2:]), (inf, nan, -inf), strict=False):
        if is_float(x.tensor.dtype) and x.tensor.size > 1:
            last = Cycle(ValuePool(numbers=(0.5, value)), hold=x.tensor.size - 1)
            yield draft.with_inputs(f"{draft.case.id},{x.name}-ends-in-{value}", {x.position: last})


def _lists(op: Operator, sample: Sample, name: str) -> dict[int, list[Any]]:
    """By their inputs' positions, the members' shapes in the lists whose length has this name."""
    shapes: Inputs[Any] = Slots.of(op.inputs, sample.shapes)
    each = enumerate(zip(op.inputs, shapes.nested, strict=True))
    return {i: members for i, (part, members) in each if part.many and part.length == name}


def _with_lists(
    builder: ProbeBuilder,
    label: str,
    usual: Sample,
    lists: Mapping[int, list[Any]],
    signature: Signature,
) -> Iterator[ProbeDraft]:
    """The usual call with these lists, if the contract takes a guess at the rest."""
    op, first = builder.op, min(lists)
    shapes: Inputs[Any] = Slots.of(op.inputs, usual.shapes)
    old, length = shapes.lengths[first], len(lists[first])
    if length * len(lists) > _MOST_TENSORS:
        return
    slots = [lists.get(i, x) for i, x in enumerate(shapes.nested)]
    # A vector as long as the lists may hold a number for each member.
    with_vectors = [(length,) if shape == (old,) else shape for shape in slots]
    label = f"{label},{op.inputs[first].name}-of-{length}"
    for each, attrs in itertools.product((slots, with_vectors), _fitting(usual.attrs, old, length)):
        sample = replace(usual, shapes=tuple(each), attrs=attrs)
        for draft in builder.of_sample(label, sample, signature):
            yield draft
            return


def _fitting(attrs: Attrs, old: int, new: int) -> Iterator[Attrs]:
    """Guesses for the contract to choose from. An attribute may count the members, or list them."""
    yield attrs
    listed = {n: _repeated(x, new) for n, x in attrs.items() if _has_length(x, old)}
    yield {**attrs, **listed}
    for name in (name for name, x in attrs.items() if type(x) is int and x == old):
        yield {**attrs, **listed, name: new}


def _has_length(value: object, length: int) -> bool:
    return isinstance(value, list | tuple) and len(value) == length


def _repeated(members: Sequence[Any], length: int) -> list[Any]:
    return list(itertools.islice(itertools.cycle(members), length))
