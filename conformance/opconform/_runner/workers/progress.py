"""Where a worker is. The record lies in memory shared with the parent, and outlives the worker."""

import ctypes
import mmap
import os
import tempfile
from enum import IntEnum
from typing import IO, Self

LAST_WORDS = 256  # bytes, in which a worker that ends itself may say why


class Phase(IntEnum):
    """How far a worker has come, so that a death is blamed on the right side."""

    LOADING = 0
    IDLE = 1
    PREPARING = 2
    IN_BACKEND = 3
    CHECKING = 4
    # The worker ends itself in these: a call came back too late, closed the worker's link, or left
    # the device unusable.
    LATE = 5
    CUT_OFF = 6
    DEVICE_LOST = 7


class Progress(ctypes.Structure):
    """A worker's current case, by its `index` in the batch, and its `phase` in that case.

    The phase must end by `deadline`, on the monotonic clock. `control` is 0 until the case's
    diagnosis runs one, and then counts them.
    """

    _fields_ = (
        ("deadline", ctypes.c_double),
        ("index", ctypes.c_int),
        ("phase", ctypes.c_int),
        ("control", ctypes.c_int),
        ("pid", ctypes.c_int),
        ("last_words", ctypes.c_char * LAST_WORDS),
    )

    @classmethod
    def in_file(cls, descriptor: int) -> Self:
        return cls.from_buffer(mmap.mmap(descriptor, ctypes.sizeof(cls)))


def new_file() -> IO[bytes]:
    """A nameless file that holds a record of zeros."""
    if hasattr(os, "memfd_create"):  # which needs no writable folder
        file: IO[bytes] = os.fdopen(os.memfd_create("opconform-progress"), "r+b")
    else:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    file.truncate(ctypes.sizeof(Progress))
    return file
