"""The backend that a worker makes of a problem's candidate."""

import dataclasses
import json
import os
from dataclasses import dataclass
from pathlib import Path

from opconform._backends import float_modes
from opconform._backends.base import Backend, Inapplicable, Invocation
from opconform._backends.kernels import UserFunction, UserFunctions
from opconform._backends.torch.functions import TorchFunctionsBackend
from opconform._model.call_facts import facts_of
from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._problems.layouts import has_views
from opconform._problems.problem import LoadedProblem, Pairing
from opconform._problems.request import ProblemRequest
from opconform._suite.catalogue import add_in_memory

_PAIRING = "pairing.json"


class CandidateBackend(TorchFunctionsBackend):
    """Declines the calls that the problem would never make."""

    def __init__(
        self, name: str, kernel: UserFunction, problem: LoadedProblem, request: ProblemRequest
    ) -> None:
        super().__init__(UserFunctions.in_memory({name: kernel}), request.device)
        self._problem, self._contiguous = problem, request.contiguous

    def admit(self, case: Case) -> None:
        calls = filter(None, (case, case.conditions.earlier))
        if self._contiguous and any(has_views(facts_of(each)) for each in calls):
            raise Inapplicable("--contiguous leaves out views")
        super().admit(case)

    def run(self, call: Invocation) -> None:
        if reason := self._problem.objection([buffer.array for buffer in call.inputs if buffer]):
            raise Inapplicable(reason)
        super().run(call)


@dataclass(frozen=True)
class CandidateLoader:
    """Called in each worker. `folder` is the run's temporary one."""

    problem: LoadedProblem
    request: ProblemRequest
    plugin: tuple[str, ...]
    folder: Path

    def __call__(self) -> Backend:
        own = self.folder / str(os.getpid())
        own.mkdir(exist_ok=True)
        os.environ.setdefault("TRITON_CACHE_DIR", str(self.folder / "triton"))
        if self.request.device == "cpu":
            os.environ.setdefault("TRITON_INTERPRET", "1")
        try:  # first, since the candidate may make tensors on the current device
            TorchFunctionsBackend.of({}, self.request.device)
        except (ValueError, RuntimeError, ImportError) as error:
            raise UsageError(f"--device {self.request.device}: {error}") from None
        with float_modes.loading():
            kernel, pairing = self.problem.kernel(own)
        op = self.problem.operator(pairing)
        add_in_memory(self.plugin, [op])
        (own / _PAIRING).write_text(json.dumps(dataclasses.asdict(pairing)))
        (own / _PAIRING).replace(self.folder / _PAIRING)
        return CandidateBackend(op.name, kernel, self.problem, self.request)

    def pairing(self) -> Pairing:
        """For the parent, once a worker has loaded the candidate."""
        return Pairing(**json.loads((self.folder / _PAIRING).read_text()))
