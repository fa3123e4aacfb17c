"""The Triton and torch.library examples pass as they are, and fail with a planted fault."""

import os
import runpy
import subprocess
import sys

import pytest

from support.harness import ROOT

pytestmark = pytest.mark.peers
SWIGLU = ROOT / "examples/triton/swiglu.py"
SOFTCAP = ROOT / "examples/torch_library/softcap.py"


def run(script):
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)


def planted(example, folder, right, wrong, keywords):
    """A copy with one fault, whose call of `verify` has `keywords` too."""
    text = example.read_text()
    assert text.count(right) == text.count("quick=True") == 1
    copy = folder / example.name
    copy.write_text(text.replace(right, wrong).replace("quick=True", f"quick=True, {keywords}"))
    return copy


@pytest.mark.parametrize("example", [SWIGLU, SOFTCAP], ids=lambda path: path.stem)
def test_an_example_passes(example):
    done = run(example)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith(f"PASSED {example.stem}")
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("right", "wrong", "group", "said"),
    [
        # One element too many, which lands in the guard.
        ("index < count", "index <= count", "dtype", "out-of-bounds"),
        ("column * up_strides[1]", "column", "layout", "elements of y are wrong"),
    ],
    ids=["mask", "stride"],
)
def test_a_fault_in_the_triton_kernel_is_caught(tmp_path, right, wrong, group, said):
    done = run(planted(SWIGLU, tmp_path, right, wrong, f"isolate=False, cases=['*/{group}/*']"))
    assert done.returncode == 1
    assert done.stdout.startswith("FAILED swiglu")
    assert said in done.stdout


@pytest.mark.parametrize(
    ("right", "wrong", "failing"),
    [
        (".div_(cap)", ".div_(cap * 1.001)", {"softcap"}),
        ("/ ctx.cap).square()", "/ ctx.cap).abs()", {"softcap_backward"}),
        ("grad_x.sum_to_size", "grad.sum_to_size", {"softcap_backward"}),
    ],
    ids=["scale", "slope", "bias"],
)
def test_a_fault_in_the_registered_operator_is_caught(tmp_path, right, wrong, failing):
    copy = planted(SOFTCAP, tmp_path, right, wrong, "isolate=False, cases=['*/dtype/float32*']")
    copy.write_text(copy.read_text().replace("report.assert_ok()", ""))
    report = runpy.run_path(str(copy), run_name="__main__")["report"]
    assert {failure.id.split("/")[1] for failure in report.failures} == failing
