"""A plain reference in words, for its page and for `opconform ops`."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from opref._propagation.trace import OWN, Promise


def source_of(function: Callable[..., Any]) -> str:
    """Its definition, without decorators and docstring. Empty if no file holds it."""
    try:
        text = textwrap.dedent(inspect.getsource(getattr(function, "func", function)))
        tree = ast.parse(text)
    except (OSError, TypeError, SyntaxError):
        return ""
    node = tree.body[0] if tree.body else None
    if not isinstance(node, ast.FunctionDef):
        lambdas = [each for each in ast.walk(tree) if isinstance(each, ast.Lambda)]
        return ast.unparse(lambdas[0]) if len(lambdas) == 1 else ""
    first, doc = node.body[0], range(0)
    if ast.get_docstring(node) and first.end_lineno and first.lineno > node.lineno:
        doc = range(first.lineno, first.end_lineno + 1)
    lines = enumerate(text.splitlines(), 1)
    return "\n".join(line for number, line in lines if number >= node.lineno and number not in doc)


def bound_of(promise: Promise, dtypes: Sequence[str], *, sums: bool) -> str:
    def named(dtype: str | None) -> str:
        usual = "float32 (float64 for float64 tensors)" if "float64" in dtypes else "float32"
        return "the tensors' own dtype" if dtype == OWN else dtype or usual

    text = (
        "Derived for each call by running the formula, for a kernel that computes in "
        f"{named(promise.compute)}."
    )
    if sums or promise.accumulate:
        text += f" It may add in any order, in {named(promise.accumulate)}."
    if promise.products:
        text += f" It may round the factors of a matrix product to {named(promise.products)}."
    return (
        f"{text}\n\n"
        "Each step adds its own rounding error to those that it is given, with room for a kernel "
        "that arranges the formula otherwise. A value that the formula casts or marks with "
        "may_round may be rounded to that dtype. A comparison that is too close to call admits "
        "both outcomes. A result is unspecified where a step may overflow, or divide by zero."
    )
