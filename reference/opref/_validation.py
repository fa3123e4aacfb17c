"""The steps that check a call against a declaration. Each raises `Refused`."""

from collections.abc import Collection, Sequence
from typing import Any

from opref.spec import (
    MAX_RANK,
    Attr,
    Attrs,
    Input,
    Inputs,
    MissingInput,
    Output,
    Outputs,
    Refusal,
    Refused,
    Signature,
    Slots,
    Spec,
)


def check_input(part: Input, label: str, spec: Spec | None) -> None:
    if spec is None:
        if not part.optional:
            raise MissingInput(f"input {label} is missing")
    elif (rank := len(spec.shape)) > MAX_RANK:
        raise Refused(f"input {label} has rank {rank}; the most is {MAX_RANK}")
    elif part.scalar and spec.size == 0:
        raise Refused(f"input {label} must hold a value, but is empty")
    elif part.const and spec.value is None:
        raise Refused(f"the value of input {label} must be given")


def resolve_attrs(
    name: str, attrs: Sequence[Attr], refusals: Sequence[Refusal], given: Attrs
) -> dict[str, Any]:
    """Every attribute of the operator `name`, as a kernel receives it."""
    if unknown := given.keys() - {attr.name for attr in attrs}:
        raise Refused(f"{name} has no attribute {min(unknown)!r}")
    resolved = {}
    for attr in attrs:
        value = given.get(attr.name, attr.default)
        if value is None and attr.required:
            raise Refused(f"{name} needs the attribute {attr.name}")
        resolved[attr.name] = attr.coerce(attr.default if value is None else value)
    for refusal in refusals:
        if refusal.applies(resolved):
            raise Refused(f"{name} refuses {refusal.text}")
    return resolved


def choose_signature(
    name: str,
    signatures: Sequence[Signature],
    inputs: Inputs[Spec | None],
    attrs: Attrs,
    stated: Attrs,
    output_dtypes: Sequence[str | None] | None,
) -> Signature:
    """The first signature that fits the inputs, the attributes and `output_dtypes`.

    An attribute that is not `stated` gives up its default if the inputs' dtypes rule that out.
    """
    given = [
        {spec.dtype for spec in (slot if part.many else [slot]) if spec is not None}
        for part, slot in zip(inputs.parameters, inputs.nested, strict=True)
    ]
    fitting = signatures
    for i, dtypes in enumerate(given):
        for dtype in dtypes:
            fitting = [signature for signature in fitting if signature.inputs[i] == dtype]
    unmet = [(s, [key for key, x in s.attrs.items() if attrs[key] != x]) for s in fitting]
    fitting = [s for s, keys in unmet if not keys] or [
        s for s, keys in unmet if all(stated.get(key) is None for key in keys)
    ]
    for signature in fitting:
        if output_dtypes is None or _fit(output_dtypes, signature.outputs):
            return signature
    seen = ", ".join("/".join(sorted(dtypes)) or "None" for dtypes in given)
    if fitting and output_dtypes is not None:
        right, wrong = ", ".join(fitting[0].outputs), ", ".join(map(str, output_dtypes))
        raise Refused(f"{name} of dtypes ({seen}) gives ({right}), not ({wrong})")
    selectors = sorted({key for signature in signatures for key in signature.attrs})
    detail = "".join(f" with {key}={attrs[key]}" for key in selectors)
    raise Refused(f"{name} does not take the dtypes ({seen}){detail}")


def output_specs(
    name: str,
    outputs: Sequence[Output],
    shapes: Sequence[Any],
    signature: Signature,
    omit: Collection[str],
) -> Outputs[Spec]:
    """The outputs that the call has, from what the shape rule gave."""
    if needed := set(omit).difference(part.name for part in outputs if part.optional):
        raise Refused(f"{name} has no optional output {min(needed)}")
    nested: list[Spec | list[Spec] | None] = []
    for part, shape, dtype in zip(outputs, shapes, signature.outputs, strict=True):
        if part.optional and (shape is None or part.name in omit):
            nested.append(None)
        else:
            nested.append([Spec(s, dtype) for s in shape] if part.many else Spec(shape, dtype))
    if outputs and all(slot is None for slot in nested):
        raise Refused(f"{name} must be asked for at least one output")
    return Slots(outputs, nested)


def _fit(wanted: Sequence[str | None], dtypes: tuple[str, ...]) -> bool:
    """None fits any dtype."""
    pairs = zip(wanted, dtypes, strict=False)
    return len(wanted) == len(dtypes) and all(one in (None, other) for one, other in pairs)
