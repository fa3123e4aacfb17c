"""Prints, as JSON, where MXNet's own generator puts each operator and with which signature.

`import mxnet` fails under numpy 2, so this runs the wheel's generator functions on their own.
"""

import ast
import ctypes
import importlib
import importlib.util
import inspect
import json
import os
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

FOLDER = Path(importlib.util.find_spec("mxnet").submodule_search_locations[0])
SUBMODULES = (
    "op _internal contrib linalg sparse image random numpy._op numpy._internal numpy.random "
    "numpy.linalg numpy_extension._op numpy_extension.image numpy_extension.random"
)


def empty_module(name):
    sys.modules[name] = ModuleType(name)
    sys.modules[name].__all__ = []
    return sys.modules[name]


def code_generator(base, kind):
    name = f"_generate_{kind}_function_code"
    tree = ast.parse((FOLDER / kind / "register.py").read_text())
    tree.body = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    scope = {**vars(base), "ctypes": ctypes, "_os": os, "_build_doc": lambda *args: ""}
    exec(compile(tree, "register.py", "exec"), scope)
    return scope[name]


def functions(base, kind):
    modules = {path: empty_module(f"mxnet.{kind}.{path}") for path in SUBMODULES.split()}
    empty_module(f"mxnet.contrib.{kind}")
    generate = code_generator(base, kind)

    def make(handle, op, name):
        scope = {"_Null": base._Null}
        exec(generate(handle, op, name, signature_only=True)[0], scope)
        signature = str(inspect.signature(scope[name]))
        return SimpleNamespace(__name__=name, __doc__="", op=op, signature=signature)

    base._init_op_module("mxnet", kind, make)
    for package in ("numpy", "numpy_extension", "numpy._internal"):
        base._init_np_op_module("mxnet", package, kind, make)
    return {
        getattr(module, name).op: [path.removesuffix("._op"), name, getattr(module, name).signature]
        for path, module in modules.items()
        for name in module.__all__
    }


if __name__ == "__main__":
    empty_module("mxnet").__path__ = [str(FOLDER)]
    base = importlib.import_module("mxnet.base")
    json.dump({"nd": functions(base, "ndarray"), "sym": functions(base, "symbol")}, sys.stdout)
