"""What came back from a board for one case, as a backend that does the same to the same memory."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from opconform._backends.base import Invocation, Rejected, Unsupported
from opconform._golden.board.images import STAMP, STAMP_BYTES, Images, Region, allowed_after
from opconform._golden.replay import NoOutputs, Replay
from opconform._golden.stored import checked_bytes, path_in
from opconform._model.case import Case
from opconform._model.finding import Finding
from opconform._model.result import Status
from opnative.abi import ERR_NO_KERNEL
from opref.dtypes import DTYPES, Array

_SAME_PROFILE = "give gen-data the same --expect"
_OF_ANOTHER_EXPORT = "the result is from another export; run the driver on this one"
_ANSWER = re.compile(rb"(?:status (-?\d{1,19})|(too-large))\s*(opconform [0-9a-f]{53})?\s*")


def sent_images(entry: Mapping[str, Any], folder: Path) -> Images:
    content = checked_bytes(path_in(folder, entry["file"]), entry["sha256"])
    data = np.frombuffer(content, np.uint8).reshape(len(entry["poisons"]), entry["bytes"])
    regions = [each and Region.of(each) for each in (*entry["inputs"], *entry["outputs"])]
    return Images(list(entry["poisons"]), regions, data)


class BoardReplay(Replay):
    """Raises `NoOutputs` if the file at `path` holds no answer of the kernel's.

    Attributes:
        returned: A row of bytes for each call, as in `sent.data`; or None after a `refusal`.
    """

    def __init__(self, case: Case, sent: Images, path: Path) -> None:
        super().__init__(case)
        self.sent, self.returned = sent, None
        for tensor, region in zip((*case.inputs, *case.outputs), sent.regions, strict=True):
            if tensor and region and region.guards[1] <= allowed_after(case, tensor.nbytes):
                raise _unusable("the profile's padding covers a whole guard", _SAME_PROFILE)
        try:
            content = path.read_bytes()
        except OSError as error:
            cause = (
                "the driver has not reached this case (see its --resume), or no result came back"
            )
            cause = cause if isinstance(error, FileNotFoundError) else str(error.strerror)
            raise _unusable(cause, path) from None
        if not (answer := _ANSWER.fullmatch(content)):
            self.returned = _whole(content, sent.data, path)
        elif answer[3] and not sent.data[0, :STAMP_BYTES].tobytes().startswith(answer[3]):
            raise _unusable(_OF_ANOTHER_EXPORT, path)
        elif answer[2]:
            cause = "it is over the driver's BOARD_MEMORY_BYTES, or one of its other limits"
            raise NoOutputs(Status.SKIPPED, Finding("too-large", cause, {"summary": cause}))
        elif (status := int(answer[1])) == ERR_NO_KERNEL:
            self.refusal = Unsupported("the board has no kernel for it")
        else:
            self.refusal = Rejected(f"the kernel returned the status {status}", status)

    def write(self, call: Invocation) -> None:
        """Only what the kernel changed is copied, so that it also fits a poison that the board
        never had. An element that it changed in any call is one that it writes.
        """
        assert self.returned is not None
        poison, poisons = call.outputs[0].poison, self.sent.poisons
        after = self.returned[poisons.index(poison) if poison in poisons else -1]
        changed = (self.returned != self.sent.data).any(axis=0)
        placed = zip((*call.inputs, *call.outputs), self.sent.regions, strict=True)
        for buffer, region in dict(placed).items():
            if buffer and region:
                span, width = region.span(buffer.tensor), DTYPES[buffer.tensor.dtype].size_of(1)
                mask = changed[span].copy()
                elements = mask[region.guards[0] :][: buffer.tensor.nbytes].reshape(-1, width)
                elements |= elements.any(axis=1, keepdims=True)
                np.copyto(buffer.raw[region.span_in(buffer)], after[span], where=mask)


def _whole(content: bytes, sent: Array, path: Path) -> Array:
    stamp, size = content[:STAMP_BYTES], sent.shape[1]
    if STAMP.fullmatch(stamp) and stamp != sent[0, :STAMP_BYTES].tobytes():
        raise _unusable(_OF_ANOTHER_EXPORT, path)
    if len(content) == sent.size:
        return np.frombuffer(content, np.uint8).reshape(sent.shape)
    if len(content) < sent.size and len(content) % size == 0:
        cause = "the kernel crashed or hung: the case's .out file ends where a call began"
        raise NoOutputs(Status.CRASH, Finding("crash", cause, {"file": str(path)}))
    how = "cut short" if len(content) < sent.size else "made longer, as by a transfer in text mode"
    raise _unusable(f"the result was {how}", f"{path} has {len(content):,} of {sent.size:,} bytes")


def _unusable(cause: str, where: object) -> NoOutputs:
    """That says nothing about the kernel."""
    return NoOutputs(Status.ERROR, Finding("output-file", f"{cause} ({where})"))
