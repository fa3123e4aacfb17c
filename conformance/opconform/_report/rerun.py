"""The command that runs one case again."""

import os
import shlex
from collections.abc import Mapping, Sequence

from opconform._result import Result
from opconform._settings import Settings

_ENVIRONMENT = ("OPCONFORM_ISA", "OPCONFORM_THREADS")


def environment() -> dict[str, str]:
    """The variables that can change a verdict."""
    return {name: os.environ[name] for name in _ENVIRONMENT if name in os.environ}


def rerun_command(
    result: Result,
    settings: Settings,
    paths: Sequence[str],
    variables: Mapping[str, str] | None = None,
) -> str:
    """`paths` are those of the run. With none, the case is a bundled one.

    `variables` is the run's `environment()`, by default that of this process.
    """
    words = []
    if paths and result.file:
        words.append(f"./{result.file}" if result.file.startswith("-") else result.file)
    else:
        words += ["--op", result.op]
    words += [f"--case={result.id}"] if result.id.startswith("-") else ["--case", result.id]
    return run_command(words, settings, variables)


def run_command(
    selection: Sequence[str], settings: Settings, variables: Mapping[str, str] | None = None
) -> str:
    words = ["opconform", "run", *selection]
    for name, default in vars(Settings()).items():
        if (value := getattr(settings, name)) != default:
            for each in value if isinstance(value, tuple) else [value]:
                words += [f"--{name}", str(each)]
    given = environment() if variables is None else variables
    prefix = [f"{name}={shlex.quote(str(given[name]))} " for name in _ENVIRONMENT if name in given]
    return "".join(prefix) + shlex.join(words)
