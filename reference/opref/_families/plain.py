"""A bundled operator that states its formula in plain numpy, and has its bounds derived."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from opref._families.derived_bound import DERIVED
from opref._families.general import Declarer, Details, operator, wraps_with_call
from opref._operator import Operator
from opref.dimensions import Role
from opref.spec import Call, Input, Output, Outputs, Signature, Slots, Spec


def plain(
    *inputs: Input,
    outputs: Sequence[Output],
    signatures: Sequence[Signature],
    shapes: str | Callable[..., list[Any]],
    family: str,
    arrange: Any = None,
    where: str = "",
    roles: Mapping[str, Role] | None = None,
    largest: Mapping[str, int] | None = None,
    **details: Unpack[Details],
) -> Declarer:
    """Like `operator`, for a function that returns bare results, as do its variants.

    Inputs that are `const` or that `holds` describes arrive as ordinary arrays, since they are
    exact and a formula may read them as Python numbers. `bound` adds to the usual words.
    """
    details["bound"] = f"{DERIVED} {details.get('bound', '')}".strip()
    declarer = operator(
        *inputs,
        outputs=outputs,
        signatures=signatures,
        shapes=shapes,
        arrange=arrange,
        family=family,
        where=where,
        roles=roles,
        largest=largest,
        **details,
    )

    def declare(formula: Callable[..., Any]) -> Operator:
        op = declarer(formula)
        variants = tuple(replace(v, function=_bounded(op, v.function)) for v in op.variants)
        return replace(op, function=_bounded(op, formula), variants=variants, derived=True)

    return declare


def _bounded(op: Operator, formula: Callable[..., Any]) -> Callable[..., Any]:
    takes_call = "call" in inspect.signature(formula).parameters

    @wraps_with_call(formula)
    def evaluate(*nested: Any, call: Call, **attrs: Any) -> Any:
        from opref._propagation.running import Formula  # which listing the operators does not need

        given: Slots[Input, Any] = Slots(op.inputs, nested)
        outputs: Outputs[Spec] = Slots.of(op.outputs, call.outputs)
        exact = [part.const or part.holds is not None for part in given.parts]

        @functools.wraps(formula)
        def of_flat(*arrays: Any, **keywords: Any) -> list[Any]:
            each = zip(exact, given, arrays, strict=True)
            mixed = given.like(x if is_exact else traced for is_exact, x, traced in each)
            results = formula(*mixed.nested, **keywords)
            returned = results if len(op.outputs) > 1 else [results]
            return [x for x, count in zip(returned, outputs.lengths, strict=True) if count]

        found = Formula(of_flat).estimates(
            list(given),
            [spec.dtype if spec else None for spec in call.inputs],
            {**attrs, "call": call} if takes_call else attrs,
            [spec.dtype for spec in outputs],
            call.observed,
        )
        results = outputs.like(found).nested
        return tuple(results) if len(results) > 1 else results[0]

    return evaluate
