"""The shapes and the calls that the foreach operators share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Unpack

from opref._families.elementwise import common_shape
from opref._families.general import Declarer, Details
from opref.declare import Form, Input, Output, Refused, Sample, Shape, Signature, Spec, operator

HALVES = ("float16", "bfloat16")
SCALARS = Input("scalars", "One number for each tensor of the list.")
_RESULTS = Output("y", "One result for each tensor, with its shape and dtype.", many=True)


def member_shapes(inputs: Sequence[Input], specs: Sequence[Any]) -> list[Shape]:
    """The shape of each member, which is the same in every list."""
    given = dict(zip(inputs, specs, strict=True))
    lists: Mapping[str, list[Spec]] = {part.name: x for part, x in given.items() if part.many}
    count = len(specs[0])
    if SCALARS in given and given[SCALARS].shape != (count,):
        raise Refused(f"scalars is {given[SCALARS].shape}, but there are {count} tensors")
    return [common_shape({f"{n}[{i}]": x[i] for n, x in lists.items()}) for i in range(count)]


def foreach(
    *inputs: Input,
    signatures: Sequence[Signature],
    outputs: Sequence[Output] = (_RESULTS,),
    shapes: Callable[..., list[Any]] | None = None,
    **details: Unpack[Details],
) -> Declarer:
    """Declare an operator on lists of one length, whose members may differ in shape.

    Each input that is no list has one element, except `SCALARS`.
    """

    def length(part: Input, members: Sequence[object]) -> int:
        return len(members) if part is SCALARS else 1

    def arrange(shape: Shape) -> Iterator[Sample]:
        for members in ([shape, (3,)], [shape], [(5, 2), (0,), shape, ()]):
            yield Sample(tuple(members if p.many else (length(p, members),) for p in inputs))

    def form(*members: str) -> Form:
        each = (f"[{', '.join(members)}]" if p.many else str(length(p, members)) for p in inputs)
        return Form(", ".join(each), name="two")

    rules = []
    if len(lists := [part.name for part in inputs if part.many]) > 1:
        rules.append(f"{', '.join(lists)} have one length, and their members agree in shape.")
    if SCALARS in inputs:
        rules.append("scalars is a vector, as long as the list.")
    details["constraints"] = (*rules, *details.get("constraints", ()))
    details.setdefault("forms", (form("M N", "K"),))
    return operator(
        *inputs,
        outputs=outputs,
        signatures=signatures,
        shapes=shapes or (lambda *specs: [member_shapes(inputs, specs)]),
        arrange=arrange,
        family="foreach",
        **details,
    )
