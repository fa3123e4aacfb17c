"""Whatever a kernel does with its process or its results, each case gets its own true verdict."""

import contextlib
import dataclasses
import json
import runpy
import types
from multiprocessing.connection import wait
from pathlib import Path

import numpy as np
import pytest

from opconform._casefiles import read_cases
from opconform._model.errors import UsageError
from opconform._model.settings import Settings
from opconform._runner.batch import Batch
from opconform._runner.cluster import Cluster
from opconform._runner.workers.pool import WorkerPool
from opref import operators
from support.harness import opconform
from support.processes import gone, write_kernel

UNRULY = Path(__file__).with_name("unruly.py")
SIZES = runpy.run_path(str(UNRULY))["SIZES"]
VERDICTS = {
    "forks": ("pass", ""),
    "wrong": ("fail", "are wrong"),
    "forks_in_c": ("pass", ""),
    "forks_a_child_that_raises": ("pass", ""),
    "forks_a_child_that_exits": ("pass", ""),
    "forks_from_a_thread": ("pass", ""),
    "wrong_with_a_right_child": ("fail", "are wrong"),
    "dies_beside_its_child": ("crash", "SIGABRT (Aborted)\nit does so alone in a fresh worker"),
    "starts_a_daemon": ("pass", ""),
    "uses_a_pool": ("pass", ""),
    "changes_folder": ("pass", ""),
    "freezes_its_input": ("pass", ""),
    "retypes_its_input": ("pass", ""),
    "prints": ("pass", ""),
    "skips": ("unsupported", "needs a device"),
    "skips_by_unittest": ("unsupported", "needs a device"),
    "enum_status": ("fail", "RuntimeError: refused"),
    "numpy_status": ("fail", "RuntimeError: refused"),
    "wordy_status": ("fail", "RuntimeError: refused"),
    "odd_status": ("fail", "RuntimeError: refused"),
    "unreadable": ("fail", "Unreadable that cannot be printed"),
    "long_message": ("fail", "characters left out"),
    "ragged": ("fail", "y is a list that is no array"),
    "no_array": ("fail", "lies on a device"),
    "interrupts": ("fail", "KeyboardInterrupt"),
    "exits": ("fail", "SystemExit"),
    "exits_at_once": ("crash", "exit code 0"),
    "execs": ("crash", "exit code 0"),
    "closes_descriptors": ("crash", "closed a file descriptor"),
    "dies_of_its_own_alarm": ("crash", "SIGALRM"),
    "kills_its_group": ("crash", "SIGKILL"),
    "right": ("pass", ""),
}


