"""Runs the code blocks that stdin lists as JSON, each in a process of its own, and prints as JSON
what each of them printed or died of. The argument is the library that they import."""

import json
import os
import signal
import sys
import tempfile

import numpy as np

# numpy 2 has dropped these. MXNet names them as it loads, and no example reaches them.
GONE = """
Inf NAN NINF NZERO NaN PINF PZERO alltrue in1d mirr msort npv pmt ppmt product pv rate round_
sometrue trapz
"""


def outcome(block):
    with tempfile.TemporaryFile("w+") as printed:
        if not (child := os.fork()):
            sys.stdout = printed
            try:
                exec(block, {})
            except Exception as error:
                print(f"raises {type(error).__name__}")
            printed.flush()
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        printed.seek(0)
        death = [f"dies of {signal.Signals(-code).name}" if code < 0 else f"exits with {code}"]
        return printed.read().splitlines() + death * bool(code)


if __name__ == "__main__":
    if sys.argv[1] == "mxnet":
        for name in GONE.split():
            vars(np).setdefault(name, lambda: None)
    if sys.argv[1] == "onnxruntime":
        __import__("onnx")
    __import__(sys.argv[1])
    print(json.dumps([outcome(block) for block in json.load(sys.stdin)]))
