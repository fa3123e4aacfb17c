"""Opens ONNX Runtime's sessions, and tidies its messages."""

import re
from typing import Any

import onnxruntime

_FATAL = 4  # the level of logging: errors come back as exceptions anyway
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Error in execution: |Non-zero status code .*?Message: "
    r"|/?(\w[\w.-]*/)*\w+\.(cc|h|cpp):\d+ (.*?\)( const)?( \[with .*?\])? (?=[^\s:]))?"
)


def session_for(model: bytes, data_folder: str = "") -> Any:
    """It runs on the caller's thread, and runs the nodes as they are written."""
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(_FATAL)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = _FATAL
    if data_folder:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, data_folder)
    providers = ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)


def message_of(error: Exception) -> str:
    return _NOISE.sub("", " ".join(str(error).split()))[:300]
