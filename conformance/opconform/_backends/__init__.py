"""Turns the text of `--backend` into a backend."""

import pkgutil

from opconform._backends import float_modes
from opconform._backends.base import Backend
from opconform._model.errors import UsageError, hint

# Name to class and usage. Classes are imported on demand, as some pull in a whole framework.
_BUILT_IN = {
    "cpu": ("opconform._backends.native:NativeBackend", "cpu"),
    "lib": ("opconform._backends.native:NativeBackend", "lib:FILE.so"),
    "cfunc": ("opconform._backends.cfunc.backend:CFunctionsBackend", "cfunc:FILE.so"),
    "torch": ("opconform._backends.torch.backend:TorchBackend", "torch[:DEVICE]"),
    "aclnn": ("opconform._backends.aclnn:AclnnBackend", "aclnn"),
    "aclnn-cpu": ("opconform._backends.aclnn:StandInBackend", "aclnn-cpu[:FILE.so]"),
    "golden": ("opconform._backends.golden:GoldenBackend", "golden"),
    "mxnet": ("opconform._backends.mxnet:MXNetBackend", "mxnet:FILE.so"),
    "onnxruntime": ("opconform._backends.onnxruntime:load", "onnxruntime"),
    "py": ("opconform._backends.python:PythonBackend", "py:FILE.py"),
    "torchfn": (
        "opconform._backends.torch.functions:TorchFunctionsBackend",
        "torchfn:FILE.py[:DEVICE]",
    ),
}


def load_backend(spec: str) -> Backend:
    name, _, argument = spec.partition(":")
    target, usage = _BUILT_IN.get(name) or _registered(name)
    takes_one, needs_one = ":" in usage, ":" in usage.partition("[")[0]
    if (argument and not takes_one) or (needs_one and not argument):
        raise UsageError(f"write this backend as {usage}")
    try:
        with float_modes.loading():
            factory = pkgutil.resolve_name(target)
            backend = factory(argument) if argument else factory()
    except Exception as error:
        raise UsageError(f"cannot load backend {spec}: {error}") from None
    if not isinstance(backend, Backend):
        raise UsageError(f"cannot load backend {spec}: {target} gives no opconform.Backend")
    return backend


def _registered(name: str) -> tuple[str, str]:
    """The class and usage of a backend that another distribution provides."""
    from importlib.metadata import entry_points  # slow to import, and seldom needed

    points = entry_points(group="opconform.backends")
    targets = sorted({f"{point.module}:{point.attr}" for point in points.select(name=name)})
    if len(targets) > 1:
        raise UsageError(f"backend {name!r} is registered twice: {' and '.join(targets)}")
    if not targets:
        others = sorted(points.names - _BUILT_IN.keys())
        known = ", ".join([*(usage for _, usage in _BUILT_IN.values()), *others])
        suggestion = hint(name, [*_BUILT_IN, *others])
        if name.endswith((".py", ".so")):
            suggestion = f"; did you mean {'py' if name.endswith('.py') else 'lib'}:{name}?"
        elif name.endswith(".cfunc"):
            suggestion = f"; did you mean cfunc:{name}?"
        raise UsageError(f"unknown backend {name!r} (there are {known}){suggestion}")
    return targets[0], f"{name}[:ARGUMENT]"
