"""The cell grammar: restricted Python expressions, worked out on the syntax tree under limits."""

import ast
import math
import operator
import re
import sys
import unicodedata
import warnings
from collections.abc import Callable
from typing import Any

from opconform._casefiles import limits
from opconform._casefiles.cells import misreadings
from opconform._casefiles.row import Problem, shown

_NAMES = {
    "true": True, "false": False, "none": None, "null": None,
    "inf": math.inf, "infinity": math.inf, "nan": math.nan,
}  # fmt: skip
_CALLS: dict[str, Callable[[Any], Any]] = {
    "float": float, "int": int, "bool": bool, "str": str, "tuple": tuple, "list": tuple,
}  # fmt: skip
_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
    ast.Pow: operator.pow, ast.LShift: operator.lshift, ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
}  # fmt: skip
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2212\u2013", "''\"\"--", "\u200b\ufeff")
_TOKENS = re.compile(misreadings.QUOTED + r"|[][(){}|]", re.DOTALL)
# Input methods type full-width brackets and bars, and word processors other bars.
_MARKS = str.maketrans("\uff08\uff3b\uff5b\uff09\uff3d\uff5d\uff5c\u2502\u2223\xa6", "([{)]}||||")
_RISKS_A_WARNING = re.compile(r"\\|\d[a-df-zA-Z]|\del")
_TOO_DEEP = f"the cell nests more than {limits.DEPTH} deep"
_TOO_BIG = f"an integer exceeds {limits.INTEGER_BITS} bits"


