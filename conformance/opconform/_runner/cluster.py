"""Runs batches on an existing Dask cluster."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

from opconform._model.errors import UsageError
from opconform._model.result import Result
from opconform._model.settings import Settings
from opconform._runner import cluster_side
from opconform._runner.batch import WRONG_ANSWER, Batch
from opconform._runner.workers.crash_results import harness_error
from opconform._runner.workers.worker import BackendInfo

_BATCHES_PER_THREAD = 4
_SECONDS_FOR_A_WORKER = 30  # seconds


class Cluster:
    """Takes the place of a `WorkerPool`. See `cluster_side` for what runs on the machines.

    A kernel never runs in a Dask worker itself, so only a lost machine loses a task, and Dask then
    runs that task elsewhere.
    """

    def __init__(self, settings: Settings, address: str, devices: tuple[int, ...] = ()) -> None:
        try:
            import distributed
        except ImportError:
            raise UsageError("--scheduler needs Dask: install opconform's extra `dask`") from None
        self._dask: Any = distributed
        self._job = cluster_side.ClusterJob(uuid4().hex, settings, Path.cwd(), devices)
        try:
            self._client = self._dask.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise UsageError(f"--scheduler {address}: {error}") from None

    @property
    def description(self) -> str:
        return self._backend_info.description

    @property
    def lacking(self) -> Mapping[str, str]:
        return self._backend_info.lacking

    @cached_property
    def _backend_info(self) -> BackendInfo:
        try:
            self._client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
            self._job = replace(self._job, neighbours=self._neighbours())
            # Kept until the end: the Dask workers take its loss to mean that this client is gone.
            self._liveness_task = self._submit(None, key=self._job.key)
            backend_info: BackendInfo = self._liveness_task.result()
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(f"the cluster cannot run opconform: {error}") from None
        self._job = replace(self._job, on_device=backend_info.on_device)
        return backend_info

    def _neighbours(self) -> dict[str, tuple[int, int]]:
        """For each Dask worker, its rank among those of its machine, and their number."""
        hosts = defaultdict(list)
        for address in sorted(self._client.nthreads()):
            hosts[self._dask.comm.get_address_host(address)].append(address)
        return {x: (i, len(each)) for each in hosts.values() for i, x in enumerate(each)}

    def run(self, batches: Iterable[Batch], *, last: bool = False) -> Iterator[Result]:
        """`last` changes nothing here, since no machine can tell which batch is its last."""
        _ = self._backend_info
        waiting = iter(batches)
        running: dict[Any, Batch] = {}
        finished = self._dask.as_completed(loop=self._client.loop)

        def top_up() -> None:
            room = _BATCHES_PER_THREAD * max(1, sum(self._client.nthreads().values())) - len(
                running
            )
            for batch in itertools.islice(waiting, max(room, 0)):
                running[future := self._submit(batch)] = batch
                finished.add(future)

        try:
            top_up()
            for future in finished:
                yield from self._results(future, running.pop(future))
                top_up()
        except (OSError, self._dask.client.CancelledError) as error:
            raise UsageError(f"lost the scheduler ({error}); --resume goes on from here") from None

    def close(self) -> None:
        try:
            if self._client.status == "running":
                self._client.run(cluster_side.close_job, self._job.id, on_error="ignore")
        finally:
            self._client.close()

    def _submit(self, batch: Batch | None, key: str | None = None) -> Any:
        return self._client.submit(
            cluster_side.run_batch, self._job, batch, key=key, pure=False, retries=2
        )

    def _results(self, future: Any, batch: Batch) -> list[Result]:
        try:
            results = list(future.result())
        except (OSError, self._dask.client.CancelledError):
            raise
        except Exception as error:
            return [harness_error(case, f"on the cluster: {error}") for case in batch.cases()]
        if batch.is_answered_by(results):
            return results
        return [harness_error(case, WRONG_ANSWER) for case in batch.cases()]
