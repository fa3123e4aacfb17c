"""Reads pytest's options and ini values. An option wins over the ini value of its name."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from opconform._cli import options
from opconform._model.errors import UsageError
from opconform._model.settings import Settings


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
        kind, _, argument = text.partition(":")
        file = path("backend", argument)
        return f"{kind}:{spell(file)}" if argument and file.is_file() else text

    readers: dict[str, Callable[[Any], Any]] = {
        "backend": backend,
        "seed": _seed,
        "timeout": options.seconds,
        "compare": _compare,
        "soc": str,
        "require_supported": bool,
        "expect": lambda text: spell(path("expect", text)),
        "plugin": lambda texts: [spell(path("plugin", text)) for text in texts],
    }
    return Settings.of({name: value(config, name, read) for name, read in readers.items()})


def _seed(text: str) -> int:
    if not text.removeprefix("-").isdecimal():
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def _compare(text: str) -> str:
    if text not in options.COMPARISONS:
        raise ValueError(f"{text!r} is none of {', '.join(options.COMPARISONS)}")
    return text