@pytest.fixture(scope="module")
def unruly(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unruly")
    return folder, opconform(folder, *write_kernel(folder, UNRULY.read_text(), SIZES))


@pytest.mark.parametrize("name", SIZES)
def test_the_verdict_on_each_habit(unruly, name):
    result, (status, text) = unruly[1].results[name], VERDICTS[name]
    assert result["status"] == status
    assert text in "".join(finding["message"] for finding in result["findings"][:1])


def test_each_case_is_answered_once_and_no_child_stays(unruly):
    folder, run = unruly
    _, *lines = (folder / "results.jsonl").read_text().splitlines()
    assert sorted(json.loads(line)["id"] for line in lines) == sorted(SIZES)
    assert run.code == 1
    assert "from the kernel" in run.out
    children = (folder / "children").read_text().split()
    assert children
    assert all(gone(int(pid)) for pid in children)


def test_a_status_is_stored_as_a_number_or_as_text(unruly):
    names = ("enum_status", "numpy_status", "wordy_status", "unreadable")
    stored = [unruly[1].results[name]["findings"][0]["detail"]["status"] for name in names]
    assert stored == [161002, 161002, "WORDY", None]


def test_a_long_message_keeps_both_its_ends(unruly):
    folder, run = unruly
    message = run.results["long_message"]["findings"][0]["message"]
    assert "ValueError: headx" in message
    assert message.endswith("xtail")
    assert max(len(run.out), (folder / "results.jsonl").stat().st_size) < 100_000


@contextlib.contextmanager
def pool_for(folder, source, sizes, **settings):
    """A pool of one worker, and the cases."""
    write_kernel(folder, source, sizes)
    cases = list(read_cases([folder / "cases.csv"], operators(), note=print))
    settings = Settings(**{"backend": f"py:{folder / 'kernel.py'}", **settings})
    with contextlib.closing(WorkerPool(settings, 1, 2**30)) as pool:
        yield pool, cases


def verdicts(folder, source, sizes, *, together=False, **settings):
    with pool_for(folder, source, sizes, **settings) as (pool, cases):
        batches = [Batch.of(cases, 0)] if together else [Batch.of([case], 0) for case in cases]
        results = list(pool.run(batches, last=True))
    assert sorted(result.id for result in results) == sorted(sizes)
    return {r.id: (r.status, "\n".join(f.message for f in r.findings)) for r in results}


def statuses(found):
    return {name: status for name, (status, _) in found.items()}


@pytest.mark.parametrize("fork", ["os.fork()", "ctypes.PyDLL(None).fork()"])
def test_a_fork_while_loading_answers_for_nothing(tmp_path, fork):
    source = f"import ctypes, os\n{fork}\ndef neg(x): return x if x.size == 5 else -x"
    found = verdicts(tmp_path, source, {"a": 3, "b": 4, "c": 5})
    assert statuses(found) == {"a": "pass", "b": "pass", "c": "fail"}


def test_an_answer_for_other_cases_is_refused(tmp_path):
    with pool_for(tmp_path, "def neg(x): return -x", {"a": 3, "b": 4}) as (pool, (a, b)):
        muddled = dataclasses.replace(Batch.of([a], 0), ids_digest=Batch.of([b], 0).ids_digest)
        first, second = pool.run([muddled, Batch.of([b], 0)])
    assert (first.status, second.status) == ("error", "pass")
    assert "answered for other cases" in first.findings[0].message
    future = types.SimpleNamespace(result=lambda: [second, second])
    from_cluster = object.__new__(Cluster)._results(future, Batch.of([a, b], 0))
    assert [(r.id, r.status) for r in from_cluster] == [("a", "error"), ("b", "error")]


def test_out_may_be_reshaped_and_frozen(tmp_path):
    source = """
def neg(x, out):
    out.shape = (1, -1)
    out[0] = -x if x.size == 3 else x
    out.flags.writeable = False
"""
    assert statuses(verdicts(tmp_path, source, {"a": 3, "b": 4})) == {"a": "pass", "b": "fail"}


def test_a_spawned_process_can_import_the_kernel_s_functions(tmp_path):
    source = """
import multiprocessing, numpy as np
def negated(value): return -value
def neg(x):
    if not hasattr(neg, "pool"):
        neg.pool = multiprocessing.get_context("spawn").Pool(1)
    return np.array(neg.pool.map(negated, x.tolist()), x.dtype)
"""
    (tmp_path / "spawning.py").write_text(source)
    found = verdicts(tmp_path, "", {"a": 3}, backend=f"py:{tmp_path / 'spawning.py'}")
    assert statuses(found) == {"a": "pass"}


def test_a_kernel_s_folder_is_not_the_harness_s(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own").mkdir()
    np.ones(3, np.float32).tofile("x.bin")
    (tmp_path / "own/sign").write_text("-1")
    source = "import os\nos.chdir('own')\ndef neg(x): return x * int(open('sign').read())"
    write_kernel(tmp_path, source, {})
    columns = "op_name,input_shapes,input_dtypes,manual_input_binaries"
    Path("cases.csv").write_text(f"{columns}\nneg,3,float32,x.bin\n")
    cases = list(read_cases([Path("cases.csv")], operators(), note=print))
    with contextlib.closing(WorkerPool(Settings("py:kernel.py"), 1, 2**30)) as pool:
        assert [result.status for result in pool.run([Batch.of(cases * 2, 0)])] == ["pass"] * 2


def test_a_write_to_the_harness_s_descriptor_is_a_crash(tmp_path):
    source = """
import os, stat, time
def neg(x):
    for descriptor in range(3, 8) if x.size == 3 else ():
        if os.path.exists(f"/dev/fd/{descriptor}") and stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            os.write(descriptor, b"a line for some log")
            time.sleep(600)
    return -x
"""
    found = verdicts(tmp_path, source, {"a": 3, "b": 4})
    assert statuses(found) == {"a": "crash", "b": "pass"}
    assert "wrote to a file descriptor" in found["a"][1]


LEAVES_A_THREAD = """
import os, threading, time
reached, threads = threading.Event(), []
def later():
    reached.wait()
    os.abort()
def neg(x):
    if x.size == 3:
        threads.append(threading.Thread(target=later, daemon=True))
        threads[-1].start()
    elif threads:
        reached.set()
        time.sleep(600)
    return x if x.size == 5 else -x
"""


@pytest.mark.parametrize(
    ("size", "together", "text"), [(4, False, "case passes"), (5, True, "are wrong")]
)
def test_a_crash_that_an_earlier_case_caused_says_so(tmp_path, size, together, text):
    found = verdicts(tmp_path, LEAVES_A_THREAD, {"early": 3, "late": size}, together=together)
    assert statuses(found) == {"early": "pass", "late": "crash"}
    assert "but alone in a fresh worker" in found["late"][1]
    assert "just before it ran early" in found["late"][1]
    assert text in found["late"][1]


CRASHES_AT_THE_END = """
import os, threading
def later():
    threading.main_thread().join()
    os.abort()
def neg(x):
    threading.Thread(target=later).start()
    return -x
"""


def test_a_crash_after_the_last_case_is_not_lost(tmp_path, capsys):
    status, message = verdicts(tmp_path, CRASHES_AT_THE_END, {"a": 3})["a"]
    assert status == "crash"
    assert "SIGABRT (Aborted) after this case" in message
    with pool_for(tmp_path, CRASHES_AT_THE_END, {"a": 3}) as (pool, cases):
        list(pool.run([Batch.of(cases, 0)]))
    assert "after its last case, a" in capsys.readouterr().err


def test_a_crash_after_the_last_case_fails_a_search(tmp_path):
    (tmp_path / "kernel.py").write_text(CRASHES_AT_THE_END)
    words = ("--backend", "py:kernel.py", "--op", "neg", "--examples", 2, "--jobs", 1)
    run = opconform(tmp_path, "fuzz", *words)
    assert (run.code, set(run.statuses().values())) == (1, {"pass"})
    assert "SIGABRT" in run.err


@pytest.mark.parametrize(
    "defence",
    [
        "signal.signal(signal.SIGALRM, lambda *_: None)",
        "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())",
        "signal.setitimer(signal.ITIMER_REAL, 0)",
        "os.kill(os.getpid(), signal.SIGSTOP)",
    ],
)
def test_no_kernel_escapes_the_timeout_and_its_children_end_with_it(tmp_path, defence):
    source = f"""
import os, signal, subprocess, time
def neg(x):
    with open({str(tmp_path / "children")!r}, "a") as file:
        print(subprocess.Popen(["sleep", "600"], start_new_session=True).pid, file=file)
    {defence}
    time.sleep(600)
"""
    assert statuses(verdicts(tmp_path, source, {"a": 1}, timeout=1)) == {"a": "timeout"}
    assert all(gone(int(pid)) for pid in (tmp_path / "children").read_text().split())


def test_a_slow_call_times_out_while_the_parent_is_busy(tmp_path):
    source = "import time\ndef neg(x):\n time.sleep(1.1 * (x.size == 1))\n return -x"
    with pool_for(tmp_path, source, {"a": 3, "b": 1}, timeout=1) as (pool, cases):
        results = pool.run(Batch.of([case], 0) for case in cases)
        assert next(results).status == "pass"
        wait(pool._handles[0].sockets)
        assert next(results).status == "timeout"


BACKEND = """
import enum, pytest, numpy as np
from opconform import Backend, Rejected

class Mute(Rejected):
    def __init__(self): pass
    def __str__(self): raise ValueError

class Odd(Backend):
    lacks = {"an attribute of its own"}

    def run(self, call):
        x, y = call.inputs[0].array, call.outputs[0].array
        if x.size == 2: raise Rejected("no" * 10**6, enum.Enum("Code", {"BAD": 5}).BAD)
        if x.size == 3: raise Mute
        if x.size == 4: pytest.skip("not here")
        if x.size == 5: raise SystemExit(0)
        if x.size == 6: raise ValueError("no" * 10**6)
        np.negative(x, out=y)
        x.flags.writeable, y.dtype = False, np.uint8

    def close(self):
        raise RuntimeError("stuck")
"""


def test_another_package_s_backend_is_trusted_no_more(tmp_path):
    info = tmp_path / "odd-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: odd\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[opconform.backends]\nodd = kernel:Odd\n")
    words = write_kernel(tmp_path, BACKEND, {f"n{size}": size for size in range(2, 8)})
    run = opconform(tmp_path, *words, "--backend", "odd")
    due = ["fail", "fail", "unsupported", "fail", "error", "pass"]
    assert list(run.statuses().values()) == due
    assert run.results["n2"]["findings"][0]["detail"] == {"status": 5}
    assert len(run.out) < 30_000
    assert "closing the backend failed: RuntimeError: stuck" in run.err


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import pytest; pytest.importorskip('absent')", "Skipped: could not import"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("import os; os._exit(0)", "exit code 0"),
        ("raise ValueError('x' * 10**6)", "characters left out"),
    ],
)
def test_a_load_that_ends_oddly_is_wrong_usage(tmp_path, source, cause):
    with pool_for(tmp_path, source, {"a": 3}) as (pool, _), pytest.raises(UsageError, match=cause):
        _ = pool.description
