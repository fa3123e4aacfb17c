"""The memory of one call as a board gets it: a stamp, and then each tensor between its guards."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opconform._backends.base import Invocation, TakesEncoded
from opconform._data import Drawn
from opconform._judge.guarded_call import GuardedCall
from opconform._memory.buffers import GUARD, Buffer
from opconform._memory.poison import NAN, POISONS, SMALL
from opconform._model.case import Case
from opconform._model.tensor import ALIGNMENT, Tensor
from opref.dtypes import DTYPES, Array

# It tells the results of another export, which would look like a kernel that spoils its inputs.
STAMP = re.compile(rb"opconform [0-9a-f]{53}\n")
STAMP_BYTES = ALIGNMENT
MOST_GUARD = GUARD - ALIGNMENT


@dataclass(frozen=True)
class Region:
    """One allocation in an image. `start` is the byte at which its storage starts.

    Attributes:
        guards: The bytes before the storage, and those after it.
    """

    start: int
    guards: tuple[int, int]

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Region":
        before, after = stored["guards"]
        return cls(int(stored["start"]), (int(before), int(after)))

    def span(self, tensor: Tensor) -> slice:
        return slice(self.start - self.guards[0], self.start + tensor.nbytes + self.guards[1])

    def span_in(self, buffer: Buffer) -> slice:
        return Region(buffer.start, self.guards).span(buffer.tensor)

    def first_byte(self, tensor: Tensor) -> int:
        """Where the element whose indices are all 0 lies."""
        offset = tensor.view.offset if tensor.view and tensor.size else 0
        return self.start + DTYPES[tensor.dtype].size_of(offset)

    def values(self, image: Array, tensor: Tensor, *, as_dense: bool = False) -> Array:
        """`as_dense`, what a kernel finds there if it takes no notice of the strides."""
        stored = tensor.stored
        dtype = np.dtype(DTYPES[stored.dtype].numpy)
        strides = None
        if stored.view and stored.size and not as_dense:
            strides = tuple(stride * dtype.itemsize for stride in stored.view.strides)
        array = np.ndarray(stored.shape, dtype, image, self.first_byte(tensor), strides)
        return tensor.decode(array.copy())


@dataclass(frozen=True)
class Images:
    """One case. `data` has a row of bytes for each call, and each call has one of the `poisons`.

    Attributes:
        regions: One for each input, None if it is absent, and then one for each output.
    """

    poisons: Sequence[int]
    regions: Sequence[Region | None]
    data: Array


def allowed_after(case: Case, size: int) -> int:
    """The bytes after a storage of this size that the profile lets a kernel write."""
    return profile.padding_after(case.op, size) if (profile := case.options.profile) else 0


class _Recorder(TakesEncoded):
    """Keeps the memory that a backend would be given."""

    def __init__(self, case: Case, guard: int) -> None:
        self._case, self._guard = case, guard
        self.regions: list[Region | None] = []
        self.images: list[Array] = []

    def run(self, call: Invocation) -> None:
        placed: dict[Buffer, Region] = {}
        parts: list[Array] = [np.zeros(STAMP_BYTES, np.uint8)]
        for buffer in filter(None, dict.fromkeys((*call.inputs, *call.outputs))):
            size = buffer.storage.nbytes
            # The buffer's own guard is longer by what a kernel overruns if it ignores strides.
            after = buffer.raw.size - buffer.start - size - GUARD
            after += min(self._guard + allowed_after(self._case, size), MOST_GUARD)
            guards = self._guard, after + -(size + after) % ALIGNMENT
            placed[buffer] = Region(sum(map(len, parts)) + self._guard, guards)
            parts.append(buffer.raw[placed[buffer].span_in(buffer)])
        self.regions = [placed[b] if b else None for b in (*call.inputs, *call.outputs)]
        self.images.append(np.concatenate(parts))


def images_of(case: Case, drawn: Drawn, guard: int) -> Images:
    """Two poisons show whatever goes straight into a result. The small one tells an output that
    is added to from one that is not written.
    """
    direct = drawn.op.elementwise and not case.aliases
    poisons = (NAN, SMALL) if direct else (*POISONS, SMALL)
    guarded, recorder = (
        GuardedCall(case, drawn.op, drawn.call.attrs, drawn.inputs),
        _Recorder(case, guard),
    )
    for poison in poisons:
        guarded.run(recorder, poison)
    data = np.stack(recorder.images)
    digest = hashlib.sha256(ascii((case.id, drawn.call.attrs)).encode() + data.tobytes())
    stamp = f"opconform {digest.hexdigest()[:53]}\n".encode()
    data[:, :STAMP_BYTES] = np.frombuffer(stamp, np.uint8)
    return Images(poisons, recorder.regions, data)
