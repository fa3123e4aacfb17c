"""What programs may rely on, as facts that can be stored and compared. Run, it prints them.

A fact has a name, such as `opconform run --jobs`, and a JSON value. Everything is found from the
outside, so moving private code changes nothing here.
"""

import argparse
import ctypes
import dataclasses
import enum
import importlib
import inspect
import json
import os
import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from unittest import mock

MODULES = ("opref", "opref.declare", "opnative", "opconform", "opconform.sphinx")
# Defining one of these makes syntax work, so it is as public as a plain name.
_SYNTAX = re.compile(
    r"__(r?(add|sub|mul|truediv|floordiv|mod|pow|matmul|and|or|xor)"
    r"|neg|pos|abs|invert|lt|le|gt|ge|call|getitem|iter|len|enter|exit)__"
)


def facts():
    sources = (python_names, operators, generated, commands, plug_ins, c_abi, aclnn_functions)
    return {name: value for source in sources for name, value in source()}


def python_names():
    for name in MODULES:
        module = importlib.import_module(name)
        for member in module.__all__:
            yield from _object(f"{name}.{member}", getattr(module, member))


def _object(name, value):
    if inspect.isclass(value) and value.__module__.startswith(MODULES):
        yield from _class(name, value)
    elif inspect.isfunction(value):
        yield name, _parameters(value)
    elif isinstance(value, tuple):
        yield name, {"holds": list(value)}
    else:
        yield name, {}


def _class(name, cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith(MODULES)]
    has_init = any("__init__" in vars(base) for base in own)
    constructor = _parameters(cls.__init__) if has_init else {}
    # Callers catch an exception by its bases, and subclasses must define what is abstract.
    bases = [base.__name__ for base in cls.__mro__[1:] if not base.__name__.startswith("_")]
    abstract = sorted(getattr(cls, "__abstractmethods__", ()))
    yield name, {**constructor, "holds": bases, "demands": abstract}
    members = {member for base in own for member in vars(base)}
    if issubclass(cls, enum.Enum):  # the rest is Python's, and differs between its releases
        members = set(cls.__members__)
    elif dataclasses.is_dataclass(cls):
        members |= {field.name for field in dataclasses.fields(cls)}
    elif constructor:  # an instance's attributes are not in its class
        source = inspect.getsource(cls.__init__)
        members |= set(re.findall(r"\bself\.(\w+)(?=(?:, self\.\w+)*(?::.+)? =)", source))
    for member in sorted(members):
        if not member.startswith("_") or _SYNTAX.fullmatch(member):
            value = getattr(cls, member, None)
            if isinstance(value, enum.Enum):
                yield f"{name}.{member}", {"is": value.value}
            else:
                is_method = inspect.isfunction(value) or inspect.ismethod(value)
                yield f"{name}.{member}", _parameters(value) if is_method else {}


def _parameters(function):
    """As Python writes them, such as `x, /, y=1, *rest`, but in a list and unannotated."""
    listed, parameters = [], inspect.signature(function).parameters.values()
    for parameter in parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and not any(p[0] == "*" for p in listed):
            listed.append("*")
        bare = parameter.replace(annotation=parameter.empty)
        listed.append(re.sub(r"<function .*>| at 0x[0-9a-f]+", "", str(bare)))
    if positional := sum(p.kind is p.POSITIONAL_ONLY for p in parameters):
        listed.insert(positional, "/")
    return {"parameters": listed}


def operators():
    import opref

    for name, op in opref.operators().items():
        outputs = [part.name for part in op.outputs]
        yield f"opref.{name}", {**_parameters(getattr(opref, name)), "is": outputs}
        dtypes = {f"{' '.join(s.inputs)} -> {' '.join(s.outputs)}" for s in op.signatures}
        yield f"opref.{name} dtypes", {"holds": sorted(dtypes)}
        if op.variants:
            yield f"opref.{name} variants", {"holds": [variant.name for variant in op.variants]}


def generated():
    import opnative

    for name in ("nd", "sym", "contrib"):
        yield from _namespace(f"opnative.{name}", getattr(opnative, name))


def _namespace(name, module):
    for member in dir(module):
        value = None if member.startswith("_") else getattr(module, member)
        if isinstance(value, ModuleType):
            yield f"{name}.{member}", {}
            yield from _namespace(f"{name}.{member}", value)
        elif inspect.isfunction(value):
            yield f"{name}.{member}", _parameters(value)
        elif value is not None:
            yield f"{name}.{member}", {}


