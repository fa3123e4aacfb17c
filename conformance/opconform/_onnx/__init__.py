"""ONNX's own formats. Its modules import onnx, so they are imported only on demand."""

import importlib.util

from opconform._model.errors import UsageError


def require(*packages: str) -> None:
    for package in packages:
        if importlib.util.find_spec(package) is None:
            raise UsageError(f'{package} is not installed: pip install "opconform[onnxruntime]"')
