"""Reads a definition's constraints. They are parsed, and never run."""

import ast
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from opconform._model.errors import hint
from opconform._problems.flashinfer.document import JsonValue

_MOST_CHARACTERS = 300
_SIGNS = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)
_RELATIONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)


@dataclass
class Constraints:
    """`conditions` are on axes alone. `totals` has, for an input, what its last element equals."""

    conditions: list[str] = field(default_factory=list)
    totals: dict[str, str] = field(default_factory=dict)


def read_constraints(
    entries: Sequence[JsonValue], axes: Collection[str], shapes: Mapping[str, Sequence[str]]
) -> Constraints:
    found = Constraints()
    for entry in entries:
        if len(text := entry.of(str).strip()) > _MOST_CHARACTERS:
            raise entry.fault(f"it is longer than {_MOST_CHARACTERS} characters")
        try:
            tree = ast.parse(text, mode="eval").body
        except SyntaxError as error:
            raise entry.fault(f"column {error.offset or 1} of {text!r}: {error.msg}") from None
        _ConstraintReader(entry, axes, shapes).add(tree, found)
    return found


@dataclass(frozen=True)
class _ConstraintReader:
    entry: JsonValue
    axes: Collection[str]
    shapes: Mapping[str, Sequence[str]]

    def add(self, node: ast.expr, found: Constraints) -> None:
        match node:
            case ast.BoolOp(ast.And(), parts):
                for part in parts:
                    self.add(part, found)
            case ast.Compare(a, [ast.Eq()], [b]) if name := self._ended(a) or self._ended(b):
                found.totals[name] = ast.unparse(self._size(b if self._ended(a) else a))
            case ast.Compare(first, relations, rest) if all(
                isinstance(each, _RELATIONS) for each in relations
            ):
                sides = [self._size(each) for each in (first, *rest)]
                for left, relation, right in zip(sides, relations, sides[1:], strict=False):
                    found.conditions.append(ast.unparse(ast.Compare(left, [relation], [right])))
            case _:
                raise self._unreadable(node, "is no comparison")

    def _ended(self, node: ast.expr) -> str | None:
        """The input in ``indptr[-1].item()``."""
        text = ast.unparse(node).removesuffix(".item()")
        name = text.removesuffix("[-1]")
        return name if name != text and len(self.shapes.get(name, ())) == 1 else None

    def _size(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Constant(int()):
                return node
            case ast.Name(name):
                if name not in self.axes:
                    raise self._unreadable(node, f"is no axis{hint(name, self.axes)}")
                return node
            case ast.BinOp(left, sign, right) if isinstance(sign, _SIGNS):
                return ast.BinOp(self._size(left), sign, self._size(right))
            case ast.Subscript(ast.Attribute(ast.Name(name), "shape"), index):
                shape = self.shapes.get(name, ())
                known = {str(i): shape[i] for i in range(-len(shape), len(shape))}
                if axis := known.get(ast.unparse(index)):
                    return ast.Name(axis)
                raise self._unreadable(node, "is no axis of an input")
        raise self._unreadable(node, "is not made of axes, whole numbers, + - * // % and .shape[i]")

    def _unreadable(self, node: ast.expr, cause: str) -> Exception:
        place = f"column {node.col_offset + 1} of {self.entry.value!r}"
        return self.entry.fault(f"{place}: {ast.unparse(node)} {cause}")
