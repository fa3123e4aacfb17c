"""Why a group of probes has nothing to try on a declaration.

A group without probes either does not apply, as `boundary` to a formula with one branch, or came
out empty because the operator took none of its calls. Only the second is a gap in a run's coverage.
So these rules read what the operator is, and never which shapes it takes.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping

from opconform._probes.attributes import named_settings
from opconform._probes.axis_patterns import AXIS_NAME
from opref import Operator
from opref.dtypes import DTYPES, is_float

_NOT_ELEMENTWISE = "it is not elementwise"
_NO_FLOAT = "it has no float input"
_NOTHING_FOLDED = "it folds no axis"


def why_inapplicable(op: Operator, group: str) -> str | None:
    """The reason why `group` need have no probes for `op`, or None if it should have some."""
    return _RULES[group](op) if group in _RULES else None


def takes_in_place(op: Operator) -> bool:
    """Whether a caller may give the output an input's memory, beyond what the contract updates."""
    return _alias(op) is None


def _data_dtypes(op: Operator) -> Iterable[str]:
    """Those of the inputs of which every element counts."""
    return (
        dtype
        for signature in op.signatures
        for part, dtype in zip(op.inputs, signature.inputs, strict=True)
        if not (part.const or part.scalar)
    )


def _alias(op: Operator) -> str | None:
    if not op.elementwise:
        return _NOT_ELEMENTWISE
    if op.derived:
        return "a plain reference does not promise to work in place"
    if op.outputs[0].updates:
        return "its output is always an input's memory"
    if not any(s.outputs[0] in s.inputs for s in op.signatures):
        return "no input has its output's dtype"
    return None


def _axis(op: Operator) -> str | None:
    has_choice = any(part.const for part in op.inputs) or any(
        attr.kind in ("int", "ints") and AXIS_NAME.search(attr.name) for attr in op.attrs
    )
    if has_choice and not (op.elementwise or op.random):
        return None
    return "a call has no axes to choose"


def _tail(op: Operator) -> str | None:
    if not op.elementwise:
        return _NOT_ELEMENTWISE
    return None if any(map(is_float, _data_dtypes(op))) else _NO_FLOAT


def _sweep(op: Operator) -> str | None:
    if not op.elementwise:
        return _NOT_ELEMENTWISE
    spread = [part for part in op.inputs if not part.scalar]
    if any(part.many for part in spread) or not (len(spread) == 1 or op.gradient or op.boundaries):
        return "no single input decides the branch taken"
    narrow = (
        dtype != "bool" and DTYPES[dtype].bits <= (16 if is_float(dtype) else 8)
        for dtype in _data_dtypes(op)
    )
    return None if any(narrow) else "no input has a dtype with few enough values"


def _all_float32(op: Operator) -> str | None:
    unary = op.elementwise and any(s.inputs == ("float32",) for s in op.signatures)
    return None if unary else "it is no elementwise function of one float32 input"


def _accumulate(op: Operator) -> str | None:
    if not op.accumulates:
        return _NOTHING_FOLDED
    return None if any(map(is_float, _data_dtypes(op))) else _NO_FLOAT


def _bias(op: Operator) -> str | None:
    outputs = (dtype for signature in op.signatures for dtype in signature.outputs)
    narrow = any(is_float(dtype) and DTYPES[dtype].bits < 32 for dtype in outputs)
    return None if narrow else "no output is a float narrower than float32"


def _attribute(op: Operator) -> str | None:
    if not op.attrs:
        return "it has no attributes"
    tied = {name for signature in op.signatures for name in signature.attrs}
    for one, other in itertools.pairwise(form.attrs for form in op.forms):
        tied |= {name for name in {*one, *other} if one.get(name) != other.get(name)}
    if any(part.many for part in op.inputs):
        tied.add("N")  # CANN's name for the length of the list
    if any(attrs.keys() - tied for attrs in named_settings(op).values()):
        return None
    return "its attributes must fit the tensors, and other groups vary them together"


def _optional(op: Operator) -> str | None:
    return None if any(part.optional for part in op.outputs) else "it has no optional output"


def _structure(op: Operator) -> str | None:
    structured = any(part.holds for part in op.inputs)
    return None if structured else "no input holds indices, offsets or the like"


_RULES: Mapping[str, Callable[[Operator], str | None]] = {
    "alias": _alias,
    "axis": _axis,
    "tail": _tail,
    "sweep": _sweep,
    "slice": lambda op: None if op.accumulates else _NOTHING_FOLDED,
    "accumulate": _accumulate,
    "bias": _bias,
    "attribute": _attribute,
    "boundary": lambda op: None if op.boundaries else "it declares no boundaries",
    "optional": _optional,
    "structure": _structure,
    # No declaration lists such inputs: the group finds them by asking the reference.
    "unspecified": lambda _: "the reference leaves none of the results tried open",
    "all-float32": _all_float32,
}
