"""The cluster side: each thread of a Dask worker talks to a child process that owns a `Pool`.

Dask's workers are daemonic, and multiprocessing lets no such process start a pool itself.
"""

import contextlib
import subprocess
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from opconform._case import Case
from opconform._errors import UsageError
from opconform._result import Result
from opconform._runner.batch import Batch
from opconform._runner.capacity import admit, usable_memory
from opconform._runner.pool import Pool
from opconform._runner.worker import Greeting
from opconform._settings import Settings


@dataclass(frozen=True)
class Job:
    id: str
    settings: Settings
    folder: Path


class _Agent:
    def __init__(self, job: Job) -> None:
        self.link, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as a; a.serve({theirs.fileno()})"],
                pass_fds=[theirs.fileno()],
                cwd=job.folder if job.folder.is_dir() else None,  # for relative paths
            )
        self.link.send(job.settings)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


_agents: dict[tuple[str, int], _Agent] = {}
_room = threading.Condition()
_footprints: list[int] = []


def ask(job: Job, batch: Batch | None) -> Any:
    """The batch's results, or with None the backend's `Greeting`."""
    key = job.id, threading.get_ident()
    if key not in _agents:
        _agents[key] = _Agent(job)
    agent = _agents[key]
    try:
        with _reserved(batch.footprint if batch else 0):
            agent.link.send(batch)
            answer = agent.link.recv()
    except (EOFError, OSError):
        _agents.pop(key, agent).close()
        raise RuntimeError("the process that runs the cases has gone") from None
    if isinstance(answer, UsageError):
        raise answer
    return answer


def dismiss(job_id: str) -> None:
    for key in [key for key in _agents if key[0] == job_id]:
        _agents.pop(key).close()


@contextlib.contextmanager
def _reserved(footprint: int) -> Iterator[None]:
    """The threads of one Dask worker wait for each other when memory is short."""
    with _room:
        _room.wait_for(lambda: not _footprints or sum(_footprints) + footprint <= usable_memory())
        _footprints.append(footprint)
    try:
        yield
    finally:
        with _room:
            _footprints.remove(footprint)
            _room.notify_all()


def serve(descriptor: int) -> None:
    link = Connection(descriptor)
    settings = link.recv()
    pool = Pool(settings, 1, usable_memory())
    with contextlib.closing(pool), contextlib.suppress(EOFError, ConnectionError):
        while True:  # until the Dask worker goes
            link.send(_answer(pool, settings.compare, link.recv()))


def _answer(pool: Pool, compare: str, batch: Batch | None) -> Greeting | list[Result] | UsageError:
    try:
        greeting = pool.greeting
    except UsageError as error:
        return error
    if batch is None:
        return greeting
    memory = usable_memory()
    items = [admit(case, memory, compare) for case in batch.cases()]
    cases = [item for item in items if isinstance(item, Case)]
    skipped = [item for item in items if isinstance(item, Result)]
    return [*skipped, *pool.run([Batch.of(cases, batch.footprint)] if cases else [])]
