"""What a trace shows of a plain reference: its reduced dimensions, its loops and its branches."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from opref._propagation.running import TracedRun
from opref.derived._sketch import Sketch
from opref.dimensions import Form, Role, Sizes, is_leading
from opref.dimensions._declared import check_largest
from opref.dimensions._pattern import read_pattern, tensors_in
from opref.dtypes import Array
from opref.spec import MAX_RANK, Boundary, Call, Indices

# A dimension that Python loops over is probed up to about so many operations, within these sizes.
_MOST_STEPS = 4000
_LOOP_SIZES = (33, 300)


def observed_form(sketch: Sketch, sizes: Sizes, run: TracedRun) -> tuple[Form, frozenset[str]]:
    """The form with roles and largest sizes added, and the dimensions that Python loops over."""
    form = sketch.form
    roles, largest = _outer_roles(form), {}
    for name in form.dimensions:
        grown, other = _grown(sketch, sizes, name)
        if other is None:
            continue
        is_folded = not is_leading(name) and _is_longer(other.trace.folds, run.trace.folds)
        if is_folded and _grew_alone(form, sizes, grown, name):
            roles[name] = "reduced"
        if (steps := (other.trace.steps - run.trace.steps) / (grown[name] - sizes[name])) > 0:
            largest[name] = int(np.clip(_MOST_STEPS / steps, *_LOOP_SIZES))
    if "lead1" in largest:  # at another rank, any of them may be the one that is looped over
        largest |= {f"lead{i + 1}": largest["lead1"] for i in range(MAX_RANK)}
    form = replace(form, roles={**roles, **form.roles})
    with contextlib.suppress(ValueError):  # the conditions need more
        capped = replace(form, largest={**largest, **form.largest})
        check_largest(capped, sketch.attrs)
        return capped, frozenset(largest)
    return form, frozenset()


def _grown(sketch: Sketch, sizes: Sizes, name: str) -> tuple[Sizes, TracedRun | None]:
    form = sketch.trial_form
    given = {other: sizes[other] for other in form.given}
    for size in (2 * sizes[name], sizes[name] + 1):
        grown = form.solve(given, at_least={name: size}, near=sizes)
        if grown and (run := sketch.tried(sketch.data(grown))):
            return grown, run
    return sizes, None


def _grew_alone(form: Form, sizes: Sizes, grown: Sizes, name: str) -> bool:
    """Under ``Q <= K``, more queries take more keys along, and those are what is reduced."""
    if all(grown[other] == sizes[other] for other in form.dimensions if other != name):
        return True
    return form.solve({**sizes, name: max(sizes[name] - 1, 1)}) is None  # the two are tied


def _is_longer(folds: list[int], usual: list[int]) -> bool:
    """In a loop there are more of them, and not longer ones."""
    return folds != usual if len(folds) == len(usual) else bool(set(folds) - set(usual))


def _outer_roles(form: Form) -> dict[str, Role]:
    """A dimension that is among no input's last two axes counts independent problems."""
    tensors = list(tensors_in(read_pattern(form.shapes).inputs))
    inner = {name for tensor in tensors for axis in tensor.dimensions[-2:] for name in axis.names}
    alone = {axis.text for tensor in tensors for axis in tensor.dimensions}
    outer = (name for name in form.dimensions if name not in inner and not is_leading(name))
    return {name: "batch" if name in alone else "group" for name in outer}


def fixed_folds(
    sketch: Sketch, run: TracedRun
) -> Callable[[Call], Mapping[str, tuple[int, ...]]] | None:
    """Where no dimension has a name: of each input, the last axis that is as long as some fold."""
    found: dict[str, tuple[int, ...]] = {}
    folds = set(run.trace.folds)
    for part, x in zip(sketch.inputs, run.inputs, strict=True):
        lengths = {axis: n for axis, n in enumerate(() if x is None else x.shape) if n > 1}
        equal = [axis for axis, n in lengths.items() if n in folds]
        factors = [axis for axis, n in lengths.items() if any(fold % n == 0 for fold in folds)]
        if (chosen := equal or factors) and not part.holds:
            found[part.name] = (chosen[-1],)
    return (lambda _: found) if found else None


def boundaries(sketch: Sketch, data: list[Array], run: TracedRun) -> dict[str, list[Boundary]]:
    """The numbers that each input, or its size, is compared with. An attribute goes by its name."""
    found: dict[str, list[Boundary]] = {}
    names = {a.default: a.name for a in sketch.attrs if a.kind == "float" and a.default}
    for values, number in run.trace.comparisons or ():
        for part, x in zip(sketch.inputs, data, strict=True):
            if part.holds or not np.isfinite(number) or values.shape != x.shape:
                continue
            points: list[Boundary] = [names.get(number, number)]
            if np.array_equal(values, np.abs(x)):
                points.append(-number)
            elif not np.array_equal(values, np.maximum(x, values.min())):  # itself, or half clipped
                continue
            found[part.name] = list(dict.fromkeys([*found.get(part.name, ()), *points]))
    return found


def sentinels(sketch: Sketch, sizes: Sizes, run: TracedRun) -> dict[str, tuple[int, ...]]:
    """The negative numbers that indices are compared with, if the function sets those apart."""
    found, data = {}, sketch.data(sizes)
    for i, (part, x) in enumerate(zip(sketch.inputs, data, strict=True)):
        if not isinstance(part.holds, Indices) or part.holds.distinct or x.dtype.kind == "u":
            continue
        noted = run.trace.comparisons or ()
        compared = {
            int(n) or -1
            for v, n in noted
            if -(2**31) <= n <= 0 and np.array_equal(v.ravel(), x.ravel())
        }
        limit = sketch.form.evaluate(part.holds.limit, sizes)
        if taken := [n for n in sorted(compared) if _is_set_apart(sketch, data, i, n, limit)]:
            found[part.name] = tuple(taken)
    return found


def _is_set_apart(sketch: Sketch, data: list[Array], position: int, index: int, limit: int) -> bool:
    """False if the function refuses it, or only counts it from the end as Python does."""
    own, wrapped = (
        sketch.tried([*data[:position], np.full(data[position].shape, n), *data[position + 1 :]])
        for n in (index, index % limit)
    )
    pairs = zip(own.results, wrapped.results, strict=True) if own and wrapped else ()
    return not all(np.array_equal(a.read().value, b.read().value, True) for a, b in pairs)


def is_elementwise(sketch: Sketch, data: list[Array], run: TracedRun) -> bool:
    """Whether shuffling the elements of all inputs alike does the same to the results."""
    entries = set(map(str, read_pattern(sketch.form.shapes).inputs))
    shape = data[0].shape
    if len(entries) > 1 or run.trace.folds or data[0].size < 3 or not sketch.form.dimensions:
        return False
    if any(x.shape != shape for x in run.results) or any(part.holds for part in sketch.inputs):
        return False
    order = np.roll(np.random.default_rng(0).permutation(data[0].size), 1).reshape(shape)
    other = sketch.tried([x.take(order) for x in data])
    return other is not None and all(
        np.allclose(a.read().value.take(order), b.read().value, 1e-12, 0, equal_nan=True)
        for a, b in zip(run.results, other.results, strict=True)
    )
