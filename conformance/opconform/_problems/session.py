"""One run of a problem, from its files to the exit code."""

import contextlib
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from opconform._model.errors import UsageError
from opconform._model.settings import Settings
from opconform._problems.formats import load_problem
from opconform._problems.layouts import LayoutTally
from opconform._problems.request import ProblemRequest
from opconform._problems.sources import tracing
from opconform._report.rerun import PROBLEM
from opconform._report.targets import empty_old_reports
from opconform._report.words import printable
from opconform._runner.capacity import usable_cpus, usable_memory
from opconform._runner.plan import ExecutionOptions
from opconform._runner.session import OwnWorkers, run
from opconform._runner.workers.fork_server import ForkServer
from opconform._runner.workers.pool import WorkerPool
from opconform._suite.catalogue import add_in_memory, drop_in_memory
from opconform._suite.selection import Selection
from opconform._verify.plain_calls import plain_calls, try_reference

_PLUGIN = ("<problem>",)  # stands for the operator, which no file declares
_MOST_JOBS = 8  # one operator's cases keep no more busy


def run_problem(
    request: ProblemRequest,
    selection: Selection,
    settings: Settings,
    execution: ExecutionOptions,
    note: Callable[[str], None],
) -> int:
    empty_old_reports(execution.reports or {})
    problem = load_problem(request)
    from opconform._problems.backend import CandidateLoader  # it needs PyTorch

    for text in problem.notes:
        note(text)
    settings = replace(settings, backend=str(request.files[-1]), plugin=_PLUGIN)
    jobs = execution.jobs or (min(usable_cpus(), _MOST_JOBS) if request.device == "cpu" else 1)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="opconform-")))
        server = stack.enter_context(contextlib.closing(ForkServer(["torch"])))
        load = CandidateLoader(problem, request, _PLUGIN, folder)
        workers = WorkerPool(settings, jobs, usable_memory(), server=server, load=load)
        stack.callback(workers.close)
        _ = workers.description  # waits until the candidate is loaded
        pairing = load.pairing()
        for text in pairing.notes:
            note(text)
        op = problem.operator(pairing)
        if not (calls := plain_calls(op, request.dtypes)):
            raise UsageError(f"--dtype: {op.name} takes no {' or '.join(request.dtypes)}")
        with tracing(str(request.problem)):
            try_reference(calls[0], op, settings.seed)
        add_in_memory(_PLUGIN, [op])
        stack.callback(drop_in_memory, _PLUGIN)
        selection = replace(selection, ops=[op.name], probes="only", plugin=_PLUGIN)
        stated = {"arguments": request.words, "notes": [*problem.notes, *pairing.notes]}
        layouts = LayoutTally()
        # There are no rows, so coverage is not to say that any were left out.
        header = {PROBLEM: stated, "filters": selection.filters | {"probes": None}}
        own = OwnWorkers(workers, header, layouts.add)
        code = run(selection, settings, execution, note, own)
    if remark := layouts.remark():
        print(printable(remark))
    return code
