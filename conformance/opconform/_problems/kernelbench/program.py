"""A problem's or a candidate's file, which can be run with other values for its constants."""

import ast
import copy
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, Self, TypeAlias

from opconform._problems.sources import execute, parsed, read_text

# Gets a constant's name and the value that the file gives it, and returns the value to use.
Substitute: TypeAlias = Callable[[str, Any], Any]

MAKERS = ("get_inputs", "get_init_inputs")
_HOOK = "__opconform_constant__"
_LEAST_LITERAL = 8  # a smaller number in a function is more often an axis or a bound than a size


@dataclass(frozen=True)
class ProblemSource:
    """The keys of its sizes are `name`, `name[1]` in a tuple, and `224` for a number in a maker."""

    file: str
    tree: ast.Module

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(str(path), parsed(read_text(path), str(path)))

    def defines(self, name: str) -> bool:
        return any(name in _bound(statement) for statement in self.tree.body)

    def only_for(self, names: Collection[str]) -> Self:
        """Without the statements that these do not need, such as one that compiles a kernel."""
        needed, count = set(names), 0
        while count != len(needed):
            count = len(needed)
            for statement in self.tree.body:
                if _bound(statement) & needed:
                    needed |= _used(statement) | _bound(statement)
        others = {name for statement in self.tree.body for name in _bound(statement)} - needed
        kept = [
            statement
            for statement in self.tree.body
            if _bound(statement) & needed
            or getattr(statement, "module", None) == "__future__"
            or not ((_bound(statement) | _used(statement)) & others)
        ]
        return replace(self, tree=ast.Module(kept, []))

    @cached_property
    def constants(self) -> list[str]:
        """The names that are assigned at the top level."""
        return list(dict.fromkeys(name for s in self.tree.body for name in _assigned(s)))

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The whole numbers that are written out, and so do not follow from others."""
        found: dict[str, int] = {}
        for statement in self.tree.body:
            if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
                for target in _targets(statement):
                    found |= dict(_written_out(target, statement.value))
            elif _is_maker(statement):
                found |= {str(n): n for _, n in _literals(statement)}
        return found

    def run(
        self, substitute: Substitute, inherited: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Its globals. `torch.compile` and dataclasses look the module up by its name."""
        module = ModuleType(f"opconform_problem_{abs(hash(self.file)):x}")
        vars(module).update({k: x for k, x in (inherited or {}).items() if not k.startswith("__")})
        vars(module).update({"__file__": self.file, _HOOK: substitute})
        sys.modules[module.__name__] = module
        if (folder := str(Path(self.file).resolve().parent)) not in sys.path:
            sys.path.append(folder)  # for its neighbours; last, so that it hides nothing
        execute(self._hooked, self.file, vars(module))
        return vars(module)

    @cached_property
    def _hooked(self) -> ast.Module:
        body: list[ast.stmt] = []
        for statement in copy.deepcopy(self.tree).body:
            body.append(
                _Literals(statement).visit(statement) if _is_maker(statement) else statement
            )
            for name in _assigned(statement):
                call = _hook(name, ast.Name(name, ast.Load()))
                again = ast.Assign([ast.Name(name, ast.Store())], call)
                body.append(ast.copy_location(again, statement))
        return ast.fix_missing_locations(ast.Module(body, []))


def substituting(values: Mapping[str, Any]) -> Substitute:
    """`values` has names, and keys as in `ProblemSource.sizes`."""

    def substitute(name: str, value: Any) -> Any:
        if name in values:
            return values[name]
        if type(value) in (tuple, list) and any(key.startswith(f"{name}[") for key in values):
            return type(value)(values.get(f"{name}[{i}]", x) for i, x in enumerate(value))
        return value

    return substitute


def is_plain(value: object) -> bool:
    """Whether it can be compared, printed and pickled without surprise."""
    if isinstance(value, tuple | list):
        return all(map(is_plain, value))
    return isinstance(value, int | float | str | None)


class _Literals(ast.NodeTransformer):
    def __init__(self, function: ast.AST) -> None:
        self._values = dict(_literals(function))

    def visit(self, node: ast.AST) -> Any:
        if node in self._values:
            value = self._values[node]
            return ast.copy_location(_hook(str(value), ast.Constant(value)), node)
        return self.generic_visit(node)


def _hook(name: str, value: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(_HOOK, ast.Load()), [ast.Constant(name), value], [])


def _is_maker(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.FunctionDef) and statement.name in MAKERS


def _literals(node: ast.AST) -> Iterator[tuple[ast.AST, int]]:
    if (value := _whole_number(node)) is None:
        for child in ast.iter_child_nodes(node):
            yield from _literals(child)
    elif value >= _LEAST_LITERAL:
        yield node, value


def _whole_number(node: ast.AST) -> int | None:
    match node:
        case ast.Constant(value=int(value)) if not isinstance(value, bool):
            return value
        case ast.BinOp(left, sign, right):
            a, b = _whole_number(left), _whole_number(right)
            if a is not None and b is not None:
                return _arithmetic(a, sign, b)
    return None


def _arithmetic(a: int, sign: ast.operator, b: int) -> int | None:
    match sign:
        case ast.Add():
            return a + b
        case ast.Sub():
            return a - b
        case ast.Mult():
            return a * b
        case ast.FloorDiv() if b:
            return a // b
        case ast.Pow() if 0 <= b < 64:
            return int(a**b)
        case ast.LShift() if 0 <= b < 64:
            return a << b
    return None


def _written_out(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, int]]:
    items = value.elts if isinstance(value, ast.Tuple | ast.List) else []
    if any(isinstance(item, ast.Starred) for item in items):
        return
    if isinstance(target, ast.Tuple | ast.List) and len(target.elts) == len(items):
        for pair in zip(target.elts, items, strict=True):
            yield from _written_out(*pair)
    elif isinstance(target, ast.Name):
        nodes = {target.id: value} | {f"{target.id}[{i}]": item for i, item in enumerate(items)}
        yield from ((key, n) for key, x in nodes.items() if (n := _whole_number(x)) is not None)


def _targets(statement: ast.Assign | ast.AnnAssign) -> list[ast.expr]:
    return statement.targets if isinstance(statement, ast.Assign) else [statement.target]


def _assigned(statement: ast.stmt) -> list[str]:
    if not (isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value):
        return []
    nodes = (node for target in _targets(statement) for node in ast.walk(target))
    return [x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]


def _bound(node: ast.AST) -> set[str]:
    """The globals that a statement at the top level gives a value."""
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return {name}
        case ast.Name(name, ast.Store()):
            return {name}
        case ast.alias(name, alias) if name != "*":
            return {alias or name.partition(".")[0]}
    return {name for child in ast.iter_child_nodes(node) for name in _bound(child)}


def _used(statement: ast.stmt) -> set[str]:
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {node.id for node in names if isinstance(node.ctx, ast.Load)}
