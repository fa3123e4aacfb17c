"""`--time` as its users meet it. The kernels move a false clock, so no real time counts."""

import json
import os

import pytest

import opconform as package
from support.harness import opconform

ROWS = """testcase_name,op_name,input_shapes,input_dtypes
small,neg,"((67,),)",float32
large,neg,"((100,),)",float32
"""
KERNEL = """
import os, time
import psutil

now, calls = 0.0, 0
time.perf_counter = lambda: now

def neg(x):
    global now, calls
    calls += 1
    now += {seconds} * x.size * (1000 if calls == 1 else 1)
    {more}
    return -x
"""


@pytest.fixture
def run(tmp_path):
    def timed(*words, more="pass", rows=ROWS):
        (tmp_path / "rows.csv").write_text(rows)
        (tmp_path / "mine.py").write_text(KERNEL.format(seconds=1e-6, more=more))
        return opconform(tmp_path, "run", "rows.csv", "--backend", "py:mine.py", *words)

    return timed


def medians(done):
    return {name: r["timing"]["median"] for name, r in done.results.items() if "timing" in r}


def test_the_kernel_is_timed_warm_and_only_on_request(run):
    assert medians(run("--jobs", 1)) == {}
    done = run("--time")
    assert (done.code, medians(done)) == (0, {"small": 67e-6, "large": 100e-6})
    timing = done.results["large"]["timing"]
    assert (timing["bytes"], timing["bytes_per_second"]) == (800, 8_000_000)
    assert timing["rounds"] == [100e-6] * 7
    assert "100 us    -0% +0%  8.00 MB/s  large" in done.out


def test_no_other_worker_lives_while_one_times(run, tmp_path):
    workers = "len(psutil.Process().parents()[1].children())"
    run("--time", "--jobs", 3, more=f"print(os.getpid(), {workers}, file=open('log', 'a'))")
    lines = (tmp_path / "log").read_text().splitlines()
    timer = lines[-1].split()[0]
    assert {line for line in lines if line.startswith(f"{timer} ")} == {f"{timer} 1"}


def test_a_wrong_kernel_gets_no_time(run):
    done = run("--time", more="x = x * (x.size != 67)")
    assert (done.statuses()["small"], medians(done)) == ("fail", {"large": 100e-6})
    assert done.out.index("Cases that fail are not timed") < done.out.index("FAIL small")
    assert "--time" not in done.out


@pytest.mark.parametrize(
    ("fault", "status"), [("os.abort()", "crash"), ("time.sleep(99)", "timeout"), ("1 / 0", "fail")]
)
def test_a_breakdown_while_timing_costs_one_case(run, fault, status):
    more = f"calls > 6 and x.size == 67 and {fault}"
    done = run("--time", "--jobs", 1, "--timeout", 1 if status == "timeout" else 60, more=more)
    assert (done.code, done.statuses()) == (1, {"small": status, "large": "pass"})
    assert medians(done) == {"large": 100e-6}
    assert "while the call was repeated" in done.out
    assert "--backend py:mine.py" in done.out
    assert " --time\n" in done.out


def test_a_baseline_takes_turns_and_is_judged_too(run, tmp_path):
    log = "open('log', 'a').write('{}')"
    other = KERNEL.format(seconds=2.5e-7, more=f"{log.format('b')}; x = x * (x.size != 67)")
    (tmp_path / "other.py").write_text(other)
    done = run("--baseline", "py:other.py", "--jobs", 1, more=log.format("a"))
    assert done.code == 0
    assert done.results["large"]["timing"]["baseline"]["median"] == 25e-6
    assert "baseline" not in done.results["small"]["timing"]
    assert "4.00x slower  large" in done.out
    assert "no baseline: fail: 67 of 67 elements" in done.out
    assert (tmp_path / "log").read_text().count("ab") >= 4


def test_wrong_usage(run):
    assert "unknown backend 'nothing'" in run("--baseline", "nothing").err
    assert "--time cannot go with --scheduler" in run("--time", "--scheduler", "x").err


def test_timings_survive_shards_and_resuming(run, tmp_path):
    path = tmp_path / "results.jsonl"
    for part in (1, 2):
        run("--time", "--jobs", 1, "--shard", f"{part}/2")
        path.rename(tmp_path / f"{part}.jsonl")
    merged = opconform(tmp_path, "merge", "1.jsonl", "2.jsonl")
    assert medians(merged) == {"small": 67e-6, "large": 100e-6}
    assert "speed: 2 cases timed" in merged.out
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:2]))
    assert "time true, not false" in run("--resume").err
    resumed = run("--time", "--resume", "--jobs", 1)
    assert medians(resumed) == medians(merged)
    assert "speed: 2 cases timed" in resumed.out


def test_a_lost_device_costs_one_case(tmp_path):
    (tmp_path / "toy-1.0.dist-info").mkdir()
    (tmp_path / "toy-1.0.dist-info/entry_points.txt").write_text(
        "[opconform.backends]\ntoy=toy:Toy"
    )
    (tmp_path / "toy-1.0.dist-info/METADATA").write_text("Name: toy\nVersion: 1.0\n")
    (tmp_path / "rows.csv").write_text(ROWS)
    (tmp_path / "toy.py").write_text("""
from opconform import Backend
from opconform._backends.base import DeviceLost

class Toy(Backend):
    lost = False

    def run(self, call):
        self.lost |= call.inputs[0].array.size == 67
        if self.lost:
            raise DeviceLost("an illegal address")
        call.outputs[0].array[...] = -call.inputs[0].array
""")
    words = "run", "rows.csv", "--backend", "toy", "--jobs", 1, "--time"
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    done = opconform(tmp_path, *words, env={"PYTHONPATH": path})
    assert done.statuses() == {"small": "crash", "large": "pass"}
    assert "the call left the device unusable (an illegal address)" in done.out
    # It has no stopwatch of its own.
    assert "all of the backend's run()" in json.dumps(done.results["large"]["timing"])


def test_verify_times_one_probe_of_each_dtype():
    dtypes = ["float32", "float16"]
    op = package.reference(lambda x: -x, shapes="N")
    report = package.verify(lambda x: -x, op, dtypes=dtypes, quick=True, isolate=False, time=True)
    assert report.ok
    assert "speed: 2 cases timed" in str(report)
    assert len(report.timings) == 2
