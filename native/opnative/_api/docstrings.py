"""numpydoc docstrings for generated functions, and the plug-ins that add to them."""

from __future__ import annotations

import inspect
import re
import textwrap
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from opnative._call.schema import Argument, OpDescription
from opnative._graph.symbol import Symbol

# Each documented function's plug-in class and operator, for plug-ins that are defined after it.
_documented: weakref.WeakKeyDictionary[Any, tuple[type, OpDescription]] = (
    weakref.WeakKeyDictionary()
)


def description_of(function: object) -> OpDescription | None:
    """The operator that a function of `nd` or `sym` calls; None for any other object."""
    if inspect.isfunction(function) and function in _documented:
        return _documented[function][1]
    return None


class _PlugIn:
    def __init_subclass__(cls) -> None:
        for function, (base, op) in list(_documented.items()):
            if base in cls.__bases__:
                function.__doc__ += _extra_text([cls], op.name)


class SymbolDoc(_PlugIn):
    """The docstring of a direct subclass named ``<operator>Doc`` is added to the `sym` function's.

    ``<operator>`` is the library's name for it, such as ``_contrib_isnan``.
    """

    __module__ = "opnative"

    @staticmethod
    def get_output_shape(sym: Symbol, /, **input_shapes: Any) -> dict[str, tuple[int, ...]]:
        """The shape of each output, by its name."""
        shapes = sym.infer_shape(**input_shapes)[1]
        if shapes is None:
            raise ValueError(f"too few shapes for the arguments {', '.join(sym.list_arguments())}")
        return dict(zip(sym.list_outputs(), shapes, strict=True))


class NDArrayDoc(_PlugIn):
    """Like `SymbolDoc`, for the `nd` functions."""

    __module__ = "opnative"


def _extra_text(plug_ins: Iterable[type], name: str) -> str:
    texts = [cls.__doc__ for cls in plug_ins if cls.__name__ == f"{name}Doc"]
    return "".join(f"\n{inspect.cleandoc(text)}\n" for text in texts if text)


def _entry(name: str, kind: str, description: str) -> str:
    return f"{name} : {kind}\n{textwrap.indent(description.strip(), '    ')}".rstrip()


def _parameters(op: OpDescription, symbolic: bool, takes_extras: bool) -> list[str]:
    shown: dict[str, Argument] = {}
    for argument in op.arguments:
        if argument.name not in ("num_args", op.count_parameter):
            shown.setdefault(argument.name, argument)
    entries = [_entry(a.python_name, a.type, a.description) for a in shown.values()]
    if symbolic:
        extra = _entry("name", "string, optional", "The name of the new node.")
    else:
        extra = _entry("out", "NDArray or list of NDArray, optional", "Where to write the result.")
    if takes_extras:
        entries += ["", extra]
    return ["Parameters", "----------", *entries]


def _returns(op: OpDescription, symbolic: bool) -> list[str]:
    if symbolic:
        entries = ["Symbol\n    The new node."]
    elif op.outputs:
        entries = [_entry(output.name, output.type, output.description) for output in op.outputs]
    else:
        entries = ["NDArray or list of NDArray\n    The result."]
    return ["Returns", "-------", *entries]


def document(function: Callable[..., Any], op: OpDescription, symbolic: bool) -> None:
    """Sets the docstring of an operator's function, or of a hand-written wrapper of it."""
    flags, lines = function.__code__.co_flags, [op.summary.strip()]
    if flags & inspect.CO_VARARGS:
        lines += ["", "The number of positional inputs may vary."]
        lists = [argument.python_name for argument in op.inputs if argument.is_list]
        if len(lists) > 1:
            lines += [f"Lists are interleaved: the first of {', '.join(lists)}, then the second."]
    parameters = _parameters(op, symbolic, bool(flags & inspect.CO_VARKEYWORDS))
    lines += ["", *parameters, "", *_returns(op, symbolic), ""]
    text = "\n".join(lines).replace("NDArray-or-Symbol", "Symbol" if symbolic else "NDArray")
    base = SymbolDoc if symbolic else NDArrayDoc
    function.__doc__ = text + _extra_text(base.__subclasses__(), op.name)
    _documented[function] = base, op


def patch_type(function: Callable[..., Any], argument: str, addition: str) -> None:
    """Extends the type in one entry, for a wrapper that takes more than its operator does."""
    pattern = rf"(?m)^{re.escape(argument)} : [^,\n]*"
    function.__doc__ = re.sub(pattern, lambda m: m[0] + addition, function.__doc__ or "", count=1)
