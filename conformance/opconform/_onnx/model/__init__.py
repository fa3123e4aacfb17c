"""Makes cases of a model's nodes.

That is done in a process of its own, since onnx and ONNX Runtime crash on some damaged models.
"""

import functools
import pickle
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from opconform._model.errors import UsageError
from opconform._onnx import require
from opconform._onnx.model.contents import ModelContents

SUFFIX = ".onnx"
_MOST_SECONDS = 600


def is_model(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX and not path.is_dir()


def sizes_named(words: Sequence[str]) -> dict[str, int]:
    """From the values of `--dim`."""
    sizes = {}
    for word in words:
        name, _, size = word.rpartition("=")
        if not (name and size.isascii() and size.isdecimal() and len(size) < 10):
            raise UsageError(f"--dim {word}: write NAME=SIZE, such as batch=2")
        sizes[name] = int(size)
    return sizes


def read_model(path: Path, sizes: Mapping[str, int]) -> ModelContents:
    """Raises OSError if the file cannot be read."""
    require("onnx")
    return _read(path, path.stat().st_mtime_ns, tuple(sizes.items()))


@functools.lru_cache(256)  # a run goes through its cases more than once
def _read(path: Path, _: int, sizes: tuple[tuple[str, int], ...]) -> ModelContents:
    """If running the model kills the process, the shapes that need no run are still known."""
    found = _in_a_process(path, sizes, may_run=True)
    if isinstance(found, str):
        cause, found = found, _in_a_process(path, sizes, may_run=False)
        if isinstance(found, ModelContents):
            found.notes.append(f"running it for the shapes that inference leaves open {cause}")
    return ModelContents(fault=f"reading the model {found}") if isinstance(found, str) else found


def _in_a_process(
    path: Path, sizes: tuple[tuple[str, int], ...], *, may_run: bool
) -> ModelContents | str:
    """Or what became of the process."""
    command = [sys.executable, "-P", "-m", f"{__name__}.nodes"]
    request = pickle.dumps((path, dict(sizes), may_run))
    try:
        done = subprocess.run(command, input=request, capture_output=True, timeout=_MOST_SECONDS)
    except subprocess.TimeoutExpired:
        return f"took more than {_MOST_SECONDS} s"
    if done.returncode:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        return f"died of signal {-done.returncode}" if done.returncode < 0 else f"failed: {last}"
    contents: ModelContents = pickle.loads(done.stdout)
    return contents
