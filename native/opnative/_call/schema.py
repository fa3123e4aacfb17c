"""One description of an operator for both ABIs, and the Python names that follow from it."""

from __future__ import annotations

import keyword
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from opnative.abi._dtypes import as_dtype
from opnative.abi._info import OpInfo
from opnative.mxnet._spelling import NUMPY_PREFIXES


class NullType:
    """The default of every parameter. It is not sent, so the library's own default applies."""

    def __repr__(self) -> str:
        return "_Null"

    def __reduce__(self) -> str:
        return "_Null"


_Null = NullType()


# First match wins.
_PREFIXES = {
    "_np__random_": "numpy.random",
    "_np__linalg_": "numpy.linalg",
    "_np_": "numpy",
    "_npx__image_": "numpy_extension.image",
    "_npx__random_": "numpy_extension.random",
    "_npx_": "numpy_extension",
    "_npi_": "numpy._internal",
    "_contrib_": "contrib",
    "_linalg_": "linalg",
    "_sparse_": "sparse",
    "_image_": "image",
}
NAMESPACES = tuple(sorted({"op", "_internal", "random", *_PREFIXES.values()}))

_RESERVED_ARGUMENTS = ("name", "attr", "out", "kwargs")


@dataclass(frozen=True)
class Argument:
    """An input, parameter or output.

    Attributes
    ----------
    name : str
        As the library spells it.
    python_name : str
        As Python does: ``lambda`` becomes ``lambda_``.
    kind : {'input', 'parameter', 'output'}
        Its part in a call.
    type : str
        In MXNet's notation, such as ``NDArray-or-Symbol[]`` or ``float, optional, default=1.0``.
    description : str
        The library's words for it.
    is_list : bool
        It stands for any number of tensors.
    optional : bool
        It may be left out.
    const : bool
        It is an input that takes plain numbers too.
    is_dtype : bool
        It is a parameter that takes a dtype.
    """

    name: str
    kind: Literal["input", "parameter", "output"]
    type: str
    description: str = ""
    is_list: bool = False
    optional: bool = False
    const: bool = False
    is_dtype: bool = False
    python_name: str = ""


@dataclass(frozen=True)
class OpDescription:
    """What a library says about one operator, and where its functions are.

    Attributes
    ----------
    name : str
        The library's name, such as ``_contrib_isnan``.
    namespace : str
        The module below ``nd`` and ``sym`` that holds its functions, such as ``contrib``.
    python_name : str
        The name of those functions, such as ``isnan``.
    summary : str
        The library's words for it.
    arguments : tuple of Argument
        Inputs and parameters, in the library's order.
    outputs : tuple of Argument
        What the functions return. Empty where the library does not say, as MXNet does not.
    count_parameter : str or None
        The parameter that holds the number of variadic inputs.
    alias_of : str or None
        The operator that this is another name for.
    info : OpInfo or None
        The typed description that the C ABI gives, with defaults, flags and `contract`.
    """

    name: str
    namespace: str
    python_name: str
    summary: str
    arguments: tuple[Argument, ...]
    outputs: tuple[Argument, ...] = ()
    count_parameter: str | None = None
    alias_of: str | None = None
    info: OpInfo | None = None

    @property
    def inputs(self) -> tuple[Argument, ...]:
        return tuple(argument for argument in self.arguments if argument.kind == "input")

    @property
    def parameters(self) -> tuple[Argument, ...]:
        return tuple(argument for argument in self.arguments if argument.kind == "parameter")

    @property
    def variadic(self) -> str | None:
        """The name after the star if the functions have the form ``f(*data, **kwargs)``."""
        lists = [argument.python_name for argument in self.inputs if argument.is_list]
        return "data" if len(lists) > 1 else next(iter(lists), None)

    @property
    def is_numpy(self) -> bool:
        return self.name.startswith(NUMPY_PREFIXES)

    @property
    def returns_list(self) -> bool:
        """Whether even a single result comes in a list."""
        return self.name in ("_npi_split", "_npi_hsplit") or any(o.is_list for o in self.outputs)


def identifier(text: str, taken: Container[str] = ()) -> str:
    """The nearest name to `text` that Python accepts and that is not `taken`.

    Generated functions and their arguments are named by it: ``lambda`` becomes ``lambda_``.
    """
    name = re.sub(r"[^0-9A-Za-z_]", "_", text)
    if not name.isidentifier():
        name = f"_{name}"
    while keyword.iskeyword(name) or name in taken or re.fullmatch(r"__.*[^_]__", name):
        name += "_"
    return name


def name_arguments(arguments: Iterable[Argument]) -> tuple[Argument, ...]:
    taken = set(_RESERVED_ARGUMENTS)
    named = []
    for argument in arguments:
        named.append(replace(argument, python_name=identifier(argument.name, taken)))
        taken.add(named[-1].python_name)
    return tuple(named)


def _dispatch(name: str) -> tuple[str, str]:
    if not name.startswith("_"):
        return "op", name
    for prefix, namespace in _PREFIXES.items():
        if name.startswith(prefix):
            return namespace, name.removeprefix(prefix)
    if name.startswith("_random_") and name.endswith("_like"):
        return "random", name.removeprefix("_random_")
    return "_internal", name


def place(names: Iterable[str]) -> dict[str, tuple[str, str]]:
    """The namespace and the Python name of each operator of a library."""
    taken: dict[str, set[str]] = {namespace: {"_t"} for namespace in NAMESPACES}  # _t: the stubs'
    for namespace in NAMESPACES:
        parent, _, child = namespace.rpartition(".")
        if parent:
            taken[parent].add(child)
    places = {}
    for name in names:
        namespace, wanted = _dispatch(name)
        places[name] = namespace, identifier(wanted, taken[namespace])
        taken[namespace].add(places[name][1])
    return places


def sent_parameters(op: OpDescription, given: Mapping[str, Any]) -> dict[str, Any]:
    """The values that reach the library, by its own names, with dtypes as their names."""
    parameters = {argument.python_name: argument for argument in op.parameters}
    parameters |= {argument.name: argument for argument in op.parameters}
    sent = {}
    for key, value in given.items():
        argument = parameters.get(key)
        if value is _Null or (value is None and argument and argument.is_dtype):
            continue
        if argument and argument.is_dtype:
            try:
                value = as_dtype(value).name
            except TypeError:
                raise TypeError(f"{op.name}: {key} must be a dtype, not {value!r}") from None
        sent[argument.name if argument else key] = value
    return sent
