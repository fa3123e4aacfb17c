"""The cluster side: a Dask worker's threads talk to child processes that each own a `WorkerPool`.

A pool imports the job's plug-ins and follows its relative paths, which a Dask worker that serves
other jobs too must not do.
"""

import contextlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.result import Result
from opconform._model.settings import Settings
from opconform._runner.batch import Batch
from opconform._runner.capacity import JOBS_PER_DEVICE, admit, usable_memory
from opconform._runner.workers.pool import WorkerPool
from opconform._runner.workers.worker import BackendInfo

_SECONDS_BETWEEN_CHECKS = 1.0


@dataclass(frozen=True)
class ClusterJob:
    """One run, as the machines of the cluster know it.

    Attributes:
        devices: Those to use on each machine.
        neighbours: By address, a Dask worker's rank among those of its machine, and their number.
        on_device: The backend has said so.
    """

    id: str
    settings: Settings
    folder: Path
    devices: tuple[int, ...] = ()
    neighbours: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    on_device: bool = False

    def places(self, address: str, threads: int) -> list[tuple[int, ...]]:
        """The devices of each child process that this Dask worker may have, its own first."""
        rank, count = self.neighbours.get(address, (0, 1))
        shared = JOBS_PER_DEVICE * max(len(self.devices), 1)
        most = min(threads, max(shared // count, 1)) if self.on_device else threads
        turns = ((rank + i * count) % max(len(self.devices), 1) for i in range(most))
        return [self.devices[turn:] + self.devices[:turn] for turn in turns]

    @property
    def key(self) -> str:
        """Names a task that the scheduler knows for as long as the job's client lives."""
        return f"opconform-{self.id}"


class _PoolProcess:
    """The child process that runs batches of one job, on the first of `devices`."""

    def __init__(self, job: ClusterJob, devices: tuple[int, ...]) -> None:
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
        self.link.send((job.settings, devices))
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
_in_use: set[tuple[str, int]] = set()
_process_freed = threading.Condition()
_memory_freed = threading.Condition()
_footprints: list[int] = []


def run_batch(job: ClusterJob, batch: Batch | None) -> Any:
    """The batch's results, or with None the backend's `BackendInfo`."""
    with _free_place(job) as (key, devices):
        if key not in _processes:
            _processes[key] = _PoolProcess(job, devices)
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


@contextlib.contextmanager
def _free_place(job: ClusterJob) -> Iterator[tuple[tuple[str, int], tuple[int, ...]]]:
    """A child process's key and its devices. Threads wait if there are fewer places."""
    import distributed

    dask: Any = distributed
    worker = dask.get_worker()
    places = {
        (job.id, i): x for i, x in enumerate(job.places(worker.address, worker.state.nthreads))
    }
    with _process_freed:
        _process_freed.wait_for(lambda: places.keys() - _in_use)
        _in_use.add(key := min(places.keys() - _in_use))
    try:
        yield key, places[key]
    finally:
        with _process_freed:
            _in_use.remove(key)
            _process_freed.notify_all()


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
    settings, devices = link.recv()
    pool = WorkerPool(settings, 1, usable_memory(), devices)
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
