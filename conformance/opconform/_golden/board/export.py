"""Writes cases for a board: their memory images, both manifests, and the driver."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

from opconform._data import Drawn, choose, expect, sized
from opconform._golden import manifest
from opconform._golden.board import listing
from opconform._golden.board.images import Images, images_of
from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.excerpts import excerpt
from opconform._model.finding import Finding
from opconform._model.result import Result, Status, result_of
from opconform._model.tensor import Memory
from opref import Operator
from opref.dtypes import round_to

DRIVER = ("board.c", "board.h")
_FOLDER = "cases"
# What the driver's files start with, which tells them from a user's own board.c and board.h.
_OURS = (b"/* Runs your kernel on the cases", b"/* Walks manifest.txt.")


@dataclass(frozen=True)
class BoardLimits:
    """`most_bytes` is for the image of one call, and `guard` for each side of each tensor."""

    most_bytes: int
    guard: int
    most_elements: int | None = None


@dataclass
class Export:
    """Add each case, and then `finish`.

    Attributes:
        left_out: How many cases each reason has kept from the board.
        errors: The results of those that could not be made.
        size: The bytes of all the images.
        largest: Those of the largest one.
    """

    folder: Path
    operators: Mapping[str, Operator]
    seed: int
    limits: BoardLimits
    entries: list[dict[str, Any]] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    errors: list[Result] = field(default_factory=list)
    size: int = 0
    largest: int = 0
    _lines: list[str] = field(default_factory=list)

    def add(self, case: Case) -> None:
        limits = self.limits
        too_large = f"over --max-bytes {limits.most_bytes:,}"
        reason = _needs_the_harness(case)
        if not reason and (most := limits.most_elements):
            is_over = any(tensor.size > most for tensor in case.tensors)
            reason = f"over --max-elements {most:,}" if is_over else None
        own = [x for i, x in enumerate(case.outputs) if i not in case.aliases]
        if reason or sum(x.nbytes for x in (*case.inputs, *own) if x) > limits.most_bytes:
            self.left_out[reason or too_large] += 1
            return
        try:
            drawn = choose(case, case.conditions.reading_of(self.operators[case.op]), self.seed)
        except Exception as error:  # as from a plug-in's reference, which probes are drawn with
            cause = f"its data cannot be drawn: {type(error).__name__}: {excerpt(error)}"
            self.errors.append(result_of(case, Status.ERROR, Finding("harness", cause)))
            self.left_out[Status.ERROR.value] += 1
            return
        images = images_of(case := sized(case, drawn), drawn, limits.guard)
        if images.data.shape[1] > limits.most_bytes:
            self.left_out[too_large] += 1
            return
        file = f"{_FOLDER}/{len(self.entries) + 1:05}"
        self._write(f"{file}.in", images.data.tobytes())
        self.entries.append(self._entry(case, drawn, images, file))
        self._lines += listing.lines_of(case, drawn, images, file)
        self.size += images.data.size
        self.largest = max(self.largest, images.data.shape[1])

    def finish(self, about: Mapping[str, Any]) -> list[Path]:
        """Returns the results that already lie where the board's are expected."""
        for name in DRIVER:
            source = resources.files(__package__).joinpath("driver", name).read_bytes()
            if (path := self.folder / name).is_file() and not path.read_bytes().startswith(_OURS):
                raise UsageError(f"{path} is not the driver, so it is left alone: change --out")
            self._write(name, source)
        text = "\n".join([listing.HEAD, *self._lines, listing.FOOT, ""])
        self._write(listing.NAME, text.encode(errors="replace"))
        about = {**about, "left_out": dict(self.left_out)}
        self._write(manifest.NAME, manifest.text(self.seed, self.entries, about).encode())
        results = (self.folder / entry["result"] for entry in self.entries)
        return [path for path in results if path.exists()]

    def _entry(self, case: Case, drawn: Drawn, images: Images, file: str) -> dict[str, Any]:
        entry = manifest.entry_of(case, drawn.call)
        for stored, region in zip(entry["inputs"] + entry["outputs"], images.regions, strict=True):
            if region:
                stored |= vars(region)
        for i in case.conditions.goldens:
            golden, output = (
                expect(case, drawn.op, drawn.call, drawn.inputs, None)[i],
                case.outputs[i],
            )
            entry["outputs"][i]["golden"] = name = f"{file}.g{i}"
            self._write(name, output.encode(round_to(golden.value, output.dtype)).tobytes())
        if case.file:
            entry["row"] = [case.file, case.line]
        return entry | {
            "unbiased": case.conditions.unbiased,
            "file": f"{file}.in",
            "result": f"{file}.out",
            "bytes": images.data.shape[1],
            "poisons": images.poisons,
            "sha256": hashlib.sha256(images.data.tobytes()).hexdigest(),
        }

    def _write(self, name: str, content: bytes) -> None:
        path = self.folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except OSError as error:
            raise UsageError(f"cannot write {error.filename or path}: {error.strerror}") from None


def _needs_the_harness(case: Case) -> str | None:
    """Why one call on ordinary memory does not test what the case is about."""
    conditions = case.conditions
    reasons: Iterable[tuple[object, str]] = (
        (conditions.refusal, "invalid calls"),
        (any(x.memory is not Memory.GUARDED for x in case.tensors), "in need of protected pages"),
        (conditions.earlier or conditions.reused or conditions.runs > 2, "sequences of calls"),
        (conditions.float_modes, "about floating-point modes"),
        (any(x.is_encoded and x.view for x in case.tensors), "views of packed or blocked tensors"),
    )
    return next((reason for holds, reason in reasons if holds), None)
