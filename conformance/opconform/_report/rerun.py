"""The command that runs one case again."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from opconform._model.result import EXECUTED, GONE, NO_PROBES, Result, Status
from opconform._model.settings import Settings
from opconform._model.timing import TIMING
from opconform._suite.support import is_stand_in

_ENVIRONMENT = ("OPCONFORM_ISA", "OPCONFORM_THREADS")
# The field of a header that has the "arguments" and the "notes" of `opconform verify`.
PROBLEM = "problem"


def environment() -> dict[str, str]:
    """The variables that can change a verdict."""
    return {name: os.environ[name] for name in _ENVIRONMENT if name in os.environ}


def restore_environment(recorded: Mapping[str, str]) -> None:
    """Give later workers the variables of an earlier run, unless they are set."""
    for name in recorded.keys() & set(_ENVIRONMENT):
        os.environ.setdefault(name, str(recorded[name]))


def can_rerun(result: Result) -> bool:
    """Whether the result is a failure in a worker, which running its case again could show."""
    return result.status in EXECUTED - {Status.PASS} or (
        result.red and result.status in (Status.ERROR, Status.UNSUPPORTED)
    )


def rerun_command(
    result: Result,
    settings: Settings,
    paths: Sequence[str],
    variables: Mapping[str, str] | None = None,
    problem: object = None,
) -> str:
    """The shell command that runs the case of `result` again, or nothing if it is gone.

    `paths` are the case files of the run, if it named any.
    `variables` is the run's `environment()`, by default that of this process.
    `problem` is that field of its header.
    """
    if any(finding.kind == GONE for finding in result.findings):
        return ""
    while_timed = any(finding.kind == TIMING for finding in result.findings)
    settings = replace(settings, time=while_timed, baseline=None)
    if isinstance(problem, dict) and isinstance(arguments := problem.get("arguments"), list):
        usual = replace(settings, backend=Settings.backend, plugin=())
        return run_command([*map(str, arguments), "--case", result.id], usual, variables, "verify")
    # By then the backend may have the function, or the declaration its shapes, and so probes.
    if is_stand_in(result) or any(finding.kind == NO_PROBES for finding in result.findings):
        return run_command(["--op", result.op, "--probes", "only"], settings, variables)
    words = []
    if paths and result.file:
        words.append(f"./{result.file}" if result.file.startswith("-") else result.file)
    else:
        words += ["--op", result.op]
    words += [f"--case={result.id}"] if result.id.startswith("-") else ["--case", result.id]
    return run_command(words, settings, variables)


def run_command(
    selection: Sequence[str],
    settings: Settings,
    variables: Mapping[str, str] | None = None,
    command: str = "run",
) -> str:
    words = ["opconform", command, *selection]
    for name, default in vars(Settings()).items():
        flag, value = f"--{name.replace('_', '-')}", getattr(settings, name)
        if value is True:
            words.append(flag)
        elif value != default:
            for each in value if isinstance(value, tuple) else [value]:
                words += [flag, str(each)]
    given = environment() if variables is None else variables
    prefix = [f"{name}={shlex.quote(str(given[name]))} " for name in _ENVIRONMENT if name in given]
    return "".join(prefix) + shlex.join(words)
