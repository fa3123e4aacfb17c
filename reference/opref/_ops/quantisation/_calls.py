"""The signatures and the calls to probe, for operators whose scales can have several shapes."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from opref.declare import Attr, Call, Form, Refusal, Sample, Shape, Signature, signatures

BLOCK_SIZE = Attr(
    "block_size", "int", 0, "The length of a block. With 0 it follows from the shapes."
)
NEGATIVE_BLOCK = Refusal("block_size < 0", lambda a: a["block_size"] < 0, {"block_size": -1})

_SPARE_SIZES = (7, 4, 6, 5, 3)


def typed(
    attr: str, pattern: str, *, optional: bool = False, **variables: Sequence[str]
) -> tuple[Signature, ...]:
    """`signatures`, each selected by an attribute that names the dtype of its first output."""
    return tuple(
        replace(each, attrs={attr: each.outputs[0]}, optional=optional)
        for each in signatures(pattern, **variables)
    )


def arranged(forms: Sequence[Form]) -> Callable[[Shape], Iterator[Sample]]:
    """A call in each form whose first input can have the shape, or the next larger one.

    Each axis of that input must be a name of its own.
    """

    def arrange(shape: Shape) -> Iterator[Sample]:
        for form in forms:
            axes = form.shapes.partition(",")[0].split()
            leading = len(shape) - len(axes) + 1
            if leading < 0 or (leading != 1 and not form.is_open):
                continue
            fitted = replace(form, leading=leading)
            own = dict(zip(fitted.dimensions, shape, strict=False))
            # Unlike sizes, so that a kernel cannot confuse two dimensions unseen.
            spare = itertools.cycle([n for n in _SPARE_SIZES if n not in shape] or _SPARE_SIZES)
            near = dict(zip(fitted.dimensions[len(shape) :], spare, strict=False))
            sizes = fitted.solve(own, near=near) or fitted.solve(at_least=own, near=near)
            if sizes is not None:
                yield fitted.sample(sizes)

    return arrange


def along_last_axis(*names: str) -> Callable[[Call], dict[str, tuple[int, ...]]]:
    """A `reduces` for inputs that have the rank of the first."""

    def reduces(call: Call) -> dict[str, tuple[int, ...]]:
        assert call.inputs[0]
        rank = len(call.inputs[0].shape)
        return dict.fromkeys(names, (rank - 1,) if rank else ())

    return reduces


def blocked_axis(call: Call) -> dict[str, tuple[int, ...]]:
    assert call.inputs[0]
    return {"x": (call.attrs["axis"] % len(call.inputs[0].shape),)}
