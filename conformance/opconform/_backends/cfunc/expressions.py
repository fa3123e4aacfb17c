"""The arithmetic in a binding, such as ``4 * size(x)``. It is parsed here, and never compiled."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from opconform._backends.cfunc.tokens import CLine, CToken
from opconform._model.errors import hint

# What can be asked of a tensor, and how many indices may follow its name.
QUERIES = {
    **dict.fromkeys(("size", "rank", "len", "shape", "strides", "address"), (0,)),
    "dim": (1,),
    "stride": (0, 1),
}
COMPARISONS: Mapping[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_WORDS = {"true": True, "false": False, "NULL": None, "INFINITY": math.inf}
_WORDS |= {"True": True, "False": False, "nullptr": None, "inf": math.inf}


@dataclass(frozen=True)
class CExpression:
    """A tree. `kind` is "literal", "name", "query", "list", "index", "negate" or an operator.

    Attributes:
        token: A name's own, or that of the tensor which a query is about.
        value: A literal's, or a query's name and its index, if any.
    """

    kind: str
    token: CToken
    operands: tuple["CExpression", ...] = ()
    value: Any = None

    def walk(self) -> Iterator["CExpression"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()


class CScope(Protocol):
    def value(self, name: str) -> Any: ...

    def query(self, what: str, name: str, index: int | None) -> Any: ...


def read_expression(line: CLine) -> CExpression:
    found = _product(line)
    while sign := line.skip("+", "-"):
        found = CExpression(sign.text, sign, (found, _product(line)))
    return found


def _product(line: CLine) -> CExpression:
    found = _signed(line)
    while sign := line.skip("*", "/", "%"):
        found = CExpression(sign.text, sign, (found, _signed(line)))
    return found


def _signed(line: CLine) -> CExpression:
    sign, found = line.skip("-"), _primary(line)
    if bracket := line.skip("["):
        found = CExpression("index", bracket, (found, read_expression(line)))
        line.expect("]")
    return CExpression("negate", sign, (found,)) if sign else found


def _primary(line: CLine) -> CExpression:
    if line.skip("("):
        found = read_expression(line)
        line.expect(")")
        return found
    if bracket := line.skip("["):
        items = []
        while not line.skip("]"):
            items.append(read_expression(line))
            if line.peek().text != "]":
                line.expect(",", "',' or ']'")
        return CExpression("list", bracket, tuple(items))
    if line.peek().kind not in ("number", "text", "name"):
        raise line.unexpected("a number or a name")
    token = line.take()
    if token.kind == "number":
        return CExpression("literal", token, value=_number(token))
    if token.kind == "text":
        return CExpression("literal", token, value=token.text[1:-1])
    if token.text in _WORDS:
        return CExpression("literal", token, value=_WORDS[token.text])
    return _query(token, line) if line.skip("(") else CExpression("name", token)


def _number(token: CToken) -> int | float:
    text = token.text.lower().rstrip("ul")
    try:
        if text.startswith("0x") or text.isdecimal():
            return int(text, 0)
        return float(text.removesuffix("f"))
    except ValueError:
        raise token.error(f"{token} is not a decimal or hexadecimal number") from None


def _query(what: CToken, line: CLine) -> CExpression:
    if what.text not in QUERIES:
        known = hint(what.text, QUERIES) or f"; there are {', '.join(QUERIES)}"
        raise what.error(f"there is no function {what.text}{known}")
    name, index = line.name("the name of a tensor"), None
    if line.skip(","):
        sign = -1 if line.skip("-") else 1
        if line.peek().kind != "number" or not isinstance(_number(line.peek()), int):
            raise line.unexpected("the number of a dimension")
        index = sign * int(_number(line.take()))
    if (index is not None) not in QUERIES[what.text]:
        raise what.error(f"write {what.text}({name.text}{', 0' if index is None else ''})")
    line.expect(")")
    return CExpression("query", name, value=(what.text, index))


def evaluate(expression: CExpression, scope: CScope) -> Any:
    """Raises `TypeError`, `LookupError` or `ArithmeticError` if it has no value in this call."""
    operands = [evaluate(operand, scope) for operand in expression.operands]
    match expression.kind:
        case "literal":
            return expression.value
        case "name":
            return scope.value(expression.token.text)
        case "query":
            what, index = expression.value
            return scope.query(what, expression.token.text, index)
        case "list":
            return tuple(operands)
        case "index":
            return operands[0][operands[1]]
        case "negate":
            return -single(operands[0])
        case kind if kind in COMPARISONS:
            return COMPARISONS[kind](*map(single, operands))
    return _arithmetic(expression.kind, *map(single, operands))


def single(value: Any) -> Any:
    """A list of one item stands for that item, as the axes of most calls do."""
    return value[0] if isinstance(value, tuple) and len(value) == 1 else value


def _arithmetic(sign: str, a: Any, b: Any) -> Any:
    if not (isinstance(a, int | float) and isinstance(b, int | float)):
        raise TypeError(f"{sign} takes numbers")
    if sign in "/%" and isinstance(a, int) and isinstance(b, int):
        quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)  # toward zero, as in C
        return quotient if sign == "/" else a - quotient * b
    signs = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
    return signs.get(sign, operator.mod)(a, b)
