"""The command that runs one case again."""

import os
import shlex
from collections.abc import Sequence

from opconform._result import Result
from opconform._settings import Settings

_ENVIRONMENT = ("OPCONFORM_ISA", "OPCONFORM_THREADS")


def rerun_command(result: Result, settings: Settings, paths: Sequence[str]) -> str:
    """`paths` are those of the run. With none, the case is a bundled one."""
    words = ["opconform", "run"]
    if paths and result.file:
        words.append(f"./{result.file}" if result.file.startswith("-") else result.file)
    else:
        words += ["--op", result.op]
    words += [f"--case={result.id}"] if result.id.startswith("-") else ["--case", result.id]
    for name, default in vars(Settings()).items():
        if (value := getattr(settings, name)) != default:
            for each in value if isinstance(value, tuple) else [value]:
                words += [f"--{name}", str(each)]
    variables = [f"{v}={shlex.quote(os.environ[v])} " for v in _ENVIRONMENT if v in os.environ]
    return "".join(variables) + shlex.join(words)
