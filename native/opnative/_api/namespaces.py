"""The modules that hold a library's functions. A function is made when it is first used."""

from __future__ import annotations

import functools
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from opnative._api import contrib_functions
from opnative._api.functions import make_function
from opnative._call.binding import BindingSource
from opnative._call.schema import NAMESPACES, identifier
from opnative._graph.builder import Builder, Group, variable_function
from opnative._graph.symbol import Symbol


class Namespace:
    """Fills one module lazily, through its ``__getattr__`` and ``__dir__``."""

    def __init__(self, name: str, doc: str) -> None:
        self.makers: dict[str, Callable[[], Any]] = {}
        self.public: list[str] = []
        self.module = ModuleType(name, doc)
        vars(self.module).update(
            __all__=self.public,
            __getattr__=self._make,
            __dir__=lambda: sorted({*vars(self.module), *self.makers}),
            __path__=[],
            __package__=name,
            __spec__=ModuleSpec(name, None, is_package=True),
        )

    def _make(self, name: str) -> Any:
        if name not in self.makers:
            raise AttributeError(f"module {self.module.__name__!r} has no attribute {name!r}")
        return vars(self.module).setdefault(name, self.makers[name]())  # one winner among threads

    def add(self, name: str, maker: Callable[[], Any], public: bool = True) -> None:
        if public and name not in self.makers:
            self.public.append(name)
        self.makers[name] = maker

    def has(self, name: str) -> bool:
        return name in self.makers or name in vars(self.module)


def camel_case(name: str) -> str:
    """The name of CANN's graph node for a kernel: ``hardtanh_grad`` is ``HardtanhGrad``."""
    return identifier("".join(word[:1].upper() + word[1:] for word in name.split("_")))


class Namespaces:
    """Every module of one library, by its dotted path under `package`."""

    def __init__(self, library: BindingSource, package: str) -> None:
        self.library, self.package = library, package
        self.tree: dict[str, Namespace] = {}
        self._create("contrib", "The old home of the contrib operators.")
        self._fill("nd", "contrib.ndarray", "Operators that run at once, on arrays")
        self._fill("sym", "contrib.symbol", "Operators that build a graph")

    def _create(self, path: str, doc: str) -> Namespace:
        namespace = self.tree[path] = Namespace(f"{self.package}.{path}", doc)
        parent, _, child = path.rpartition(".")
        if parent:
            setattr(self.tree[parent].module, child, namespace.module)
        return namespace

    def _fill(self, root: str, old_path: str, doc: str) -> None:
        top = self._create(root, f"{doc}.")
        for path in NAMESPACES:
            self._create(f"{root}.{path}", f"{doc}: the {path} namespace.")
        old = self._create(old_path, f"The old name of {root}.contrib.")
        setattr(self.tree["contrib"].module, root, old.module)

        for name, (path, function) in self.library._places.items():
            self._register(self.tree[f"{root}.{path}"], root, name, function)
            if path == "contrib":
                self._register(old, root, name, function)
        contrib = self.tree[f"{root}.contrib"]
        internal = self.tree[f"{root}._internal"].module
        written = contrib_functions.makers(self.library, root, contrib.makers.copy(), internal)
        for function, maker in written.items():
            contrib.add(function, functools.partial(_adopt, maker, contrib, function))

        ops = self.tree[f"{root}.op"]
        if root == "sym":
            self._add_graph_names(top, ops)
        public = set(ops.public)
        for function in ops.makers:
            if not top.has(function):
                top.add(
                    function, functools.partial(getattr, ops.module, function), function in public
                )

    def _add_graph_names(self, top: Namespace, ops: Namespace) -> None:
        top.add("var", lambda: _adopt(lambda: variable_function(self.library), top, "var"))
        top.add("Variable", lambda: top.module.var)
        top.add("Group", lambda: Group)
        top.add("Symbol", lambda: Symbol)
        for name, (path, function) in self.library._places.items():
            cann = path == "op" and self.library.abi == "opconform"
            if cann and not ops.has(alias := camel_case(function)):
                self._register(ops, "sym", name, alias, public=False)

    def _register(
        self, namespace: Namespace, root: str, name: str, function: str, public: bool = True
    ) -> None:
        def make() -> Any:
            binding = self.library._binding(name)
            body = Builder(self.library, binding, function) if root == "sym" else binding
            module = namespace.module.__name__
            return make_function(binding.op, body.call, root == "sym", module, function)

        namespace.add(function, make, public)


def _adopt(maker: Callable[[], Any], namespace: Namespace, name: str) -> Any:
    """A closure made for one library takes the name under which users find it."""
    function = maker()
    if "<locals>" in function.__qualname__:
        function.__module__ = namespace.module.__name__
        function.__name__ = function.__qualname__ = name
    return function