class _ParserFound(BaseException):
    pass


def commands():
    def stop(parser, *args, **keywords):
        raise _ParserFound(parser)

    for package in ("opconform", "opnative"):
        try:
            with mock.patch.object(argparse.ArgumentParser, "parse_known_args", stop):
                runpy.run_module(package, run_name="__main__")
        except _ParserFound as found:
            yield from _command(f"$ {package}", *found.args)


def _command(name, parser):
    required = [a.option_strings[-1] for a in parser._actions if a.option_strings and a.required]
    yield name, {"demands": required}
    for number, action in enumerate(parser._get_positional_actions(), 1):
        if isinstance(action.choices, dict):
            for word, command in action.choices.items():
                yield from _command(f"{name} {word}", command)
        else:
            yield f"{name} argument {number}", _argument(action)
    for action in parser._get_optional_actions():
        for flag in action.option_strings:
            yield f"{name} {flag}", _argument(action)


def _argument(action):
    counts = {None: [1], "?": [0, 1], "*": [0, 1, "many"], "+": [1, "many"]}
    takes = [f"{count} values" for count in counts.get(action.nargs, [action.nargs])]
    if isinstance(action, argparse._AppendAction):
        takes.append("repeats")
    return {"holds": [*takes, *(action.choices or ())]}


def plug_ins():
    parser, app = mock.Mock(), mock.Mock()
    importlib.import_module("opconform.pytest_plugin").pytest_addoption(parser)
    for call in parser.getgroup.return_value.addoption.call_args_list:
        yield f"$ pytest {call.args[0]}", {"is": call.kwargs.get("action", "store")}
    for call in parser.addini.call_args_list:
        kind = call.args[2] if call.args[2:] else call.kwargs.get("type", "string")
        yield f"pytest.ini {call.args[0]}", {"is": kind}
    importlib.import_module("opconform.sphinx").setup(app)
    for call in app.add_config_value.call_args_list:
        yield f"conf.py {call.args[0]}", {"is": call.args[1]}


def c_abi():
    """The constants, layouts and prototypes of the header, and what the library exports."""
    import opnative

    header = Path(opnative.get_include(), "opconform.h")
    text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)
    library = ctypes.CDLL(str(opnative.load().path))
    for result, name, parameters in re.findall(r"^OPC_API (.+?) (\w+)\(([^)]*)\);", text, re.M):
        types = [re.sub(r"\s\w+$", "", each.strip()) for each in parameters.split(",")]
        if hasattr(library, name):
            yield f"C {name}", {"is": f"{result} ({', '.join(types)})"}
    numbers = sorted(set(re.findall(r"\bOPC_[A-Z0-9_]+", text)) - {"OPC_API"})
    for body, struct in re.findall(r"^typedef struct \w+ \{(.*?)^\} (\w+);", text, re.M | re.S):
        numbers.append(f"sizeof({struct})")
        for indent, kind, field in re.findall(r"^( +)(.+) (\w+);", body, re.M):
            path = f"as.{field}" if len(indent) > 2 else field  # the one nested union
            yield f"C {struct}.{path}", {"is": kind}
            numbers.append(f"offsetof({struct}, {path})")
    for expression, value in zip(numbers, _evaluated(numbers, header), strict=True):
        yield f"C {expression}", {"is": value}


def _evaluated(expressions, header):
    prints = "".join(f'printf("%lld ", (long long)({each}));' for each in expressions)
    source = (
        f'#include <stddef.h>\n#include <stdio.h>\n#include "{header}"\nint main() {{{prints}}}'
    )
    with tempfile.TemporaryDirectory() as folder:
        command = [os.environ.get("CC", "cc"), "-xc", "-", "-o", f"{folder}/print"]
        subprocess.run(command, input=source, text=True, check=True)
        return list(map(int, subprocess.check_output([f"{folder}/print"]).split()))


def aclnn_functions():
    """Those that the stand-in both declares and exports."""
    command = [sys.executable, "-m", "opconform", "aclnn-home"]
    home = Path(subprocess.check_output(command, text=True).strip())
    libraries = [ctypes.CDLL(str(path)) for path in home.glob("lib64/*.so")]
    text = "".join(path.read_text() for path in home.rglob("*.h"))
    declared = sorted(set(re.findall(r"\b(acl\w+)\(", text)))
    yield "C aclnn-cpu", {"holds": [n for n in declared if any(hasattr(x, n) for x in libraries)]}


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in facts().items())
    print("{", ",\n".join(lines), "}", sep="\n")
