"""Gets a subject into worker processes, so that a crash or a hang does not reach the caller.

A fresh interpreter is the safest home for threads and devices, so pickling is tried first. But a
pickle may lack what the kernel needs, such as an operator that the caller has registered with
PyTorch. So a few plain calls are made, and if they only raise or crash, the next way is tried.
"""

import contextlib
import pickle
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opconform._backends import float_modes
from opconform._backends.base import Backend
from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.result import Result, Status
from opconform._model.settings import Settings
from opconform._runner.batch import Batch
from opconform._runner.capacity import footprint
from opconform._runner.workers.fork_server import ForkServer
from opconform._runner.workers.pool import WorkerPool
from opconform._suite.catalogue import add_in_memory
from opconform._verify import packing
from opconform._verify.subject import Subject

_ADVICE = "define the kernel at the top level of an importable module, or pass isolate=False"

# By id, for the workers that are copies of the caller.
_inherited: dict[int, Subject] = {}
_unpickling = False


@dataclass(frozen=True)
class _Loader:
    """Makes the backend in a worker, from a pickle or from the id of an inherited subject."""

    source: bytes | int
    plugin: tuple[str, ...]

    def __call__(self) -> Backend:
        global _unpickling
        with float_modes.loading():
            if isinstance(self.source, int):
                subject = _inherited[self.source]
            else:
                _unpickling = True
                subject = pickle.loads(self.source)
                _unpickling = False
            if self.plugin:
                add_in_memory(self.plugin, subject.operators)
            return subject.backend()


def refuse_recursion() -> None:
    """A module that calls `verify` as it is imported would start workers without end."""
    if _unpickling:
        raise RuntimeError("importing the kernel's module calls verify again")


@contextlib.contextmanager
def isolated(
    subject: Subject, settings: Settings, jobs: int, memory: int, trials: Sequence[Case]
) -> Iterator[WorkerPool]:
    """Workers that have the subject. No process is left afterwards."""
    with contextlib.ExitStack() as stack:
        preload = ["torch"] if subject.needs_torch else []
        fresh = stack.enter_context(contextlib.closing(ForkServer(preload)))
        copy = stack.enter_context(contextlib.closing(ForkServer(copy=True)))
        _inherited[id(subject)] = subject
        stack.callback(_inherited.pop, id(subject))

        def pool(source: bytes | int, jobs: int) -> "contextlib.closing[WorkerPool]":
            server = fresh if isinstance(source, bytes) else copy
            load = _Loader(source, settings.plugin)
            return contextlib.closing(WorkerPool(settings, jobs, memory, server=server, load=load))

        loaded, errors = [], []
        for source in _sources(subject):
            with pool(source, jobs) as workers:
                try:
                    _ = workers.description
                except UsageError as error:
                    errors.append(error)
                    continue
                loaded.append(source)
                # A copy has all that there is, so it needs a trial only to be preferred.
                if loaded == [id(subject)] or _works(workers, trials):
                    yield workers
                    return
        if not loaded:
            raise _unreachable(subject, errors)
        with pool(loaded[0], jobs) as workers:  # the kernel fails wherever it runs
            yield workers


def _sources(subject: Subject) -> Iterator[bytes | int]:
    if packed := packing.by_value(subject):
        yield packed
    # A device's runtime does not survive a fork, so only then is importing again the lesser evil.
    if (subject.device != "cpu" or _uses_a_device()) and (packed := packing.by_name(subject)):
        yield packed
    if subject.device == "cpu" or not _uses_a_device():
        yield id(subject)


def _uses_a_device() -> bool:
    runtimes = (getattr(sys.modules.get("torch"), name, None) for name in ("cuda", "xpu", "npu"))
    return any(getattr(runtime, "is_initialized", bool)() for runtime in runtimes)


def _works(workers: WorkerPool, trials: Sequence[Case]) -> bool:
    """False if some of the calls break down, and none gets as far as being judged."""
    broken = False
    for case in trials:
        batch = Batch.of([case.with_options(diagnosed=False)], footprint(case))
        (result,) = workers.run([batch])
        if _broke_down(result):
            broken = True
        elif result.status is not Status.UNSUPPORTED:
            return True
    return not broken


def _broke_down(result: Result) -> bool:
    raised = any(finding.kind == "rejected" for finding in result.findings)
    return raised or result.status in (Status.CRASH, Status.ERROR)


def _unreachable(subject: Subject, errors: Sequence[UsageError]) -> UsageError:
    if subject.device == "cpu":
        return errors[-1]
    if not _uses_a_device():
        # Even asking whether there is a GPU spoils it for a fork, and PyTorch does not record that.
        only_forked = len(errors) == 1
        return UsageError(f"{errors[0]}, in a fork; {_ADVICE}") if only_forked else errors[0]
    why = f"a fresh process {errors[-1]}" if errors else "the kernel cannot be pickled"
    return UsageError(f"{why}, and a fork of this one could not use {subject.device}; {_ADVICE}")
