"""The decorator that every family builds on."""

import functools
import inspect
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np

from opref._families.patterned import with_pattern
from opref._operator import Operator, Trait
from opref.dimensions import Form, Role, Sliding
from opref.dtypes import DTYPES, Shape
from opref.spec import (
    Attr,
    Boundary,
    Call,
    Example,
    Gradient,
    Input,
    Output,
    Refusal,
    Sample,
    Signature,
    Special,
    Variant,
)

Declarer: TypeAlias = Callable[[Callable[..., Any]], Operator]


class Details(TypedDict, total=False):
    """The optional fields of `Operator`, which every family passes on."""

    attrs: tuple[Attr, ...]
    random: bool
    roundings: float
    sums_apart: bool
    formula: str
    bound: str
    constraints: tuple[str, ...]
    refusals: tuple[Refusal, ...]
    boundaries: Mapping[str, Sequence[Boundary]]
    specials: tuple[Special, ...]
    variants: tuple[Variant, ...]
    gradient: Gradient
    example: Example
    prepare: Callable[[Call, list[Any], "np.random.Generator"], list[Any]]
    reduces: Callable[[Call], Mapping[str, tuple[int, ...]]]
    ignored: tuple[str, ...]
    spare_outputs: tuple[str, ...]
    traits: tuple[Trait, ...]
    unprobed: Mapping[str, str]
    forms: tuple[Form, ...]
    sliding: Sliding
    joint: bool
    looped: frozenset[str]
    sentinels: Mapping[str, tuple[int, ...]]
    cann_name: str
    quantises: bool
    streams: bool


def operator(
    *inputs: Input,
    outputs: Sequence[Output],
    signatures: Sequence[Signature],
    shapes: str | Callable[..., list[Any]],
    arrange: Callable[[Shape], Iterable[Sample]] | None = None,
    family: str = "other",
    elementwise: bool = False,
    where: str = "",
    roles: Mapping[str, Role] | None = None,
    largest: Mapping[str, int] | None = None,
    **details: Unpack[Details],
) -> Declarer:
    """Declare an operator that fits no family. The function gives it its name and prose.

    `shapes` is a pattern such as ``"M K, K N -> M N"``, with which `where`, `roles` and `largest`
    make a `Form`. Or it is a function, which needs `arrange` or `sliding` beside it.
    """
    if sliding := details.get("sliding"):
        arrange = arrange or sliding.arrange
        details.setdefault("forms", tuple(sliding.forms()))
    pattern = form_of(shapes, where, roles or {}, largest or {}, details.get("attrs", ()))
    if pattern is None and arrange is None:
        raise ValueError("give shapes= a pattern, or give arrange= beside the function")
    if pattern is None and not details.get("forms") and any(part.holds for part in inputs):
        raise ValueError("holds= names a dimension, so shapes= must be a pattern")
    names = [part.name for part in inputs]
    if (pattern or details.get("forms")) and len(set(names)) < len(names):
        raise ValueError(f"each input needs a name of its own, but they are {', '.join(names)}")
    for dtype in (name for each in signatures for name in (*each.inputs, *each.outputs)):
        if dtype not in DTYPES:
            raise ValueError(f"{dtype!r} is not a dtype's name; there are {', '.join(DTYPES)}")
    traits = details.get("traits") or ()
    if not isinstance(traits, Collection) or not all(isinstance(t, Trait) for t in traits):
        members = ", ".join(map(str, Trait))
        raise TypeError(f"traits must be a tuple with any of {members}, not {traits!r}")
    if roundings := details.get("roundings"):
        details.setdefault("bound", f"{roundings:g} * u * abs(result), from counting roundings.")

    def declare(function: Callable[..., Any]) -> Operator:
        op = Operator(
            name=function.__name__.removesuffix("_"),  # abs_ declares abs without hiding it
            doc=inspect.getdoc(function) or "",
            function=function,
            inputs=inputs,
            outputs=tuple(outputs),
            signatures=tuple(signatures),
            shapes=_unset if isinstance(shapes, str) else shapes,
            arrange=arrange or _unset,
            family=family,
            elementwise=elementwise,
            **details,
        )
        return with_pattern(op, pattern, arrange) if pattern else op

    return declare


def form_of(
    shapes: object,
    where: str,
    roles: Mapping[str, Role],
    largest: Mapping[str, int],
    attrs: Sequence[Attr],
) -> Form | None:
    if not isinstance(shapes, str):
        if where or roles or largest:
            raise ValueError("where=, roles= and largest= need a pattern as shapes=")
        return None
    if not isinstance(where, str):
        raise ValueError('where= is one text, such as "Q <= K and D % 8 == 0"')
    words = re.findall(r"\w+", f"{shapes} {where}")
    given = [a for a in attrs if a.kind in ("int", "bool") and a.name in words]
    usual = required_attrs(attrs)
    for attr in (attr for attr in given if attr.default is None):
        if not attr.samples:
            raise ValueError(f"the shapes depend on {attr.name}, so give it a default or samples=")
        usual[attr.name] = attr.samples[0]
    names = tuple(attr.name for attr in given)
    return Form(shapes, where, roles, attrs=usual, given=names, largest=largest)


def _unset(*_: Any, **__: Any) -> list[Any]:
    """Holds the place of what a pattern supplies once the function is known."""
    return []


def required_attrs(attrs: Iterable[Attr]) -> dict[str, Any]:
    """A valid value for each attribute that has no default."""
    return {attr.name: attr.samples[0] for attr in attrs if attr.required and attr.samples}


def wraps_with_call(
    inner: Callable[..., Any],
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Like `functools.wraps`, but `Operator` still sees the wrapper's own keyword `call`."""

    def wrap(wrapper: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(wrapper)
        functools.update_wrapper(wrapper, inner)
        vars(wrapper)["__signature__"] = signature
        return wrapper

    return wrap
