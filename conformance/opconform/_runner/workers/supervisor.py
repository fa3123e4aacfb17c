"""The process above each worker. It runs no kernel, so it can always end what a kernel started.

When the worker ends, or the parent closes the lifeline or dies, it kills the worker and all its
descendants, and then sends the worker's exit code.
"""

import contextlib
import ctypes
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Iterator

import psutil

from opconform._runner.workers import link, worker
from opconform._runner.workers.progress import Progress

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def supervise(worker_link: int, lifeline_end: int, progress_file: int) -> None:
    """Takes descriptors from the parent, and never returns."""
    with _then_exit():
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphans, daemons too, become this process's children
        progress = Progress.in_file(progress_file)
        os.close(progress_file)
        if not (pid := os.fork()):
            os.close(lifeline_end)
            _work(worker_link, progress)
        os.close(worker_link)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        lifeline = socket.socket(fileno=lifeline_end)
        threading.Thread(target=_kill_when_cut, args=(lifeline, pid), daemon=True).start()
        while (ended := os.wait())[0] != pid:
            continue
        kill_group(pid)
        _kill_descendants()
        with contextlib.suppress(ConnectionError):
            link.send(lifeline, os.waitstatus_to_exitcode(ended[1]))


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _work(descriptor: int, progress: Progress) -> None:
    with _then_exit():
        os.setpgid(0, 0)  # a kernel that signals its own group reaches nothing above it
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.set_inheritable(descriptor, False)
        with socket.socket(fileno=descriptor) as parent:
            worker.serve(parent, progress)


def _kill_when_cut(lifeline: socket.socket, pid: int) -> None:
    with contextlib.suppress(OSError):
        lifeline.recv(1)
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def _kill_descendants() -> None:
    """A generation at a time, since the children of each come to this process as it dies."""
    with contextlib.suppress(ChildProcessError):  # none is left
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for child in psutil.Process().children():
                with contextlib.suppress(psutil.Error):
                    child.kill()
            os.wait()


@contextlib.contextmanager
def _then_exit() -> Iterator[None]:
    """A forked process must never return into the code that forked it."""
    code = 1
    try:
        yield
        code = 0
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(code)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
