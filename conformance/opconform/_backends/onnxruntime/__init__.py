"""`onnxruntime`: ONNX Runtime's CPU kernels, each call as a model of one node."""

from opconform._backends.base import Backend
from opconform._onnx import require


def load() -> Backend:
    require("onnxruntime", "onnx")
    from opconform._backends.onnxruntime.backend import OnnxRuntimeBackend

    return OnnxRuntimeBackend()
