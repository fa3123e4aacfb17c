"""ONNX Runtime's sessions, and what its errors mean."""

import re
from typing import Any

import onnxruntime

from opconform._backends.base import Rejected, Unsupported
from opconform._mappings.onnx.operands import Node
from opconform._onnx.writing import models_of

_MOST_KEPT = 256
_FATAL = 4  # the level of logging: errors come back as exceptions anyway
# How it says that it lacks a dtype, a rank or a value of an attribute.
_LACKS = re.compile(
    r"NOT_IMPLEMENTED|Type Error: Type|not (yet |currently )?(supported|implemented)|unsupported"
    r"|only support|supports? only|(does not|doesn't|do not|don't) support|No Op registered"
    r"|official support for domain",
    re.IGNORECASE,
)
_NO_KERNEL = re.compile(r"Could not find an implementation|Type Error: Type|Kernel not found")
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Error in execution: |Non-zero status code .*?Message: "
    r"|/?(\w[\w.-]*/)*\w+\.(cc|h|cpp):\d+ (.*?\)( const)?( \[with .*?\])? (?=[^\s:]))?"
)


def session_for(model: bytes | str) -> Any:
    """It runs on the caller's thread, and runs the nodes as they are written."""
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(_FATAL)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = _FATAL
    providers = ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)


def message_of(error: Exception) -> str:
    return _NOISE.sub("", " ".join(str(error).split()))[:300]


def answer(error: Exception, node: Node) -> Unsupported | Rejected:
    if _NO_KERNEL.search(str(error)):
        dtypes = ", ".join(dict.fromkeys(x.dtype for x in node.inputs if x))
        return Unsupported(f"ONNX Runtime has no kernel for {node.name} of {dtypes}")
    if re.search("No Op registered|official support for domain", str(error)):
        return Unsupported(f"ONNX Runtime does not know {node.name}")
    kind = Unsupported if _LACKS.search(str(error)) else Rejected
    return kind(f"ONNX Runtime's {node.name}: {message_of(error)}")


class Sessions:
    """One session serves every call that differs in shapes and values alone."""

    def __init__(self) -> None:
        self._kept: dict[str, Any] = {}

    def get(self, node: Node) -> Any:
        dtypes = [x and x.dtype for x in (*node.inputs, None, *node.outputs)]
        key = repr((node.name, node.opset, node.attrs, dtypes))
        if "seed" in node.attrs:  # a session goes on drawing where it left off
            self._kept.pop(key, None)
        found = self._opened(key, node, shapes=False)
        if isinstance(found, Exception):
            # An operator that is a function of others may need shapes to be expanded.
            key += repr([x and x.shape for x in node.inputs])
            found = found if _is_final(found) else self._opened(key, node, shapes=True)
        if isinstance(found, Exception):
            raise answer(found, node)
        return found

    def _opened(self, key: str, node: Node, *, shapes: bool) -> Any:
        """The session, or why there is none."""
        if key not in self._kept:
            if len(self._kept) >= _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
            self._kept[key] = _open(node, shapes)
        return self._kept[key]


def _is_final(error: Exception) -> bool:
    return "Type Error: Type" in str(error)


def _open(node: Node, shapes: bool) -> Any:
    errors: list[Exception] = []
    for model in models_of(node, shapes=shapes):
        try:
            return session_for(model)
        except Exception as error:
            errors.append(error.with_traceback(None))
    # An opset that it does not know says least.
    errors.sort(key=lambda error: "official support for domain" in str(error))
    return errors[0] if errors else ValueError(f"{', '.join(node.attrs)} are not supported")
