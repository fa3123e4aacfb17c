"""Decides from sizes alone whether a case fits, before anything is allocated."""

import os
import platform
import re
from pathlib import Path

import psutil

import opref
from opconform._checks.pieces import working_bytes
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.result import Result, Status, result_of
from opconform._model.tensor import Memory
from opref.dtypes import DTYPES

# Per element: the drawn values, two runs' outputs, and the reference's float64 temporaries.
_WORKING_BYTES = 48
# While one worker judges, the other's call runs. Each costs a context, and an NPU has 64 at most.
JOBS_PER_DEVICE = 2


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def machine() -> str:
    """The processor, as far as it decides whether two runs' timings compare."""
    info = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)", info.read_text(), re.M) if info.is_file() else None
    return f"{usable_cpus()} x {model[1] if model else platform.machine()}"


def usable_memory() -> int:
    """Free memory in bytes, or the container's limit if that is lower."""
    found = [psutil.virtual_memory().available]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        limit = Path("/sys/fs/cgroup", name)
        if limit.is_file() and (text := limit.read_text().strip()).isdigit():
            found.append(int(text))
    return min(found)


def footprint(case: Case, compare: str | None = None) -> int:
    """About the most bytes of memory that a case takes.

    With `compare`, a large case may be judged in pieces. Without, it is evaluated whole.
    """
    tensors = case.tensors
    stored = sum(t.nbytes for t in tensors if t.memory is not Memory.SPARSE)
    whole = sum(t.size for t in tensors) * _WORKING_BYTES
    op = opref.operators().get(case.op)
    working = working_bytes(case, op, compare) if compare else None
    if op is None or working is None:
        return stored + whole
    copies = sum(DTYPES[t.dtype].size_of(t.size) for t in tensors)
    masks = sum(t.size for t in tensors) if op.elementwise else 0  # of a failing case
    return stored + min(copies + masks + working, whole)


def admit(
    case: Case, memory: int, compare: str | None = None, max_elements: int | None = None
) -> Case | Result:
    """The case itself if it fits in `memory`, or else a `skipped` result."""
    return too_large(case, footprint(case, compare), memory, max_elements) or case


def too_large(case: Case, needed: int, memory: int, max_elements: int | None) -> Result | None:
    """A `skipped` result that gives the case's size, unless it fits. `needed` is its footprint."""
    largest = max(tensor.size for tensor in case.tensors)
    if max_elements is not None and largest > max_elements:
        reason = f"a tensor has {largest:,} elements, over --max-elements {max_elements:,}"
        summary = f"a tensor is over --max-elements {max_elements:,}"
    elif needed > memory:
        reason = (
            f"a tensor has {largest:,} elements: the case needs about {needed / 2**30:,.1f} GiB "
            f"and {memory / 2**30:,.1f} GiB are free"
        )
        summary = reason  # such cases are few, so each is listed with its size
    else:
        return None
    return result_of(case, Status.SKIPPED, Finding("too-large", reason, {"summary": summary}))
