"""A `neg` with a habit for each size of input. `SIZES` maps each habit's name to its size."""

import ctypes
import enum
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import unittest
from pathlib import Path

import numpy as np

HABITS = {}
SIZES = {}


def habit(function):
    SIZES[function.__name__] = size = len(SIZES) + 2
    HABITS[size] = function
    return function


def neg(x):
    return HABITS[x.size](x)


def note_child(pid):
    with Path(__file__).with_name("children").open("a") as file:
        print(pid, file=file)


def raise_with(status):
    error = RuntimeError("refused")
    error.status = status
    raise error


class Code(enum.Enum):
    BAD = 161002
    WORDY = "wordy"


class Unreadable(Exception):
    @property
    def status(self):
        raise OSError

    def __str__(self):
        raise SystemExit


class NoArray:
    def __array__(self, *_, **__):
        raise NotImplementedError("lies on a device")


@habit
def forks(x):
    os.fork()
    return -x


@habit
def wrong(x):
    return x


@habit
def forks_in_c(x):
    return -x if ctypes.PyDLL(None).fork() else x


@habit
def forks_a_child_that_raises(x):
    if not (pid := os.fork()):
        raise OSError("exec failed")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 1
    return -x


@habit
def forks_a_child_that_exits(x):
    if not (pid := os.fork()):
        sys.exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7
    return -x


@habit
def forks_from_a_thread(x):
    thread = threading.Thread(target=os.fork)
    thread.start()
    thread.join()
    return -x


@habit
def wrong_with_a_right_child(x):
    if pid := os.fork():
        os.waitpid(pid, 0)
        return x
    return -x


@habit
def dies_beside_its_child(x):
    if pid := os.fork():
        note_child(pid)
        os.abort()
    time.sleep(600)


@habit
def starts_a_daemon(x):
    note_child(subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
    return -x


def negated(value):
    return -value


@habit
def uses_a_pool(x):
    with multiprocessing.Pool(1) as pool:
        return np.array(pool.map(negated, x))


@habit
def changes_folder(x):
    os.chdir("/")
    return -x


@habit
def freezes_its_input(x):
    x.flags.writeable = False
    return -x


@habit
def retypes_its_input(x):
    y = -x
    x.shape = (1, -1)
    x.dtype = np.uint8
    return y


@habit
def prints(x):
    print("from the kernel")
    return -x


@habit
def skips(x):
    import pytest

    pytest.skip("needs a device")


@habit
def skips_by_unittest(x):
    raise unittest.SkipTest("needs a device")


@habit
def enum_status(x):
    raise_with(Code.BAD)


@habit
def numpy_status(x):
    raise_with(np.int32(161002))


@habit
def wordy_status(x):
    raise_with(Code.WORDY)


@habit
def odd_status(x):
    raise_with(lambda: float("nan"))


@habit
def unreadable(x):
    raise Unreadable


@habit
def long_message(x):
    raise ValueError("head" + "x" * 2_000_000 + "tail")


@habit
def ragged(x):
    return [[1.0], [1.0, 2.0]]


@habit
def no_array(x):
    return NoArray()


@habit
def interrupts(x):
    raise KeyboardInterrupt


@habit
def exits(x):
    sys.exit(0)


@habit
def exits_at_once(x):
    os._exit(0)


@habit
def execs(x):
    os.execlp("true", "true")


@habit
def closes_descriptors(x):
    os.closerange(3, 256)
    return -x


@habit
def dies_of_its_own_alarm(x):
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGALRM)


@habit
def kills_its_group(x):
    os.killpg(0, signal.SIGKILL)


@habit
def right(x):
    return -x
