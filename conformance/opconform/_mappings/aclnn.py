"""Which aclnn function runs which operator, and what each of its C parameters is to the contract.

The case reader follows the table from an API to a contract, and `arguments` follows it back.
An entry whose operator is not declared has no effect.
"""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from opconform._mappings.aclnn_table import NAMED_TABLE, TABLE
from opconform._model.defaults import defaults
from opref import Operator
from opref.dtypes import Array, Shape, is_float, widen
from opref.spec import Call, Slots

C_TYPES = {
    "": "aclTensor*", "L": "aclTensorList*", "S": "aclScalar*", "A": "aclIntArray*",
    "i": "int64_t", "i8": "int8_t", "b": "bool", "f": "float", "d": "double", "s": "char*",
    "T": "aclDataType",
}  # fmt: skip


class Inexpressible(ValueError):
    """A call on one side of the table has no counterpart on the other."""


class Conversion(NamedTuple):
    """Both directions take a value and the shape of the contract's first input."""

    to_contract: Callable[[Any, Shape], Any]
    to_api: Callable[[Any, Shape], Any]


def _single(axes: Sequence[int], _: Shape) -> int:
    if len(axes) != 1:
        raise Inexpressible(f"aclnn takes one axis, not {len(axes)}")
    return axes[0]


def _some(axes: Sequence[int], shape: Shape) -> Sequence[int]:
    if not axes and shape:
        raise Inexpressible("aclnn reads an empty list of axes as all of them")
    return axes


def _trailing(dims: Sequence[int], shape: Shape) -> Shape:
    return (1,) * (len(dims) - len(shape)) + shape[max(len(shape) - len(dims), 0) :]


def _not_zero(threshold: float, _: Shape) -> float:
    if threshold == 0:
        raise Inexpressible("with a threshold of 0, aclnn runs relu_grad")
    return threshold


def _numbered(*words: str) -> Conversion:
    """The API takes the position of the contract's word."""

    def word(code: Any, _: Shape) -> str:
        if code not in range(len(words)):
            raise Inexpressible(f"{code!r:.60} is not a number from 0 to {len(words) - 1}")
        return words[int(code)]

    return Conversion(word, lambda given, _: words.index(given))


CONVERSIONS = {
    "": Conversion(lambda value, _: value, lambda value, _: value),
    "single": Conversion(lambda axis, _: (axis,), _single),
    "axes": Conversion(lambda axes, x: tuple(range(len(x))) if axes == () else axes, _some),
    "nonzero": Conversion(lambda value, _: value, _not_zero),
    "gelu": _numbered("none", "tanh"),
    "loss": _numbered("none", "mean", "sum"),
    # The kernel reads only the length of normalized_shape, while aclnn checks its values.
    "trailing": Conversion(lambda dims, _: dims, _trailing),
}


@dataclass(frozen=True)
class Param:
    """One C parameter. A tensor with both a `target` and an `output` is updated in place.

    Attributes:
        target: The name of the contract's input or attribute.
        output: The position among the contract's declared outputs.
    """

    name: str
    type: str = "aclTensor*"
    target: str | None = None
    output: int | None = None
    constant: int | None = None
    conversion: Conversion = CONVERSIONS[""]
    default: Any = None  # only a framework's function has these

    @property
    def is_tensor(self) -> bool:
        return self.type in ("aclTensor*", "aclTensorList*")


@dataclass(frozen=True)
class Api:
    """One way to run the contract `op` through the function `name`, such as aclnnAdd.

    Attributes:
        implied: Inputs that the API lacks: the input that a filler copies, or "all" for all axes.
        free: Attributes that the API lacks and that make no difference.
        nullable: Inputs that the contract requires and the API does not.
    """

    name: str
    op: str
    params: tuple[Param, ...]
    implied: Mapping[str, str] = field(default_factory=dict)
    free: tuple[str, ...] = ()
    floats_only: bool = False
    nullable: tuple[str, ...] = ()
    strict_dtypes: bool = False
    checks_out_late: bool = False


def _param(text: str) -> Param:
    found = re.fullmatch(r"(\w+):?(\w*)(?:=(\d+)|=(\w+))?/?(\w*)>?(\d*)", text)
    assert found, text
    name, kind, constant, target, conversion, output = found.groups()
    numbers = (int(digits) if digits else None for digits in (output, constant))
    return Param(name, C_TYPES[kind], target, next(numbers), next(numbers), CONVERSIONS[conversion])


def _api(line: str) -> Api:
    (name, op, *params), notes = (part.split() for part in line.partition(";")[::2])
    pairs = [note.split("~") for note in notes if "~" in note]
    implied = {part: like for part, like in pairs if part}
    free = tuple(attr for part, attr in pairs if not part)
    nullable = tuple(note[1:] for note in notes if note.startswith("?"))
    return Api(
        f"aclnn{name}", op, tuple(map(_param, params)), implied, free, "floats" in notes, nullable,
        "strict" in notes, "late" in notes,
    )  # fmt: skip


def _in_place(apis: Iterable[Api]) -> Iterator[Api]:
    """aclnnInplaceX is aclnnX without its last parameter, the output, which replaces the first."""
    for api in apis:
        first, *middle, last = api.params
        if first.name in ("self", "input") and last.is_tensor and last.output == 0:
            updated = replace(first, name=f"{first.name}Ref", output=0)
            name = api.name.replace("aclnn", "aclnnInplace")
            yield replace(api, name=name, params=(updated, *middle))


