"""Reads pytest's options and ini values. An option wins over the ini value of its name."""

import argparse
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from opconform._cli import options
from opconform._expectations.shipped import is_shipped
from opconform._model.errors import UsageError
from opconform._model.settings import JUDGES, Settings, backend_parts
from opconform._model.severity import LEVELS


def value(config: pytest.Config, name: str, convert: Callable[[Any], Any] = str) -> Any:
    given = config.getoption(f"opconform_{name}") or config.getini(f"opconform_{name}")
    try:
        return convert(given) if given else None
    except (ValueError, argparse.ArgumentTypeError) as error:
        raise UsageError(f"--opconform-{name.replace('_', '-')}: {error}") from None


def settings(config: pytest.Config, spell: Callable[[Path], str]) -> Settings:
    """The settings that pytest was given. `spell` turns each file's absolute path into text.

    A path in an ini file is relative to that file.
    """

    def path(name: str, text: str) -> Path:
        typed = config.getoption(f"opconform_{name}") or not config.inipath
        folder = config.invocation_params.dir if typed else Path(str(config.inipath)).parent
        return folder / os.path.expanduser(text)  # noqa: PTH111 (Path.expanduser can raise)

    def backend(text: str) -> str:
        kind, argument, device = backend_parts(text)
        file = path("backend", argument)
        if not (argument and file.is_file()):
            return text
        return ":".join(filter(None, (kind, spell(file), device)))

    readers: dict[str, Callable[[Any], Any]] = {
        "backend": backend,
        "seed": _seed,
        "timeout": options.seconds,
        "compare": partial(_one_of, options.COMPARISONS),
        "level": partial(_one_of, LEVELS),
        "judge": partial(_one_of, JUDGES),
        "soc": str,
        "require_supported": bool,
        "derive_bounds": bool,
        "expect": lambda text: text if is_shipped(text) else spell(path("expect", text)),
        "plugin": lambda texts: [spell(path("plugin", text)) for text in texts],
    }
    return Settings.of({name: value(config, name, read) for name, read in readers.items()})


def _seed(text: str) -> int:
    if not text.removeprefix("-").isdecimal():
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def _one_of(choices: Sequence[str], text: str) -> str:
    if text not in choices:
        raise ValueError(f"{text!r} is none of {', '.join(choices)}")
    return text
