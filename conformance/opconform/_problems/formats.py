"""Tells a problem's format by its file."""

import importlib.util

from opconform._model.errors import UsageError
from opconform._problems.problem import LoadedProblem
from opconform._problems.request import ProblemRequest


def load_problem(request: ProblemRequest) -> LoadedProblem:
    """Runs the problem's code, but never the candidate's."""
    suffix = request.problem.suffix.lower()
    if suffix not in (".py", ".json"):
        raise UsageError(
            f"{request.problem}: a problem is a KernelBench file (.py) or a FlashInfer-Bench "
            "definition (.json)"
        )
    if importlib.util.find_spec("torch") is None:
        raise UsageError("problem files are written in PyTorch, which is not installed")
    if suffix == ".json":
        from opconform._problems.flashinfer.problem import DefinedProblem

        return DefinedProblem.of(request)
    from opconform._problems.kernelbench.problem import ModelProblem

    return ModelProblem.of(request)
