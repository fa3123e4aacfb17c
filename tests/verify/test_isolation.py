"""Wherever a kernel is defined, it reaches a worker, and the caller is left as it was."""

import ctypes
import functools
import gc
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import opconform
from opconform import verify
from opconform._verify import isolation
from support.processes import gone, wait_until

SIZES = [f"probe/neg/size/float32/{n}" for n in (15, 17, 33)]
SIGN = 1
LOCK = threading.Lock()


def neg(kernel, **options):
    return verify(kernel, "neg", cases=SIZES, **{"jobs": 1} | options)


def state():
    me = psutil.Process()
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return set(me.children(recursive=True)), handlers, threading.active_count(), gc.get_threshold()


@pytest.fixture(autouse=True)
def _nothing_is_left():
    before = state()
    yield
    assert state() == before


def marked():
    """Only a copy of this process has the mark."""
    return hasattr(sys, "copied_from_the_caller")


@pytest.fixture
def mark(monkeypatch):
    monkeypatch.setattr(sys, "copied_from_the_caller", True, raising=False)


def test_a_fresh_worker_gets_the_module_as_it_is_now(mark, monkeypatch):
    monkeypatch.setitem(globals(), "SIGN", -1)
    assert neg(lambda x: SIGN * x + marked()).ok


def test_what_cannot_be_pickled_runs_in_a_fork_that_may_crash_or_hang(mark, capfd):
    libc = ctypes.CDLL(None)

    def kernel(x):
        with LOCK:
            if x.size == 17:
                libc.strlen(None)
            time.sleep(60 * (x.size == 33))
            return -x + (not marked())

    report = neg(kernel, timeout=0.5)
    assert report.counts == {"pass": 1, "crash": 1, "timeout": 1}
    assert {failure.severity for failure in report.failures} == {"memory"}
    assert capfd.readouterr() == ("", "")


def test_a_pickle_that_lacks_what_the_caller_set_up_gives_way_to_a_fork(mark):
    assert neg(lambda x: -x * sys.copied_from_the_caller).ok


def test_a_kernel_that_crashes_everywhere_is_a_failure():
    report = verify(lambda x: os.abort(), "neg", cases=SIZES[:1], jobs=1)
    assert (report.ok, report.counts) == (False, {"crash": 1})


def test_calls_from_threads_keep_their_operators_apart():
    def check(factor):
        op = opconform.reference(lambda x: factor * x, shapes="N", name="scale")
        kernel = (lambda x: 2 * x) if factor % 2 else (lambda x: LOCK and 2 * x)
        return verify(kernel, op, cases="probe/scale/dtype/*", jobs=1).ok

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(check, (2, 3, 4))) == [True, False, False]


FIRST_USE_IN_THREADS = """
import opref
from concurrent.futures import ThreadPoolExecutor
first, *others = ThreadPoolExecutor(3).map(opref.get, ["exp"] * 3)
print(all(op is first for op in [*others, opref.exp]))
"""


def test_threads_that_start_together_get_the_same_bundled_operator():
    command = [sys.executable, "-c", FIRST_USE_IN_THREADS]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "True\n"


def test_a_fork_can_use_a_cached_property_that_another_thread_is_computing():
    started, finish = threading.Event(), threading.Event()

    class Scale:
        def __init__(self, wait):
            self.wait = wait

        @functools.cached_property
        def factor(self):
            self.wait()
            return -1

    slow = Scale(lambda: started.set() or finish.wait())
    with ThreadPoolExecutor(1) as thread:
        thread.submit(lambda: slow.factor)
        started.wait()
        try:
            report = neg(lambda x: LOCK and Scale(int).factor * x, timeout=5)
        finally:
            finish.set()
    assert report.counts == {"pass": 3}


def test_the_callers_allocations_are_not_traced(monkeypatch):
    """Stopping `tracemalloc` crashes a thread that is allocating without the interpreter's lock."""
    started = []
    monkeypatch.setattr(tracemalloc, "start", lambda: started.append(True))
    op = opconform.reference(lambda x: -x, shapes="M N", name="negate")
    assert verify(lambda x: -x, op, cases="probe/negate/dtype/*", isolate=False).ok
    assert not started


def test_a_fork_is_no_way_to_a_device_that_the_caller_has_used(monkeypatch):
    monkeypatch.setattr(isolation, "_uses_a_device", lambda: True)
    subject = isolation.Subject(
        lambda x, lock=LOCK: x, opconform.reference(abs, shapes="N"), "torch", "cuda"
    )
    settings = isolation.Settings()
    with pytest.raises(isolation.UsageError, match=r"cannot be pickled.*isolate=False"):
        isolation.isolated(subject, settings, 1, 1, []).__enter__()


SCRIPT = """
import numpy as np, opconform
print("started")
@opconform.reference(shapes="T N, N")
def scale(x, w):
    return x * w
def kernel(x, w):
    return (x.astype(np.float32) * w.astype(np.float32)).astype(x.dtype)
print(opconform.verify(kernel, scale, cases="probe/scale/dtype/*", jobs=1).ok)
"""


@pytest.mark.parametrize(
    "words", [["script.py"], ["-"], ["-c", "import script"]], ids=["file", "stdin", "imported"]
)
def test_a_script_without_a_guard_runs_once(tmp_path, words):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-W", "error", *words]
    done = subprocess.run(command, cwd=tmp_path, input=SCRIPT, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("started\nTrue\n", "")


HANGS = """
import pathlib, threading, time, opconform
lock = threading.Lock()
def kernel(x):
    with lock:
        pathlib.Path("waiting").touch()
        time.sleep(100)
opconform.verify(kernel, "neg", jobs=1, cases="probe/neg/dtype/*")
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_workers_end_with_their_caller(tmp_path, number):
    command = [sys.executable, "-c", HANGS]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as caller:
        wait_until((tmp_path / "waiting").exists)
        started = psutil.Process(caller.pid).children(recursive=True)
        caller.send_signal(number)
        assert caller.wait(30) == -number
    since = time.monotonic()
    wait_until(lambda: all(map(gone, started)))
    assert time.monotonic() - since < 30  # and not when the kernel returns
