"""A plan that is kept, and run again on other arrays of the same layout."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opnative._call.flat import Flat
from opnative._call.overlap import overlapping, overlaps_itself, reach, same_view
from opnative.abi import _marshal
from opnative.abi._address import address_of
from opnative.abi._dtypes import is_packed
from opnative.abi._info import Array, OpFlag, OpInfo, TensorSpec
from opnative.abi._library import NativeLibrary, NativePlan, allocate_workspace

_KEPT_WORKSPACE = 4096  # bytes; a larger one is allocated for each run, so that plans stay small


def targets_of(
    info: OpInfo, flat: Flat, inputs: Sequence[Array | None], out: Sequence[Array] | None
) -> list[Array | None]:
    """The array that each output is written to, or None where one must be allocated."""
    targets = [None if source is None else inputs[source] for source in flat.updates]
    if out is not None:
        if len(out) != len(flat.returned):
            raise ValueError(f"{info.name}: out needs {len(flat.returned)} arrays, not {len(out)}")
        for position, array in zip(flat.returned, out, strict=True):
            targets[position] = array
    return targets


def check_writable(info: OpInfo, flat: Flat, targets: Sequence[Array | None]) -> None:
    for position, (target, source) in enumerate(zip(targets, flat.updates, strict=True)):
        if target is not None and (overlaps_itself(target) or not target.flags.writeable):
            hidden = source is not None and position not in flat.returned
            label = flat.slots[source or 0].name if hidden else "out"
            fault = "overlaps itself" if overlaps_itself(target) else "is read-only"
            raise ValueError(f"{info.name}: {label} is written to, but {fault}")


class Prepared:
    """A planned call. It holds no array of a caller's, and one thread may use it at a time.

    `targets` has the array that each output is written to, or None for one to be allocated.
    """

    def __init__(
        self,
        library: NativeLibrary,
        info: OpInfo,
        flat: Flat,
        inputs: Sequence[Array | None],
        targets: Sequence[Array | None],
        attrs: Mapping[str, Any],
    ) -> None:
        self.info, self.flat, self.library = info, flat, library
        outputs: list[Any] = list(targets)
        if any(target is None for target in targets):
            specs = library.infer(info, inputs, len(targets), attrs)
            outputs = [s if t is None else t for s, t in zip(specs, targets, strict=True)]
        self.specs = [TensorSpec(output.shape, output.dtype) for output in outputs]

        packed = [None if x is None else _marshal.pack_tensor(x) for x in inputs]
        self.outputs = [_marshal.pack_tensor(output) for output in outputs]
        self.inputs = [(i, tensor) for i, tensor in enumerate(packed) if tensor is not None]
        self.plan = NativePlan(library, _marshal.pack_call(info, packed, self.outputs, attrs))
        for tensor in (*self.outputs, *(tensor for _, tensor in self.inputs)):
            tensor.byte_offset = 0

        self.packs = any(x is not None and is_packed(x.dtype) for x in (*inputs, *outputs))
        self.given = [i for i, target in enumerate(targets) if target is not None]
        self.reaches = [reach(x) for x in (*inputs, *targets) if x is not None]
        # A function object without argtypes, and arguments made once, convert nothing per call.
        self.function = library.dll["opc_run2" if library.abi_version > 1 else "opc_run"]
        self.keeps_workspace = self.plan.workspace_size <= _KEPT_WORKSPACE
        self.workspace = allocate_workspace(self.plan.workspace_size if self.keeps_workspace else 0)
        self.arguments = self._arguments(self.workspace)

    def _arguments(self, workspace: Array | None) -> tuple[Any, ...]:
        return (
            self.plan.executor,
            ctypes.byref(self.plan.call),
            *([None] if self.library.abi_version > 1 else []),
            None if workspace is None else ctypes.c_void_p(address_of(workspace)),
            ctypes.c_uint64(self.plan.workspace_size),
        )

    def run(self, inputs: Sequence[Any], outputs: Sequence[Array], packed: bool = False) -> None:
        if self.packs and not packed:
            self._run_packed(inputs, outputs)
            return
        for i, tensor in self.inputs:
            tensor.data = address_of(inputs[i])
        for i, tensor in enumerate(self.outputs):
            tensor.data = address_of(outputs[i])
        if self.keeps_workspace:
            status = self.function(*self.arguments)
        else:
            workspace = allocate_workspace(self.plan.workspace_size)
            status = self.function(*self._arguments(workspace))
        if status:
            raise self.library.error(status)

    def _run_packed(self, inputs: Sequence[Any], outputs: Sequence[Array]) -> None:
        """An array has a byte for each 4-bit element, so the library works on packed copies."""
        from opref.dtypes import dtype_name, pack, unpack  # late, to keep `import opnative` light

        def stored(x: Any) -> Any:
            return pack(x) if x is not None and is_packed(x.dtype) else x

        written = [stored(y) for y in outputs]
        self.run([stored(x) for x in inputs], written, packed=True)
        for y, result in zip(outputs, written, strict=True):
            if result is not y:
                y[...] = unpack(result, y.shape, dtype_name(y.dtype))

    def allocate(self, targets: Sequence[Array | None]) -> list[Array]:
        return [np.empty(*self.specs[i]) if t is None else t for i, t in enumerate(targets)]

    def endangered(self, inputs: Sequence[Any], targets: Sequence[Any]) -> set[int]:
        """The inputs that writing the targets would corrupt."""
        first = len(self.inputs)
        arrays = [inputs[i] for i, _ in self.inputs] + [targets[i] for i in self.given]
        found = set()
        for i, j in overlapping(arrays, self.reaches, first):
            if i >= first:
                if np.shares_memory(arrays[i], arrays[j]):
                    raise ValueError(f"{self.info.name}: two arrays that it writes to overlap")
                continue
            position, updated = self.inputs[i][0], self.flat.updates[self.given[j - first]]
            allowed = position == updated or OpFlag.ELEMENTWISE in self.info.flags
            if not (allowed and same_view(arrays[i], arrays[j])):
                found.add(position)
        return found
