"""The cluster side: each thread of a Dask worker talks to a child process that owns a `WorkerPool`.

A pool imports the job's plug-ins and follows its relative paths, which a Dask worker that serves
other jobs too must not do.
"""

import contextlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.result import Result
from opconform._model.settings import Settings
from opconform._runner.batch import Batch
from opconform._runner.capacity import admit, usable_memory
from opconform._runner.workers.pool import WorkerPool
from opconform._runner.workers.worker import BackendInfo

_SECONDS_BETWEEN_CHECKS = 1.0


@dataclass(frozen=True)
class ClusterJob:
    """One run, as the machines of the cluster know it."""

    id: str
    settings: Settings
    folder: Path

    @property
    def key(self) -> str:
        """Names a task that the scheduler knows for as long as the job's client lives."""
        return f"opconform-{self.id}"


class _PoolProcess:
    """The child process that runs the batches of one job for one thread."""

    def __init__(self, job: ClusterJob) -> None:
        import distributed

        self.link, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as a; a.serve({theirs.fileno()})"],
                stdin=subprocess.PIPE,  # which closes when the Dask worker dies
                pass_fds=[theirs.fileno()],
                cwd=job.folder if job.folder.is_dir() else None,  # for relative paths
                start_new_session=True,
            )
        self.link.send(job.settings)
        dask: Any = distributed
        threading.Thread(
            target=self._end_with_client, args=(job, dask, dask.get_worker()), daemon=True
        ).start()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def _end_with_client(self, job: ClusterJob, dask: Any, worker: Any) -> None:
        """A client that is killed cannot call `close_job`, so watch for its task to vanish."""

        async def forgotten() -> bool:
            states = await worker.scheduler.get_task_status(keys=[job.key])
            return states[job.key] is None

        while self.process.poll() is None:
            time.sleep(_SECONDS_BETWEEN_CHECKS)
            with contextlib.suppress(OSError, RuntimeError):  # the scheduler may come back
                if dask.utils.sync(worker.loop, forgotten):
                    close_job(job.id)


_processes: dict[tuple[str, int], _PoolProcess] = {}
_memory_freed = threading.Condition()
_footprints: list[int] = []


def run_batch(job: ClusterJob, batch: Batch | None) -> Any:
    """The batch's results, or with None the backend's `BackendInfo`."""
    key = job.id, threading.get_ident()
    if key not in _processes:
        _processes[key] = _PoolProcess(job)
    process = _processes[key]
    try:
        with _reserved(batch.footprint if batch else 0):
            process.link.send(batch)
            answer = process.link.recv()
    except (EOFError, OSError):
        _processes.pop(key, process).close()
        raise RuntimeError("the process that runs the cases has gone") from None
    if isinstance(answer, UsageError):
        raise answer
    return answer


def close_job(job_id: str) -> None:
    for key in list(_processes):
        if key[0] == job_id and (process := _processes.pop(key, None)):
            process.close()


@contextlib.contextmanager
def _reserved(footprint: int) -> Iterator[None]:
    """The threads of one Dask worker wait for each other when memory is short."""
    with _memory_freed:
        _memory_freed.wait_for(
            lambda: not _footprints or sum(_footprints) + footprint <= usable_memory()
        )
        _footprints.append(footprint)
    try:
        yield
    finally:
        with _memory_freed:
            _footprints.remove(footprint)
            _memory_freed.notify_all()


def serve(descriptor: int) -> None:
    threading.Thread(target=_end_with_dask_worker, daemon=True).start()
    link = Connection(descriptor)
    settings = link.recv()
    pool = WorkerPool(settings, 1, usable_memory())
    with contextlib.closing(pool), contextlib.suppress(EOFError, ConnectionError):
        while True:  # until the Dask worker goes
            link.send(_answer(pool, settings.compare, link.recv()))


def _end_with_dask_worker() -> None:
    os.read(0, 1)
    os._exit(1)


def _answer(
    pool: WorkerPool, compare: str, batch: Batch | None
) -> BackendInfo | list[Result] | UsageError:
    try:
        backend_info = pool.backend_info
    except UsageError as error:
        return error
    if batch is None:
        return backend_info
    memory = usable_memory()
    items = [admit(case, memory, compare) for case in batch.cases()]
    cases = [item for item in items if isinstance(item, Case)]
    skipped = [item for item in items if isinstance(item, Result)]
    return [*skipped, *pool.run([Batch.of(cases, batch.footprint)] if cases else [])]
