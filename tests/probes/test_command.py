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

    def run(faulty, *words):
        words = ("run", *words, "--backend", f"lib:{library}", "--jobs", 1)
        return opconform(folder, *words, env={"FAULTY": "1"} if faulty else None)

    return run


def messages(result, kind):
    return [finding["message"] for finding in result["findings"] if finding["kind"] == kind]


def test_a_right_library_passes_the_probes_and_the_rows(run):
    done = run(False, "--op", "neg", "--huge-offsets")
    passed = [result for result in done.results.values() if result["status"] == "pass"]
    probes = [result for result in passed if result["id"].startswith(NEG)]
    assert done.code == 0
    assert len(passed) > len(probes) > 100
    assert {(result["file"], result["line"]) for result in probes} == {(None, None)}
    assert {"huge-offset", "invalid", "fence"} <= {result["id"].split("/")[2] for result in probes}


DEATHS = {
    "oob-read": (NEG + "fence/float32/after-67", "read past the end of input x"),
    "oob-write": (NEG + "fence/float32/before-1", "stores outside"),
    "misaligned": (NEG + "fence/float32/after-4099", "right when aligned"),
    "empty": (NEG + "empty/float32/10x0", "a dimension is 0"),
    "rank-edge": (NEG + "rank/float32/2x3x2x1x2x3x2x5", "wrong at rank 8"),
    "div-trap": ("probe/floor_div/unspecified/int32/edges", "integer division traps"),
}
NULL, DEEP = (f"{NEG}invalid/float32/{name}" for name in ("x-null", "rank-9"))
MODES, SUBNORMAL = NEG + "fp-env/float32/kept", NEG + "value/float32/subnormal"


@pytest.fixture(scope="module")
def faulty(run):
    ids = (*(case for case, _ in DEATHS.values()), NULL, DEEP, MODES, SUBNORMAL)
    return run(True, *(f"--case={case}" for case in ids)).results


@pytest.mark.parametrize("fault", DEATHS)
def test_a_crash_is_explained(faulty, fault):
    case, text = DEATHS[fault]
    (cause,) = (finding for finding in faulty[case]["findings"] if finding["kind"] == "cause")
    assert (faulty[case]["status"], cause["detail"]["class"]) == ("crash", fault)
    assert text in cause["message"]


def test_flush_to_zero_set_on_loading_fails_one_probe_and_is_undone(faulty):
    assert messages(faulty[MODES], "fp-env") == ["loading the backend left flush-to-zero set"]
    assert faulty[SUBNORMAL]["status"] == "pass"


def test_an_invalid_call_must_get_the_contracts_status(faulty):
    assert "161002, where the contract says 161001" in messages(faulty[NULL], "wrong-status")[0]
    assert "rank 9" in messages(faulty[DEEP], "not-refused")[0]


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
    dense = [r for r in lost if r["call"]["layouts"] == ["dense"]]
    assert again["elements"] == min(result["elements"] for result in dense)
    assert again["findings"] == done.results[again["id"]]["findings"]
