"""Makes the `nd` and `sym` function of an operator.

No text of a library's is ever compiled. A function is a template, whose source depends on nothing
but the number of its arguments, with the names put into the code object afterwards. Python then
binds the arguments itself, which is both fast and what `inspect` and editors understand.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import Any

from opnative._api.docstrings import document
from opnative._call.schema import OpDescription, _Null

ND_EXTRAS = ("out", "name")
SYM_EXTRAS = ("name", "attr", "out")


def _compile(parameters: str, arguments: str) -> CodeType:
    source = f"def function({parameters}**kwargs): return call({arguments}kwargs)"
    module = compile(source, "<opnative>", "exec")
    return next(item for item in module.co_consts if isinstance(item, CodeType))


@functools.cache
def _fixed_template(inputs: int, parameters: int, extras: int) -> CodeType:
    a, b, c = (
        "".join(f"{letter}{i}, " for i in range(count))
        for letter, count in (("a", inputs), ("b", parameters), ("c", extras))
    )
    return _compile(a + b + c, f"({a}), ({b}), {c}")


@functools.cache
def _variadic_template(extras: tuple[str, ...]) -> CodeType:
    return _compile("*a, ", "a, (), " + "".join(f"kwargs.pop({e!r}, None), " for e in extras))


def make_function(
    op: OpDescription, call: Callable[..., Any], symbolic: bool, module: str, name: str
) -> Callable[..., Any]:
    """`call` gets the inputs, the parameters' values, each extra, and the other keywords."""
    extras = SYM_EXTRAS if symbolic else ND_EXTRAS
    names: Sequence[str]
    if op.variadic:
        code, names, defaults = _variadic_template(extras), [op.variadic], None
    else:
        inputs, parameters = op.inputs, op.parameters
        code = _fixed_template(len(inputs), len(parameters), len(extras))
        names = [*(argument.python_name for argument in (*inputs, *parameters)), *extras]
        defaults = (None,) * len(inputs) + (_Null,) * len(parameters) + (None,) * len(extras)
    code = code.replace(co_varnames=(*names, "kwargs"), co_name=name, co_qualname=name)
    function = FunctionType(code, {"call": call, "__name__": module}, name, defaults)
    document(function, op, symbolic)
    return function
