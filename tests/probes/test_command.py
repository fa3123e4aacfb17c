"""Probes through `opconform run`, on a native library: crashes, refusals, groups and selection."""

import shlex
from pathlib import Path

import pytest

from support.harness import compile_library, opconform

NEG = "probe/neg/"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probes")
    library = compile_library(Path(__file__).with_name("faulty.c"), folder)

    def run(fault, *words):
        words = ("run", *words, "--backend", f"lib:{library}", "--jobs", 1)
        return opconform(folder, *words, env={"FAULT": fault})

    return run


def messages(result, kind):
    return [finding["message"] for finding in result["findings"] if finding["kind"] == kind]


def test_a_right_library_passes_the_probes_and_the_rows(run):
    done = run("none", "--op", "neg", "--huge-offsets")
    passed = [result for result in done.results.values() if result["status"] == "pass"]
    probes = [result for result in passed if result["id"].startswith(NEG)]
    assert done.code == 0
    assert len(passed) > len(probes) > 100
    assert {(result["file"], result["line"]) for result in probes} == {(None, None)}
    assert {"huge-offset", "invalid", "fence"} <= {result["id"].split("/")[2] for result in probes}


@pytest.mark.parametrize(
    ("fault", "case", "status", "text"),
    [
        ("oob-read", NEG + "fence/float32/after-67", "crash", "read past the end of input x"),
        ("oob-write", NEG + "fence/float32/before-67", "crash", "stores outside"),
        ("misaligned", NEG + "fence/float32/after-67", "crash", "right when aligned"),
        ("empty", NEG + "empty/float32/10x0", "crash", "a dimension is 0"),
        ("rank-edge", NEG + "rank/float32/2x3x2x1x2x3x2x5", "crash", "wrong at rank 8"),
        ("div-trap", "probe/floor_div/value/int32/zero", "crash", "integer division traps"),
        ("fp-env", NEG + "fp-env/float32/kept", "fail", "floating-point modes"),
    ],
)
def test_a_death_or_a_changed_mode_is_explained(run, fault, case, status, text):
    healthy = NEG + "value/float32/subnormal"
    done = run(fault, "--case", case, "--case", healthy)
    result = done.results[case]
    (cause,) = (finding for finding in result["findings"] if finding["kind"] == "cause")
    assert (result["status"], cause["detail"]["class"]) == (status, fault)
    assert text in cause["message"]
    assert (done.results[healthy]["status"] == "pass") == (fault != "oob-write")


def test_an_invalid_call_must_get_the_contracts_status(run):
    null, deep = (f"{NEG}invalid/float32/{name}" for name in ("x-null", "rank-9"))
    results = run("status", "--case", null, "--case", deep).results
    assert "161002, where the contract says 161001" in messages(results[null], "wrong-status")[0]
    assert "rank 9" in messages(results[deep], "not-refused")[0]


def test_failures_with_one_cause_print_as_one_group(tmp_path):
    (tmp_path / "k.py").write_text(
        "import numpy\ndef relu(x): return numpy.fmax(x, 0) + x.dtype.type(0)\n"
    )
    done = opconform(tmp_path, "run", "--op", "relu", "--backend", "py:k.py", "--probes", "only")
    failed = [result for result in done.results.values() if result["status"] == "fail"]
    lost = [r for r in failed if any(f["detail"].get("class") == "nan-lost" for f in r["findings"])]
    assert len(lost) > 5
    assert f"{len(lost)} cases fail with the cause nan-lost (relu; bfloat16, float16, " in done.out
    assert done.out.count("cause (nan-lost)") == 1
    assert done.results["probe/relu/invalid/float32/x-null"]["status"] == "unsupported"

    group = done.out[done.out.index("cases fail with the cause nan-lost") :]
    words = shlex.split(next(line for line in group.splitlines() if "rerun: " in line))
    (again,) = opconform(tmp_path, *words[words.index("opconform") + 1 :]).results.values()
    assert again["elements"] == min(result["elements"] for result in lost)
    assert again["findings"] == done.results[again["id"]]["findings"]
