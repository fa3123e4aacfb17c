"""Turns the text of `--backend` into a backend."""

import pkgutil

from opconform import _float_modes
from opconform._backends.base import Backend
from opconform._errors import UsageError, hint

# Name to class and usage. Classes are imported on demand, as some pull in a whole framework.
_BUILT_IN = {
    "cpu": ("opconform._backends.native:NativeBackend", "cpu"),
    "lib": ("opconform._backends.native:NativeBackend", "lib:FILE.so"),
    "torch": ("opconform._backends.torch.backend:TorchBackend", "torch[:DEVICE]"),
    "aclnn": ("opconform._backends.aclnn:AclnnBackend", "aclnn"),
    "aclnn-cpu": ("opconform._backends.aclnn:StandInBackend", "aclnn-cpu"),
    "mxnet": ("opconform._backends.mxnet:MXNetBackend", "mxnet:FILE.so"),
    "py": ("opconform._backends.python:PythonBackend", "py:FILE.py"),
}


def load_backend(spec: str) -> Backend:
    name, _, argument = spec.partition(":")
    if name not in _BUILT_IN:
        known = ", ".join(usage for _, usage in _BUILT_IN.values())
        raise UsageError(f"unknown backend {name!r} (there are {known}){hint(name, _BUILT_IN)}")
    target, usage = _BUILT_IN[name]
    if "[" not in usage and bool(argument) != (":" in usage):
        raise UsageError(f"write this backend as {usage}")
    try:
        with _float_modes.loading():
            factory = pkgutil.resolve_name(target)
            backend: Backend = factory(argument) if argument else factory()
    except Exception as error:
        raise UsageError(f"cannot load backend {spec}: {error}") from None
    return backend
