"""A kernel is probed in full in the dtypes that it takes, whichever those are."""

import subprocess
import sys

import pytest

import opref
from opconform import Unsupported, verify
from opconform._probes import probes
from support.harness import opconform
from support.processes import cluster

# For bfloat16 alone, and wrong only at a length that no other dtype than the main one gets.
KERNEL = """
def neg(x):
    with open("seen.txt", "a") as seen:
        print(x.dtype.name, file=seen)
    if x.dtype.name != "bfloat16" {also}:
        raise {error}
    return x if x.shape[-1:] == (512,) else -x
"""
ONLY_BFLOAT16 = KERNEL.format(also="", error="NotImplementedError")
RIGHT_BUT_FOR_ONE = """
def neg(x):
    return x if x.dtype.name == "bfloat16" and x.shape[-1:] == (512,) else -x
"""
RUN = ("run", "--op=neg", "--backend=py:k.py", "--jobs=1")
LENGTH_512 = "--case=probe/neg/dimension/*N=512"
WRONG = "probe/neg/dimension/bfloat16/lead1=2,N=512"


def run(folder, kernel, *words):
    (folder / "k.py").write_text(kernel)
    return opconform(folder, *RUN, *words)


@pytest.mark.parametrize(
    ("also", "error"),
    [("", "NotImplementedError"), ("", "TypeError"), ("or x.size % 64", "NotImplementedError")],
    ids=["declines", "refuses", "takes whole tiles only"],
)
def test_the_first_dtypes_that_a_backend_takes_get_every_probe(tmp_path, also, error):
    done = run(tmp_path, KERNEL.format(also=also, error=error), LENGTH_512)
    assert done.header["in_full"] == {"neg": "bfloat16"}
    assert done.statuses()[WRONG] == "fail"


def test_a_profile_keeps_the_trials_from_a_dtype_that_it_lacks(tmp_path):
    profile = 'format = 1\n[[profile.lacks]]\ndtype = ["float32", "float16"]\n'
    (tmp_path / "p.toml").write_text(profile)
    done = run(tmp_path, ONLY_BFLOAT16, LENGTH_512, "--expect=p.toml")
    assert done.statuses()[WRONG] == "fail"
    assert set((tmp_path / "seen.txt").read_text().split()) == {"bfloat16"}


def test_thorough_probes_each_dtype_in_full_and_an_id_needs_no_flag(tmp_path):
    usual = run(tmp_path, RIGHT_BUT_FOR_ONE, LENGTH_512)
    assert (usual.code, "in_full" in usual.header) == (0, False)
    thorough = run(tmp_path, RIGHT_BUT_FOR_ONE, LENGTH_512, "--thorough")
    assert thorough.statuses().items() > usual.statuses().items()
    assert [name for name, x in thorough.statuses().items() if x != "pass"] == [WRONG]
    (tmp_path / "results.jsonl").rename(tmp_path / "first.jsonl")
    for words in (["--case", WRONG], ["--rerun-failed=first.jsonl"]):
        again = run(tmp_path, RIGHT_BUT_FOR_ONE, *words)
        assert again.statuses() == {WRONG: "fail"}
        assert again.results[WRONG]["findings"][0] == thorough.results[WRONG]["findings"][0]


def test_a_rerun_keeps_its_probes_when_the_kernel_gains_a_dtype(tmp_path):
    run(tmp_path, ONLY_BFLOAT16, LENGTH_512)
    (tmp_path / "results.jsonl").rename(tmp_path / "first.jsonl")
    again = run(tmp_path, "def neg(x):\n    return -x\n", "--rerun-failed=first.jsonl")
    assert (again.code, again.statuses()) == (0, {WRONG: "pass"})


def test_no_trial_has_a_dtype_that_was_left_out(tmp_path):
    done = run(tmp_path, ONLY_BFLOAT16, "--dtype=bfloat16", "--quick")
    assert set((tmp_path / "seen.txt").read_text().split()) == {"bfloat16"}
    assert "--thorough makes them in every dtype" in done.err


@pytest.mark.parametrize(("length", "stale"), [(512, False), (500, True)])
def test_an_entry_for_such_a_probe_is_not_stale_in_a_run_without_it(tmp_path, length, stale):
    entry = f'[[known]]\nop = "neg"\ncases = "{WRONG[:-3]}{length}"\nreason = "the sign"\n'
    (tmp_path / "p.toml").write_text(f"format = 1\n{entry}")
    done = run(tmp_path, RIGHT_BUT_FOR_ONE, "--probes=none", "--expect=p.toml")
    assert ("invalid" in done.statuses().values()) == stale


@pytest.mark.parametrize(
    ("kernel", "flags"),
    [(ONLY_BFLOAT16, []), (RIGHT_BUT_FOR_ONE, ["thorough"])],
    ids=["by trial", "thorough"],
)
def test_pytest_collects_the_same_probes(tmp_path, kernel, flags):
    (tmp_path / "k.py").write_text(kernel)
    (tmp_path / "pytest.ini").write_text("")
    words = ["probes=neg", "backend=py:k.py", LENGTH_512.removeprefix("--"), *flags]
    command = [sys.executable, "-m", "pytest", "-q", *(f"--opconform-{word}" for word in words)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed" in done.stdout
    assert WRONG in done.stdout


def test_the_trials_run_on_a_cluster(tmp_path):
    with cluster(tmp_path, threads=1) as (address, _):
        done = run(tmp_path, ONLY_BFLOAT16, LENGTH_512, "--scheduler", address)
    assert (done.header["in_full"], done.statuses()[WRONG]) == ({"neg": "bfloat16"}, "fail")


@pytest.mark.parametrize(("name", "label"), [("hardtanh", "float16"), ("add_n", "bfloat16")])
def test_the_usual_probes_keep_their_meaning(name, label):
    op = opref.get(name)
    usual = {case.id: repr(case) for case in probes(op)}
    full = {case.id: repr(case) for case in probes(op, in_full=[label])}
    assert full.items() > usual.items()
    assert {case_id.split("/")[3] for case_id in full.keys() - usual.keys()} == {label}


@pytest.mark.parametrize("codes", ["int8", "float8_e4m3fn"])
def test_a_quantiser_with_one_dtype_of_codes_gets_every_probe_in_it(codes):
    def kernel(x, smooth, **attrs):
        if attrs["dst_type"] != codes:
            raise Unsupported("it has one dtype of codes")
        return opref.dynamic_quant(x, smooth, **attrs)

    chosen = {
        "dtypes": ["bfloat16"],
        "cases": [f"probe/*/size/bfloat16-{codes}-*/33*"],
        "isolate": False,
    }
    report = verify(kernel, "dynamic_quant", **chosen)
    assert report.ok
    assert report.coverage.judged == report.coverage.cases > 0
