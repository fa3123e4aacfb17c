"""Starts workers by forking a process that has imported the harness and done nothing else.

A fork of the parent could inherit a held lock, and a new interpreter takes a second. The fork
server of `multiprocessing` will not do: it shares the terminal's Ctrl-C, it alone knows its
children's exit codes, and its start method would be forced on the kernels.

The commands share one server. `verify` has one for each call, so that it leaves none behind, and
falls back on a fork of its caller for a kernel that exists only there.
"""

import atexit
import contextlib
import ctypes
import faulthandler
import functools
import gc
import importlib
import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from multiprocessing.connection import wait
from typing import Protocol

_DESCRIPTORS = 3
_PROGRAM = f"import sys; sys.path[:] = sys.argv[3:]; import {__name__} as s; s.serve()"
_SECONDS_TO_END = 1
# So many import just the contracts that they need. A run that wants more is not a short one.
_FIRST_WORKERS = 2

# For all servers, since one that is forked while another starts would inherit its pipes.
_lock = threading.RLock()
_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def socket_pair() -> tuple[socket.socket, socket.socket]:
    """Sockets that a copy of this process closes, or nobody would see this process go."""
    with _lock:
        pair = socket.socketpair()
        _sockets.update(pair)
    return pair


class _Process(Protocol):
    def kill(self) -> None: ...
    def wait(self) -> object: ...


class ForkServer:
    """Its process starts on demand, and again if it has died.

    Args:
        preload: Modules that every worker would import.
        copy: It is a fork of this process, with all its objects, rather than a new interpreter.
    """

    def __init__(self, preload: Sequence[str] = (), *, copy: bool = False) -> None:
        self._preload, self._copy = preload, copy
        self._running: tuple[socket.socket, _Process] | None = None

    def start(self, descriptors: Sequence[int]) -> None:
        """Start a supervisor with these descriptors. If the server dies first, they get closed."""
        with _lock:
            if self._running:
                with contextlib.suppress(ConnectionError):
                    socket.send_fds(self._running[0], [b"."], descriptors)
                    return
                self.kill()
            with contextlib.suppress(ConnectionError):
                socket.send_fds(self.launch(), [b"."], descriptors)

    def launch(self) -> socket.socket:
        """Start the server ahead of its first worker, so that it imports while its caller does."""
        with _lock:
            if not self._running:
                requests, theirs = socket_pair()
                with theirs:
                    process = _fork(theirs) if self._copy else _spawn(theirs, self._preload)
                self._running = requests, process
            return self._running[0]

    def close(self) -> None:
        """Once its workers are closed, give it a moment to outlive their supervisors."""
        try:
            if self._running:
                with contextlib.suppress(OSError):
                    self._running[0].shutdown(socket.SHUT_WR)
                wait([self._running[0]], _SECONDS_TO_END)
        finally:
            self.kill()

    def kill(self) -> None:
        if self._running:
            (requests, process), self._running = self._running, None
            requests.close()
            process.kill()
            process.wait()


shared = ForkServer()
atexit.register(shared.kill)


def _spawn(requests: socket.socket, preload: Sequence[str]) -> _Process:
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    arguments = [str(requests.fileno()), ",".join(preload), *map(str, sys.path)]
    return subprocess.Popen(
        [sys.executable, *flags, "-c", _PROGRAM, *arguments],
        stdin=subprocess.DEVNULL,
        pass_fds=[requests.fileno()],
        start_new_session=True,
    )


def serve() -> None:
    gc.disable()  # what is imported stays, so looking for garbage in it only takes time
    requests, preload = socket.socket(fileno=int(sys.argv[1])), sys.argv[2]
    del sys.argv[1:]
    for name in filter(None, preload.split(",")):
        with contextlib.suppress(Exception):  # the worker that needs it will say why
            importlib.import_module(name)
    _answer(requests, _supervisor())


def _supervisor() -> Callable[..., None]:
    from opconform._runner.workers.supervisor import supervise

    return supervise


def _answer(requests: socket.socket, supervise: Callable[..., None]) -> None:
    """Never returns."""
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
    started = itertools.count()
    while descriptors := socket.recv_fds(requests, 1, _DESCRIPTORS)[1]:  # until the parent goes
        if next(started) == _FIRST_WORKERS:
            import opref

            dict(opref.operators())
        with contextlib.suppress(BlockingIOError):  # too many processes: the parent will say so
            if not os.fork():
                requests.close()
                supervise(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
    with contextlib.suppress(ChildProcessError):
        os.wait()  # with SIGCHLD ignored, for all of them
    os._exit(0)


class _Copy:
    def __init__(self, pid: int) -> None:
        self._pid = pid

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGKILL)

    def wait(self) -> None:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self._pid, 0)


def _fork(requests: socket.socket) -> _Process:
    """Fork from a new thread. OpenMP keeps a team for each thread that has used it, and in a
    copy of such a thread it would wait for ever for the others, which are not copied.
    """
    supervise, forked = _supervisor(), Future[int]()

    def fork() -> None:
        try:
            with warnings.catch_warnings(action="ignore"):  # of threads
                pid = os.fork()
        except OSError as error:
            forked.set_exception(error)
            return
        if not pid:
            try:
                _leave_the_caller(requests)
                _answer(requests, supervise)
            finally:
                os._exit(1)
        forked.set_result(pid)

    ctypes.CDLL(None).fflush(None)  # or each worker would write what is pending once more
    thread = threading.Thread(target=fork)
    thread.start()
    thread.join()
    return _Copy(forked.result())


def _leave_the_caller(requests: socket.socket) -> None:
    """Drop what a new interpreter would not have had."""
    gc.disable()  # the caller's garbage may have finalisers
    _unlock_cached_properties()
    os.setsid()
    for inherited in set(_sockets) - {requests}:
        inherited.close()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    faulthandler.disable()
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    warnings.resetwarnings()
    for category in (DeprecationWarning, PendingDeprecationWarning, ResourceWarning):
        warnings.simplefilter("ignore", category)


def _unlock_cached_properties() -> None:
    """In Python 3.11 each has one lock for all instances, which another thread may have held."""
    if sys.version_info < (3, 12):
        for each in gc.get_objects():
            if issubclass(type(each), functools.cached_property):
                each.lock = threading.RLock()
