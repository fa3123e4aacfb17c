"""An empty tensor costs nothing, however long its other dimensions are."""

import subprocess
import sys

from support.harness import ROOT

_EVERY_OPERATOR = """
import opref
from opconform._backends import load_backend
from opconform._backends.base import TakesEncoded
from opconform._judge.verdict import judge_case
from opconform._model.settings import Settings
from opconform._probes.builder import ProbeBuilder
from support.kernels import Kernel, right

class AnyDtype(Kernel, TakesEncoded): ...

cpu = load_backend("cpu")
for op in opref.operators().values():
    backend = AnyDtype(right) if cpu.lacks(op) else cpu
    builder = ProbeBuilder(op)
    for shape in [(2**40, 0), (0, 2**40), (2**20, 0, 2**20), (0, 2**20, 2**20)]:
        for draft in builder.calls(builder.main, shape):
            if all(tensor.size < 100 for tensor in draft.case.tensors):
                print(op.name, draft.case.id, end=" ", flush=True)
                result = judge_case(draft.case, op, backend, Settings())
                # The losses leave a mean of no elements open.
                attrs = {a.name: a.default for a in op.attrs} | dict(draft.case.attrs)
                is_mean = attrs.get("reduction") in ("mean", "batchmean")
                # Nor is anything left to judge if the only output with elements is undefined.
                is_partial = any(part.partial for part in op.outputs)
                is_open = (is_mean or is_partial) and result.status == "inconclusive"
                print(*(f.message for f in result.findings), "pass" if is_open else result.status)
"""


def test_no_kernel_or_reference_walks_through_empty_slices():
    # In a process of its own, since a call that does not return cannot be interrupted.
    command = [sys.executable, "-c", _EVERY_OPERATOR]
    try:
        out = subprocess.check_output(command, cwd=ROOT / "tests", timeout=120)
    except subprocess.TimeoutExpired as hang:
        out = hang.stdout
    lines = out.decode().splitlines()
    assert [line for line in lines if not line.endswith(" pass")] == []
    assert {"softmax_v2", "cumsum"} <= {line.split()[0] for line in lines}