APIS: tuple[Api, ...] = tuple(map(_api, TABLE.strip().splitlines()))
_FURTHER = tuple(map(_api, NAMED_TABLE.strip().splitlines()))
NAMED_APIS = (*_FURTHER, *_in_place(APIS + _FURTHER))  # for rows that name them, and no others


class Tensors(NamedTuple):
    """A tensor argument, as flat positions among a call's inputs or outputs; none for NULL."""

    side: Literal["inputs", "outputs"]
    positions: tuple[int, ...]


def arguments(api: Api, op: Operator, call: Call, inputs: Sequence[Array | None]) -> list[Any]:
    """What to pass for each of `api.params`, or `Inexpressible` if `api` cannot make the call.

    That is `Tensors` for a tensor or a list, a dtype's name for an aclDataType, None for NULL, and
    otherwise a Python value. A tensor that is updated in place is given as the input.

    The call may be invalid. It is then expressible only if the API must refuse it as well.
    """
    places: dict[str, list[int]] = {part.name: [] for part in op.inputs}
    for position, part in enumerate(call.inputs.parts):
        if part.many or inputs[position] is not None:
            places[part.name].append(position)
    arrays = {name: x for name, at in places.items() for i in at if (x := inputs[i]) is not None}
    shape = call.inputs[0].shape if call.inputs[0] else ()
    _check_dtypes(api, op, call)
    _check_omissions(api, op, call, arrays, shape)
    found: list[Any] = []
    for param in api.params:
        if param.is_tensor and param.target:
            found.append(Tensors("inputs", tuple(places[param.target])))
        elif param.output is not None:
            dtype = call.outputs[param.output].dtype
            found.append(Tensors("outputs", (param.output,)) if param.is_tensor else dtype)
        elif param.target is None:
            found.append(param.constant)
        else:
            held = param.target in places
            value = _by_value(op, param, arrays, shape) if held else call.attrs[param.target]
            found.append(None if value is None else param.conversion.to_api(value, shape))
    return found


def _check_dtypes(api: Api, op: Operator, call: Call) -> None:
    if api.floats_only and call.inputs[0] and not is_float(call.inputs[0].dtype):
        raise Inexpressible(f"{api.name} is {op.name} for floats only")
    dtypes = (tuple(x and x.dtype for x in side) for side in (call.inputs, call.outputs))
    if not api.strict_dtypes and not _is_declared(op, *dtypes):
        raise Inexpressible(f"{api.name} may convert dtypes that {op.name} refuses")


@functools.lru_cache(4096)
def _is_declared(op: Operator, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> bool:
    def fit(parts: Any, given: tuple[Any, ...], declared: tuple[str, ...]) -> bool:
        pairs = zip(Slots.from_flat(parts, given).parts, given, strict=True)
        return all(dtype in (None, declared[parts.index(part)]) for part, dtype in pairs)

    return any(
        fit(op.inputs, inputs, each.inputs) and fit(op.outputs, outputs, each.outputs)
        for each in op.signatures
    )


def _check_omissions(
    api: Api, op: Operator, call: Call, arrays: Mapping[str, Array], shape: Shape
) -> None:
    passed = {param.target for param in api.params if param.target}.union(api.free, api.implied)
    if unknown := passed.difference((part.name for part in op.inputs), call.attrs):
        raise Inexpressible(f"{api.name} is mapped to another {op.name}, with a {min(unknown)}")
    if extra := arrays.keys() - passed:
        raise Inexpressible(f"{api.name} has no parameter for the input {min(extra)}")
    if absent := {*api.nullable, *api.implied} - arrays.keys():
        raise Inexpressible(f"{api.name} does not need {min(absent)}")
    for attr in op.attrs:
        if attr.name not in passed and call.attrs[attr.name] != defaults(op)[attr.name]:
            raise Inexpressible(f"{api.name} cannot set {attr.name}")
    for name, like in api.implied.items():
        if like == "all" and arrays[name].size != len(shape):
            raise Inexpressible(f"{api.name} reduces every axis")
        if like in arrays and arrays[name].shape != arrays[like].shape:
            raise Inexpressible(f"{api.name} has no {name}, so it cannot differ from {like}")


def _by_value(op: Operator, param: Param, arrays: Mapping[str, Array], shape: Shape) -> Any:
    part = next(part for part in op.inputs if part.name == param.target)
    if (array := arrays.get(part.name)) is None:
        if part.optional:
            return 0  # the only optional input that aclnn takes by value is threshold_v2's
        if not param.type.endswith("*"):
            raise Inexpressible(f"{param.name} is passed by value, so it cannot be NULL")
        return None
    if param.type == "aclIntArray*":
        return tuple(array.ravel().tolist())
    # Even one element can broadcast the result to a higher rank.
    if not (
        array.size if part.scalar else array.size == 1 and array.ndim <= max(len(shape), part.const)
    ):
        raise Inexpressible(f"{param.name} is one number, not a tensor of shape {array.shape}")
    return widen(array[(slice(1),) * array.ndim + (...,)]).item()
