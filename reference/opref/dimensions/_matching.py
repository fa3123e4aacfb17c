"""Finds the sizes of the named dimensions in a call, or says why its shapes do not fit."""

from collections.abc import Iterator, Mapping, Sequence

from opref.dimensions._expressions import Condition, Expression, Sizes, constant, equation
from opref.dimensions._pattern import Entry, TensorPattern, tensors_in
from opref.dimensions._solver import Unknown, solve
from opref.dtypes import Shape
from opref.spec import Refused

_TRIES = 200


def measure(
    entries: tuple[Entry, ...],
    conditions: Sequence[Condition],
    shapes: Mapping[str, Shape | list[Shape] | None],
    given: Sizes,
) -> dict[str, int]:
    sizes = dict(given)
    sources = dict.fromkeys(given, "the attributes")
    rules: list[tuple[Condition, str]] = []
    for label, shape, pattern, axes in aligned(entries, shapes):
        for axis, size in zip(axes, shape, strict=True):
            if not axis.is_name:
                need = f"{label} is {shape} for `{pattern}`, which needs"
                rules.append((equation(axis, size), need))
            elif sizes.setdefault(axis.text, size) != size:
                raise Refused(
                    f"{label} is {shape} for `{pattern}`, but {axis.text} is "
                    f"{sizes[axis.text]} in {sources[axis.text]}"
                )
            else:
                sources.setdefault(axis.text, label)
    rules += [(condition, "the shapes must have") for condition in conditions]
    names = (n for tensor in tensors_in(entries) for axis in tensor.dimensions for n in axis.names)
    return _completed(sizes, {name: Unknown(1, 0) for name in names if name not in sizes}, rules)


def aligned(
    entries: tuple[Entry, ...], shapes: Mapping[str, Shape | list[Shape] | None]
) -> Iterator[tuple[str, Shape, TensorPattern, tuple[Expression, ...]]]:
    """Each tensor that is present, with the expression for each of its axes."""
    leading = None
    for (name, slot), entry in zip(shapes.items(), entries, strict=True):
        for label, shape, pattern in _members(name, slot, entry):
            if pattern.open and leading is None:
                leading = max(len(shape) - len(pattern.dimensions), 0)
            axes = pattern.axes(leading or 0)
            if pattern.broadcasts and len(shape) <= len(axes):
                last = zip(axes[len(axes) - len(shape) :], shape, strict=True)
                axes = tuple(constant(1) if size == 1 else axis for axis, size in last)
            if len(axes) != len(shape):
                raise Refused(f"{label} is {shape}, but `{pattern}` needs rank {len(axes)} here")
            yield label, shape, pattern, axes


def _completed(
    sizes: Sizes, free: Mapping[str, Unknown], rules: Sequence[tuple[Condition, str]]
) -> dict[str, int]:
    """Adds the dimensions that no axis has alone, such as G in ``H*G``."""

    def meeting(count: int) -> dict[str, int] | None:
        return solve([condition for condition, _ in rules[:count]], sizes, free, None, _TRIES)

    if (found := meeting(len(rules))) is not None:
        return found
    count = next(count for count in range(len(rules)) if meeting(count + 1) is None)
    condition, need = rules[count]
    settled = {*sizes, *(name for earlier, _ in rules[:count] for name in earlier.names)}
    before = meeting(count) or sizes
    facts = ", ".join(f"{name} is {before[name]}" for name in condition.names if name in settled)
    raise Refused(f"{need} {condition.text}, but {facts}" if facts else f"{need} {condition.text}")


def _members(
    name: str, slot: Shape | list[Shape] | None, entry: Entry
) -> Iterator[tuple[str, Shape, TensorPattern]]:
    """A list whose members are not written out has one pattern for all of them."""
    if slot is None:
        return
    if entry is None:
        raise Refused(f"{name} must be absent")
    if not isinstance(slot, list):
        assert isinstance(entry, TensorPattern)
        yield name, slot, entry
        return
    patterns = entry if isinstance(entry, tuple) else (entry,) * len(slot)
    if len(patterns) != len(slot):
        raise Refused(f"{name} must hold {len(patterns)} tensors, but holds {len(slot)}")
    for i, (shape, pattern) in enumerate(zip(slot, patterns, strict=True)):
        yield f"{name}[{i}]", shape, pattern
