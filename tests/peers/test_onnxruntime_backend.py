"""The ONNX Runtime adapter itself. `nox -s peers` runs the whole catalogue on it."""

import importlib.util
import re

import pytest

import opref
from opconform._backends import load_backend
from opconform._data.declared_cases import sample_case
from opconform._judge.verdict import judge_case
from opconform._mappings.names import contracts_named
from opconform._mappings.onnx.translation import records
from opconform._model.call_facts import Blindness
from opconform._model.errors import UsageError
from opconform._model.result import Status
from opconform._model.settings import Settings
from opconform._probes import probes
from opconform._suite.onnx_names import contracts_for
from opref.spec import Sample
from support.harness import ROOT

pytestmark = pytest.mark.peers
onnx = pytest.importorskip("onnx")
from opconform._backends.onnxruntime import sessions  # noqa: E402
from opconform._backends.onnxruntime.binding import BoundBuffers  # noqa: E402


def judged(name, shapes, inputs, outputs=None, backend=None):
    op = opref.get(name)
    signature = next(
        s for s in op.signatures if s.inputs == inputs and outputs in (None, s.outputs)
    )
    case = sample_case(op, "case", Sample(shapes), signature).with_options(diagnosed=False)
    return judge_case(case, op, backend or load_backend("onnxruntime"), Settings())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "int4"])
def test_the_guards_see_its_own_stores(dtype, monkeypatch):
    call = "cast", ((5, 7),), ("int8",), (dtype,)
    right = judged(*call)
    assert (right.status, right.call.blind) == (Status.PASS, ())
    address = BoundBuffers._output_address
    monkeypatch.setattr(BoundBuffers, "_output_address", lambda self, y: address(self, y) + 2)
    assert "out-of-bounds" in {finding.kind for finding in judged(*call).findings}


def test_it_reads_the_guarded_inputs(monkeypatch):
    address = BoundBuffers._input_address
    monkeypatch.setattr(BoundBuffers, "_input_address", lambda self, x: address(self, x) + 4)
    result = judged("neg", ((1,),), ("float32",))
    assert "dirty-read" in {finding.kind for finding in result.findings}


def test_what_it_cannot_do_is_unsupported_with_the_reason():
    op, backend = opref.get("neg"), load_backend("onnxruntime")
    results = [judge_case(x, op, backend, Settings()) for x in probes(op, ["layout", "alias"])]
    reasons = {r.findings[0].message for r in results if r.status is not Status.PASS}
    assert {"ONNX has no strides", "ONNX has no operators that work in place"} <= reasons
    assert {r.status for r in results} == {Status.PASS, Status.UNSUPPORTED}
    (finding,) = judged("acos", ((3,),), ("bfloat16",)).findings
    assert finding.message == "ONNX Runtime has no kernel for Acos of bfloat16"
    assert "no single operator" in backend.lacks(opref.get("hardtanh_grad"))


def test_an_output_that_onnx_lacks_goes_unjudged_and_is_reported():
    result = judged("rms_norm", ((3, 8), (8,)), ("float32", "float32"))
    assert (result.status, result.call.blind) == (Status.PASS, (Blindness.OMITTED,))


def test_one_session_serves_every_shape(monkeypatch):
    opened, session_for = [], sessions.session_for
    monkeypatch.setattr(sessions, "session_for", lambda m: opened.append(m) or session_for(m))
    backend = load_backend("onnxruntime")
    for shape in ((3,), (2, 5), ()):
        assert judged("neg", (shape,), ("float32",), backend=backend).status is Status.PASS
    assert len(opened) == 1


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"onnxruntime is not installed: .*\[onnxruntime\]"):
        load_backend("onnxruntime")


def test_onnx_s_names_select_contracts():
    assert contracts_named("Conv", opref.operators()) == ["conv1d", "conv2d", "conv3d"]
    assert contracts_named("QGemm", opref.operators()) == ["quantized_gemm"]
    # Elsewhere these are CANN's and PyTorch's names for other contracts.
    assert contracts_for(["Div", "Sum", "relu"], [], []) == ["real_div", "add_n", "relu"]


def test_the_guide_counts_the_operators_and_lists_those_left_out():
    every = {s.name for s in onnx.defs.get_all_schemas_with_history() if not s.domain}
    mapped = every & {record.name for record in records()}
    page = (ROOT / "docs/guide/onnx.md").read_text()
    section = page[page.index("## Which operators have contracts") :].split("\n## ")[0]
    rows = "".join(line for line in section.splitlines() if line.startswith("|"))
    assert len(mapped) >= 170
    assert f"{len(mapped)} of the {len(every)} operators" in section
    assert set(re.findall(r"`(\w+)`", rows)) == every - mapped
