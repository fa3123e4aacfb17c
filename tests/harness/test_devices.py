"""Devices that are shared, broken, full or faulted, as the aclnn stand-in pretends them."""

import contextlib
from collections import Counter
from pathlib import Path

import pytest

from opconform._model.settings import Settings
from opconform._runner.cluster_side import ClusterJob
from opconform._runner.workers.pool import WorkerPool
from support.harness import opconform
from support.processes import cluster

SIZES = range(1, 41)
BROKEN = {"OPCONFORM_ACLNN_BROKEN_DEVICES": "0,3"}


@pytest.fixture
def run(tmp_path):
    rows = [f'n{size},neg,"({size},)",float32' for size in SIZES]
    rows = ["testcase_name,op_name,input_shapes,input_dtypes", *rows]
    (tmp_path / "rows.csv").write_text("\n".join(rows))
    words = ("run", "rows.csv", "--backend=aclnn-cpu")
    return lambda *more, **keywords: opconform(tmp_path, *words, *more, **keywords)


def counts(done):
    return Counter(done.statuses().values())


def test_a_device_that_cannot_be_opened_blames_no_kernel(run):
    done = run(env=BROKEN)
    assert (done.code, counts(done)) == (1, {"error": len(SIZES)})
    assert "the device cannot be opened: aclrtSetDevice" in done.out


@pytest.mark.parametrize("jobs", [1, 2, 3])
def test_the_other_devices_take_over_its_cases(run, jobs):
    done = run("--devices=3,1", f"--jobs={jobs}", env=BROKEN)
    assert (done.code, counts(done)) == (1, {"error": 1, "pass": len(SIZES) - 1})
    assert "device 3 cannot be opened" in done.out


def test_a_broken_device_is_reported_though_a_trial_meets_it_first(tmp_path):
    words = ("--backend=aclnn-cpu", "--case=probe/neg/dtype/*", "--op=neg", "--devices=0,1")
    done = opconform(tmp_path, "run", *words, env=BROKEN)
    assert (done.code, counts(done)["error"]) == (1, 1)


def test_a_full_device_skips_what_does_not_fit(run, tmp_path):
    with (tmp_path / "rows.csv").open("a") as file:
        file.write('\nlarge,neg,"(100000,)",float32')
    done = run(env={"OPCONFORM_ACLNN_MEMORY": "100000"})
    assert (done.code, counts(done)) == (0, {"skipped": 1, "pass": len(SIZES)})
    assert "the device is out of memory" in done.out


def test_a_fault_costs_one_case(run):
    done = run("--jobs=1", env={"OPCONFORM_ACLNN_FAULT_AT": "7"})
    assert done.statuses() == {f"n{size}": "crash" if size == 7 else "pass" for size in SIZES}
    assert "left the device unusable" in done.out


@pytest.mark.parametrize(("device", "code"), [(1, 0), (3, 1), ("3,1", 1)])
def test_fuzz_uses_the_device_that_it_is_given(tmp_path, device, code):
    words = ("--backend=aclnn-cpu", "--op=neg", "--examples=4", f"--devices={device}")
    done = opconform(tmp_path, "fuzz", *words, env=BROKEN)
    assert (done.code, "cannot be opened" in done.out) == (code, bool(code))
    assert "case.csv" not in done.out


@pytest.mark.parametrize(("backend", "workers"), [("cpu", 3), ("aclnn-cpu", 2)])
def test_only_a_few_workers_share_a_device(monkeypatch, backend, workers):
    monkeypatch.setattr("opconform._runner.workers.pool.usable_cpus", lambda: 3)
    with contextlib.closing(WorkerPool(Settings(backend), None, 2**30)) as pool:
        assert pool.description
        assert len(pool._handles) == workers


def test_a_machines_dask_workers_share_out_its_devices():
    neighbours = {"a": (0, 2), "b": (1, 2)}
    job = ClusterJob("id", Settings(), Path(), (4, 5, 6), neighbours, on_device=True)
    firsts = [devices[0] for address in neighbours for devices in job.places(address, 64)]
    assert Counter(firsts) == {4: 2, 5: 2, 6: 2}
    assert len(ClusterJob("id", Settings(), Path()).places("a", 64)) == 64


def test_a_cluster_uses_the_devices_that_it_is_given(run, tmp_path, monkeypatch):
    monkeypatch.setenv(*next(iter(BROKEN.items())))
    with cluster(tmp_path, threads=2) as (address, _):
        assert counts(run("--scheduler", address, "--devices=1,2")) == {"pass": len(SIZES)}
        found = counts(run("--scheduler", address, "--devices=3,1"))
        assert found == {"error": 1, "pass": len(SIZES) - 1}
