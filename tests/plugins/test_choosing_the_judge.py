"""Rows that have both a contract and a golden plug-in."""

import pytest

from support.harness import opconform

GOLDENS = """
import numpy as np
__golden__ = {"kernel": {"neg": "neg", "sub": "swapped", "reciprocal": "doubled", "abs": "broken",
                         "reduce_sum": "total", "square": "short", "add_rms_norm": "first_only",
                         "sign": "needy"}}
__input__ = {"kernel": {"sub": "equal_inputs"}}
def neg(x, **kwargs):
    return [-x]
def swapped(x1, x2, **kwargs):
    return [x2 - x1]
def equal_inputs(x1, x2, **kwargs):
    return [x1, x2 * 0 + 3]
def doubled(x, **kwargs):
    return [2 * x]
def broken(x, **kwargs):
    raise ValueError("no such case")
def total(x, axes, *, keep_dims=False, **kwargs):
    return x.sum(tuple(axes), keepdims=keep_dims)
def short(x, **kwargs):
    return x[:2] ** 2
def first_only(x1, x2, gamma, *, epsilon=1e-6, **kwargs):
    x = x1 + x2
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * gamma
def needy(x, **kwargs):
    import a_package_that_nobody_has
"""
ROWS = """testcase_name,op_name,input_shapes,input_dtypes,attributes
neg,neg,"(5,)",float16,
sub,sub,"(5,),(5,)",float32,
reciprocal,reciprocal,"(5,)",float32,
abs,abs,"(5,)",float32,
sum,reduce_sum,"(3,5),(1,)","('float32','int32')",{'axes':[1]}
square,square,"(5,)",float32,
norm,add_rms_norm,"(3,8),(3,8),(8,)",float32,
sign,sign,"(5,)",float32,
relu,relu,"(5,)",float32,
"""
KERNELS = """
def sub(x1, x2):
    assert (x2 == 3).all()
    return x2 - x1
def reciprocal(x):
    return 1 / x
"""


@pytest.fixture
def run(tmp_path):
    for name, text in (("golden.py", GOLDENS), ("rows.csv", ROWS), ("k.py", KERNELS)):
        (tmp_path / name).write_text(text)
    return lambda *words: opconform(tmp_path, "run", "rows.csv", "--plugin=golden.py", *words)


def test_the_contracts_judge_the_goldens(run):
    done = run("--backend=golden")
    assert done.statuses() == {
        **dict.fromkeys(("neg", "sum", "norm"), "pass"),
        **dict.fromkeys(("sub", "reciprocal", "abs", "square"), "fail"),
        **dict.fromkeys(("sign", "relu"), "unsupported"),
    }
    for words in ("no such case", "it gives (2,) where square has (5,)", "a_package_that_nobody"):
        assert words in done.out


def test_a_golden_judges_a_released_contracts_rows_only_on_request(run):
    words = ("--backend=py:k.py", "--op=sub")
    assert run(*words).statuses() == {"sub": "fail"}
    assert run(*words, "--judge=golden").statuses() == {"sub": "pass"}


def test_the_bundled_kernels_are_called_by_the_contract_and_judged_by_the_golden(run):
    done = run("--judge=golden", *(f"--case={name}" for name in ("neg", "sub", "sum", "relu")))
    assert done.statuses() == {"neg": "pass", "sub": "fail", "sum": "pass", "relu": "pass"}
    assert "--judge golden" in done.out  # in the command that runs it again


def test_a_later_contract_judges_only_on_request(run):
    done = run("--backend=py:k.py", "--op=reciprocal", "--judge=contract")
    assert done.statuses() == {"reciprocal": "pass"}


def test_a_golden_takes_and_gives_uint1_eight_to_a_byte(tmp_path):
    (tmp_path / "golden.py").write_text("""
import numpy as np
__golden__ = {"kernel": {"relu_v2": "forward", "relu_grad_v2": "backward"}}
def forward(x):
    return np.where(x > 0, x, 0), np.packbits(x > 0, bitorder="little")
def backward(g, mask):
    return np.where(np.unpackbits(mask, bitorder="little"), g, 0)
""")
    (tmp_path / "rows.csv").write_text("""op_name,input_shapes,input_dtypes
relu_v2,"(24,)",float32
relu_grad_v2,"(24,),(24,)","(float32,uint1)"
""")
    done = opconform(tmp_path, "run", "rows.csv", "--plugin=golden.py", "--backend=golden")
    assert list(done.statuses().values()) == ["pass", "pass"], done.out


def test_of_two_goldens_for_one_name_the_nearer_is_taken(tmp_path):
    for folder, sign in (("a", "+"), ("b", "-")):
        (tmp_path / folder).mkdir()
        golden = f'__golden__ = {{"kernel": {{"neg": "f"}}}}\ndef f(x):\n    return {sign}x\n'
        (tmp_path / folder / "golden.py").write_text(golden)
        rows = f'testcase_name,op_name,input_shapes,input_dtypes\n{folder},neg,"(5,)",float32\n'
        (tmp_path / folder / "rows.csv").write_text(rows)
    done = opconform(tmp_path, "run", "a", "b", "--plugin=.", "--backend=golden")
    assert done.statuses() == {"a": "fail", "b": "pass"}


def test_a_blocked_tensor_reaches_the_golden_as_it_is_stored(tmp_path):
    golden = '__golden__ = {"kernel": {"neg": "f"}}\ndef f(x, input_ori_shapes):\n'
    golden += "    assert (x.shape, input_ori_shapes) == ((1, 1, 2, 2, 16), ((1, 3, 2, 2),))\n"
    (tmp_path / "golden.py").write_text(golden + "    return -x\n")
    columns = ("shapes", "dtypes", "formats", "ori_shapes", "ori_formats")
    head = ",".join(["op_name", *(f"{side}_{x}" for side in ("input", "output") for x in columns)])
    row = "neg" + ',"(1,1,2,2,16)",float16,NC1HWC0,"(1,3,2,2)",NCHW' * 2
    (tmp_path / "rows.csv").write_text(f"{head}\n{row}\n")
    done = opconform(tmp_path, "run", "rows.csv", "--plugin=golden.py", "--backend=golden")
    assert list(done.statuses().values()) == ["pass"], done.out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--backend=golden"], "--backend golden needs --plugin"),
        (["--judge=golden"], "--judge golden needs --plugin"),
        (["--backend=golden", "--judge=golden"], "is judged by the contracts"),
    ],
)
def test_a_run_that_would_compare_nothing_is_refused(tmp_path, words, cause):
    done = opconform(tmp_path, "run", *words)
    assert done.code == 2
    assert cause in done.err
