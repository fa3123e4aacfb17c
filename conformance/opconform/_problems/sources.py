"""Reads and runs the Python source of a problem, and says where it is at fault."""

import ast
import codecs
import contextlib
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opconform._model.errors import UsageError
from opconform._model.excerpts import excerpt


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    """Without a byte order mark. Windows tools write UTF-16 with one."""
    data = read_bytes(path).removeprefix(codecs.BOM_UTF8)
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_wide else "utf-8")
    except UnicodeDecodeError as error:
        before = data[: error.start].split(b"\n")
        place = f"{path}:{len(before)}:{len(before[-1]) + 1}"
        raise UsageError(f"{place}: the text is not {error.encoding.upper()}") from None
    return text.replace("\r\n", "\n")


def parsed(source: str, file: str) -> ast.Module:
    try:
        compile(source, file, "exec", dont_inherit=True)  # it finds more than the parser does
        return ast.parse(source, file)
    except SyntaxError as error:
        place = f"{file}:{error.lineno}:{error.offset or 1}" if error.lineno else file
        raise UsageError(f"{place}: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise UsageError(f"{file}: it cannot be parsed: {error}") from None


def execute(tree: ast.Module, file: str, namespace: dict[str, Any]) -> None:
    with leaving_no_bytecode():
        exec(compile(tree, file, "exec", dont_inherit=True), namespace)


@contextlib.contextmanager
def leaving_no_bytecode() -> Iterator[None]:
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = before


@contextlib.contextmanager
def blaming(file: str, doing: str = "") -> Iterator[None]:
    """Turns what the user's code raises into one line, with its last place in `file`."""
    try:
        yield
    except (KeyboardInterrupt, UsageError):
        raise
    except BaseException as error:
        steps = traceback.walk_tb(error.__traceback__)
        lines = [f":{line}" for frame, line in steps if frame.f_code.co_filename == file]
        cause = f"{type(error).__name__}: {excerpt(error, 600)}"
        raise UsageError(f"{file}{''.join(lines[-1:])}: {doing}{cause}") from None


@contextlib.contextmanager
def tracing(file: str) -> Iterator[None]:
    """Around `reference`, whose own errors already begin with the user's line."""
    with blaming(file, "no reference can be made of it: "):
        try:
            yield
        except ValueError as error:
            text = excerpt(error, 900)
            raise UsageError(text if text.startswith(file) else f"{file}: {text}") from None