def plain(text: str) -> str:
    """The text without the curly quotes and full-width signs that input methods produce."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)


def has_bar(text: str) -> bool:
    return "|" in (text if text.isascii() else text.translate(_MARKS))


def alternatives(text: str) -> list[str]:
    """Split a cell at each `|` that is outside quotes and brackets."""
    parts, depth, start = [], 0, 0
    for token in _TOKENS.finditer(text.translate(_MARKS)):
        mark = token[0]
        depth += (mark in "([{") - (mark in ")]}")
        if mark == "|" and depth <= 0:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, text[start:].strip()]


def evaluate(
    text: str,
    word: Callable[[str], bool] = lambda _: False,
    *,
    signed_zero: bool = False,
    complex_numbers: bool = False,
    check: Callable[[str], None] = lambda _: None,
) -> Any:
    """The value of a cell, with every list as a tuple; None if it is empty.

    A bare name that `word` accepts is a string. With `signed_zero`, -0 is the float. `check` is
    the column's own from `misreadings`.
    """
    if len(text) > limits.CELL_CHARS:
        raise Problem(f"the cell is longer than {limits.CELL_CHARS:,} characters")
    if not text:
        return None
    bare = misreadings.unquoted(plain(text))
    check(bare)
    misreadings.check_expression(bare)
    try:
        return _Evaluator(word, signed_zero, complex_numbers).value(_parse(text), 0)
    except (TypeError, ValueError, ArithmeticError) as error:
        cause = "the result is too large" if isinstance(error, OverflowError) else str(error)[:80]
        raise Problem(f"cannot work out {shown(text)}: {cause}") from None


def _parse(text: str) -> ast.expr:
    try:
        return _tree(text)
    except SyntaxError as error:
        mended = plain(text).replace("\n", " ")
        if mended != text and len(mended) <= limits.CELL_CHARS:
            return _parse(mended.strip())
        raise Problem(_explain(text, error.msg)) from None


def _tree(text: str) -> ast.expr:
    try:
        if not _RISKS_A_WARNING.search(text):
            return ast.parse(text, mode="eval").body
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, mode="eval").body
    except (RecursionError, MemoryError):
        raise Problem(_TOO_DEEP) from None


def _explain(text: str, cause: str) -> str:
    if "too many nested" in cause:
        return _TOO_DEEP
    if "integer string conversion" in cause:
        return _TOO_BIG
    if "never closed" in cause:
        cause += " (a cell that holds commas needs double quotes around it)"
    return f"cannot read {shown(text)}: {cause}"


class _Evaluator:
    def __init__(
        self, word: Callable[[str], bool], signed_zero: bool, complex_numbers: bool
    ) -> None:
        self.word, self.signed_zero, self.complex_numbers = word, signed_zero, complex_numbers
        self.items = 0

    def value(self, node: ast.expr | None, depth: int) -> Any:
        if depth > limits.DEPTH:
            raise Problem(_TOO_DEEP)
        if isinstance(node, ast.Constant):
            return self.checked(node.value)
        if isinstance(node, ast.Tuple | ast.List):
            self.spend(len(node.elts))
            return tuple([self.value(item, depth + 1) for item in node.elts])
        match node:
            case ast.Dict(keys, values) if None not in keys:
                return self.mapping(keys, values, depth + 1)
            case ast.Name(name):
                return self.name(name)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return self.signed(sign, self.value(operand, depth + 1))
            case ast.BinOp(left, op, right):
                return self.binary(op, self.value(left, depth + 1), self.value(right, depth + 1))
            case ast.Call(ast.Name(name), [argument], []) if name in _CALLS:
                return self.call(name, self.value(argument, depth + 1))
            case ast.Call(ast.Name("tuple" | "list"), [], []):
                return ()
        raise Problem(
            "a cell may hold only numbers, strings, tuples, lists, dicts, arithmetic and calls "
            f"of {', '.join(_CALLS)}"
        )

    def checked(self, value: Any) -> Any:
        return value if self.complex_numbers and isinstance(value, complex) else _checked(value)

    def spend(self, items: int) -> None:
        self.items += items
        if self.items > limits.ITEMS:
            raise Problem(f"the cell holds more than {limits.ITEMS:,} items")

    def mapping(self, keys: list[ast.expr | None], values: list[ast.expr], depth: int) -> Any:
        self.spend(len(keys))
        pairs = zip(keys, values, strict=True)
        return {self.value(key, depth): self.value(value, depth) for key, value in pairs}

    def name(self, name: str) -> Any:
        if name.lower() in _NAMES:
            return _NAMES[name.lower()]
        if self.word(name):
            return name
        raise Problem(f"the bare word {shown(name)} means nothing here")

    def signed(self, sign: ast.unaryop, value: Any) -> Any:
        if isinstance(sign, ast.UAdd):
            return +value
        return (
            -float(value)
            if self.signed_zero and value == 0 and not isinstance(value, complex)
            else -value
        )

    def call(self, name: str, argument: Any) -> Any:
        if name in ("str", "tuple", "list"):
            self.spend(_weight(argument))
        return _checked(_CALLS[name](argument))

    def binary(self, op: ast.operator, left: Any, right: Any) -> Any:
        if isinstance(op, ast.BitOr):
            raise Problem("| separates whole cells' alternatives, and cannot stand in brackets")
        if isinstance(op, ast.BitXor):
            raise Problem("^ is no power here; write 2**10")
        if type(op) not in _OPERATORS or (isinstance(op, ast.Mod) and isinstance(left, str)):
            raise Problem("the cell uses an operator that is not allowed")
        if isinstance(left, int) and isinstance(right, int):
            power = isinstance(op, ast.Pow) and (abs(left).bit_length() - 1) * right
            if max(power, isinstance(op, ast.LShift) and right) > limits.INTEGER_BITS:
                raise Problem(_TOO_BIG)
        elif isinstance(op, ast.Mult):
            items, times = (right, left) if isinstance(left, int) else (left, right)
            if isinstance(items, tuple | str) and isinstance(times, int):
                self.spend(_weight(items) * max(times - 1, 0))
        result = _OPERATORS[type(op)](left, right)
        # A root of a negative number is a slip, unless the cell has written an imaginary one.
        is_meant = isinstance(left, complex) or isinstance(right, complex)
        return result if is_meant else _checked(result)


def _weight(value: Any) -> int:
    """The number of items in a value, as if nothing in it were shared."""
    if isinstance(value, dict):
        value = (*value, *value.values())
    if isinstance(value, tuple):
        return len(value) + sum(map(_weight, value))
    return len(value) if isinstance(value, str) else 0


def _checked(value: Any) -> Any:
    if isinstance(value, int):
        if abs(value) > sys.float_info.max:  # so that every integer also converts to a float
            raise Problem(_TOO_BIG)
    elif value is not None and not isinstance(value, float | str | tuple):
        raise Problem(f"{shown(value)} is not a real number or a string")
    return value
