"""A team's own operators and Python kernels, from `new-op` to a verdict."""

import shlex
import subprocess

import pytest

from support.harness import opconform


@pytest.fixture
def scaffold(tmp_path):
    made = opconform(tmp_path, "new-op", "my_gate", results=False)
    assert made.code == 0
    return tmp_path / "my_gate", made.out


def test_the_scaffold_passes_the_commands_that_it_prints(scaffold):
    folder, printed = scaffold
    commands = [
        shlex.split(line, comments=True) for line in printed.split("Try it:")[1].splitlines()
    ]
    counts = []
    for program, *words in filter(None, commands[2:]):
        if program == "cc":
            subprocess.run([program, *words, "-Wall", "-Wextra", "-Werror"], cwd=folder, check=True)
        else:
            run = opconform(folder, *words)
            assert (run.code, set(run.statuses().values())) == (0, {"pass"}), run.out
            counts.append(len(run.results))
    assert counts[:2] == [8, 8]
    assert counts[2] > 50


def test_its_probes_catch_a_wrong_kernel_and_the_rerun_names_the_plugin(scaffold):
    folder, _ = scaffold
    kernel = folder / "kernel.py"
    kernel.write_text(kernel.read_text().replace("x <= 0", "~(x > 0)"))  # loses NaN
    run = opconform(folder, "run", "--op", "my_gate", "--plugin", ".", "--backend", "py:kernel.py")
    assert run.code == 1
    assert "--plugin ." in run.out


def test_the_other_commands_take_its_plain_reference(scaffold):
    folder, _ = scaffold
    reference = folder / "my_gate.py"
    reference.write_text(reference.read_text().replace("    dtypes", '    compute="own", dtypes'))

    def out(*words):
        run = opconform(folder, *words, "--plugin", "my_gate.py", results=False)
        assert run.code == 0, run.out + run.err
        return " ".join(run.out.split())

    contract = out("ops", "my_gate")
    assert "Formula def my_gate(x, scale=1.0): return np.where(" in contract
    assert "computes in the tensors' own dtype" in contract
    assert "8 ok" in out("check", "my_gate.csv")
    out("gen-data", "my_gate", "3,5", "--out", "data")
    (folder / "data/output_0_y.bin").write_bytes((folder / "data/golden_0_y.bin").read_bytes())
    assert "1 pass" in out("compare-data", "data")


def test_new_op_overwrites_nothing(scaffold):
    folder, _ = scaffold
    (folder / "kernel.c").write_text("mine")
    for name in ("my_gate", "relu", "../x", "kernel", "np"):
        assert opconform(folder.parent, "new-op", name, results=False).code == 2
    assert (folder / "kernel.c").read_text() == "mine"


def test_a_broken_declaration_fails_its_own_rows_only(scaffold):
    folder, _ = scaffold
    with (folder / "my_gate.py").open("a") as file:
        file.write("import absent_package\n")
    with (folder / "my_gate.csv").open("a") as file:
        file.write('other,relu,"(3,)",float32\n')
    run = opconform(folder, "run", "my_gate.csv", "--plugin", "my_gate.py")
    assert run.statuses().pop("other") == "pass"
    assert list(run.statuses().values()).count("error") == 8
    assert "my_gate.py:16: ModuleNotFoundError" in run.out


KERNELS = """
import numpy as np

def hardtanh(x, min_val, max_val, out):
    out[...] = np.clip(x, min_val, max_val)

def hardtanh_grad(x, grad, out):
    out.base[: out.nbytes] = 0  # as if the output were dense

def relu(x):
    return np.maximum(x.astype(np.float64), 0)

def neg(x):
    return 1 / 0

def abs(x):
    raise NotImplementedError("not yet")

def multi_adamw_update(weights, grads, mean, var, rescale_grad, **attrs):
    return weights, mean, var
"""
ROWS = """testcase_name,op_name,input_shapes,input_dtypes,layout,attributes
out,hardtanh,"(4,5)",float32,step,{'max_val':0.5}
dense_out,hardtanh_grad,"(4,5)",float32,step,
no_attribute,hardtanh_grad,"(4,5)",float32,,{'max_val':0.5}
wide,relu,"(4,5)",float32,,
raises,neg,"(4,5)",float32,,
declines,abs,"(4,5)",float32,,
absent,sign,"(4,5)",float32,,
lists,multi_adamw_update,"(4,5)",float32,,"{'lrs':[1],'wds':[0],'etas':[1],'rescale_grad':0}"
"""


def test_python_kernels(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "rows.csv").write_text(ROWS)
    run = opconform(tmp_path, "run", "rows.csv", "--backend", "py:kernels.py")
    assert run.statuses() == {
        **dict.fromkeys(["out", "lists"], "pass"),
        **dict.fromkeys(["dense_out", "wide", "raises"], "fail"),
        **dict.fromkeys(["no_attribute", "declines", "absent"], "unsupported"),
    }
    assert "y is float64 (4, 5), not float32 (4, 5)" in run.out
    assert "kernels.py:14: ZeroDivisionError" in run.out
