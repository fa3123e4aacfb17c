"""Reads a bindings file, without looking at any contract or library."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from opconform._backends.cfunc import c_types
from opconform._backends.cfunc.expressions import COMPARISONS, CExpression, read_expression
from opconform._backends.cfunc.tokens import END, CLine, CToken, lines_of
from opconform._model.errors import UsageError, hint
from opref.dtypes import DTYPES

_RESTRICT = {"restrict", "__restrict", "__restrict__"}
_OPTIONAL = {"optional", "_Nullable"}
_QUALIFIERS = {"const", "volatile", "extern", "inline", "_Nonnull", *_RESTRICT, *_OPTIONAL}
_EXAMPLE = "relu: void relu_f32(const float *x, float *y, size_t n)"


@dataclass(frozen=True)
class CParameter:
    """A parameter, or a function's result.

    Attributes:
        token: Its name, or the first word of its type if it has none.
        depth: 0 for a value, 1 for a pointer, and 2 for an array of pointers.
        dimensions: Those in brackets after its name.
        value: What follows its `=`.
        becomes: The output that follows its `->`.
    """

    token: CToken
    name: str
    dtype: str
    depth: int = 0
    const: bool = False
    restrict: bool = False
    optional: bool = False
    dimensions: tuple[CExpression, ...] = ()
    value: CExpression | None = None
    becomes: CToken | None = None


@dataclass(frozen=True)
class CPrototype:
    """One binding. `result` has the function's name.

    Attributes:
        op: The name before the colon, if any.
        settings: Each `NAME = VALUE` after `where`. The value is None for `any`.
        conditions: The comparisons there.
    """

    op: CToken | None
    result: CParameter
    parameters: tuple[CParameter, ...]
    settings: tuple[tuple[CToken, CExpression | None], ...] = ()
    conditions: tuple[CExpression, ...] = ()

    @property
    def symbol(self) -> str:
        return self.result.name


@dataclass
class BindingsFile:
    """`library` is the token of the line that names one, and holds that name."""

    prototypes: list[CPrototype] = field(default_factory=list)
    library: CToken | None = None


def read_bindings(path: Path) -> BindingsFile:
    try:
        return parse(path.read_text("utf-8-sig", errors="replace"), str(path))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def parse(text: str, file: str) -> BindingsFile:
    found = BindingsFile()
    for line in lines_of(text, file):
        if line.peek().kind != "library":
            found.prototypes.append(_prototype(line))
        elif found.library:
            raise line.peek().error("a bindings file has one library, and this is its second")
        else:
            token = line.take()
            name = token.text.removeprefix("library").lstrip().lstrip("=:").strip().strip("\"'")
            if not name:
                raise token.error("name the library, as in: library libm.so.6")
            found.library = replace(token, text=name)
        line.skip(";")
        if line.peek().kind != END:
            raise line.unexpected("the end of the line")
    return found


def _prototype(line: CLine) -> CPrototype:
    op = None
    if line.peek(1).text in (":", "="):
        op = line.name("the name of an operator")
        line.expect(":", f"':', as in {_EXAMPLE!r}")
    if line.peek().text == "extern" and line.peek(1).kind == "text":
        line.take(), line.take()
    if line.peek(1).text == "(" or line.peek(1).kind == END:
        raise line.peek().error(f"write the function's whole prototype, as in {_EXAMPLE!r}")
    result = _declared(line)
    if not result.name:
        raise line.unexpected("the function's name")
    line.expect("(")
    parameters = tuple(_parameters(line))
    line.skip(";")
    settings, conditions = [], []
    more = line.skip("where")
    while more:
        if line.peek(1).text == "=":
            name, _ = line.name("the name of an attribute"), line.take()
            settings.append((name, None if line.skip("any") else read_expression(line)))
        else:
            conditions.append(_comparison(line))
        more = line.skip(",", "and", "&&")
    return CPrototype(op, result, parameters, tuple(settings), tuple(conditions))


def _comparison(line: CLine) -> CExpression:
    left = read_expression(line)
    if not (sign := line.skip(*COMPARISONS)):
        raise line.unexpected(f"'=' or one of {' '.join(COMPARISONS)}")
    return CExpression(sign.text, sign, (left, read_expression(line)))


def _parameters(line: CLine) -> Iterator[CParameter]:
    if line.peek().text == c_types.VOID and line.peek(1).text == ")":
        line.take()
    names = set()
    while not line.skip(")"):
        found = _parameter(line)
        if found.name and found.name in names:
            raise found.token.error(f"two parameters are called {found.name}")
        names.add(found.name)
        yield found
        if line.peek().text != ")":
            line.expect(",", "',' or ')'")


def _parameter(line: CLine) -> CParameter:
    found = _declared(line)
    dimensions: list[CExpression] = []
    if line.peek().text == "[":
        found = replace(found, depth=found.depth + 1)
    while line.skip("["):
        if line.skip(*_RESTRICT):
            found = replace(found, restrict=True)
        if dimensions or line.peek().text != "]" or line.peek(1).text == "[":
            dimensions.append(read_expression(line))
        line.expect("]")
    if found.depth > 1 and dimensions:
        raise found.token.error(f"with dimensions, {found.name} takes no '*', as in float x[M][N]")
    if found.depth > 2:
        raise found.token.error("a parameter is a value, a pointer or an array of pointers")
    if found.dtype == c_types.VOID and not found.depth:
        raise found.token.error("a value cannot be void")
    becomes = line.name("the name of an output") if line.skip("->") else None
    value = read_expression(line) if line.skip("=") else None
    return replace(found, dimensions=tuple(dimensions), value=value, becomes=becomes)


def _declared(line: CLine) -> CParameter:
    """A type, and the name that may follow it."""
    before = _words(line)
    if not (typed := [word for word in before if word.text not in _QUALIFIERS]):
        raise line.unexpected("a type, such as float")
    depth, after = 0, []
    while line.skip("*"):
        depth += 1
        after += _words(line)
    names = [word for word in after if word.text not in _QUALIFIERS]
    if not depth and typed[1:] and not c_types.dtype_of([word.text for word in typed]):
        names = [typed.pop()]
    if names[1:]:
        raise names[1].error(f"expected ',' or ')', not {names[1]}")
    words = {word.text for word in (*before, *after)}
    return CParameter(
        (names or typed)[0],
        names[0].text if names else "",
        _dtype(typed),
        depth,
        const=any(word.text == "const" for word in before),
        restrict=bool(words & _RESTRICT),
        optional=bool(words & _OPTIONAL),
    )


def _words(line: CLine) -> list[CToken]:
    found = []
    while line.peek().kind == "name":
        found.append(line.take())
    return found


def _dtype(words: list[CToken]) -> str:
    texts = [word.text for word in words]
    if (dtype := c_types.dtype_of(texts)) is None:
        advice = hint(" ".join(texts), c_types.KNOWN) or "; write the type that it stands for"
        if texts[1:] and c_types.dtype_of(texts[1:]) and texts[0] != "long":
            advice = f"; leave {texts[0]} out, or put ':' after it if it names the operator"
        raise words[0].error(f"{' '.join(texts)!r:.80} is not a type that a binding knows{advice}")
    if dtype != c_types.VOID and DTYPES[dtype].bits < 8:
        raise words[0].error(f"{dtype} is packed, which takes the C ABI and --backend lib:")
    return dtype
