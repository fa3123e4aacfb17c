"""The memory and the streams of a library whose kernels do not run on the caller's memory."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable
from typing import Self

from opnative.abi import _cstructs as c
from opnative.abi._address import address_of
from opnative.abi._errors import NativeError
from opnative.abi._info import Array


class NativeDevice:
    """A library's `OpcDevice`."""

    def __init__(self, table: c.CDevice, error: Callable[[int], NativeError]) -> None:
        self._table, self._error = table, error
        self.device_type: int = table.device_type

    def count(self) -> int:
        return int(self._table.count())

    def stream(self, device_id: int = 0) -> NativeStream:
        return NativeStream(self._table, self._error, device_id)


class NativeStream:
    """A stream on one device, and the device's copies of some arrays. Closing frees both.

    A call that is planned on it finds each of its arrays in the copy that holds it.
    """

    def __init__(
        self, table: c.CDevice, error: Callable[[int], NativeError], device_id: int
    ) -> None:
        self._table, self._error = table, error
        self.device_type: int = table.device_type
        self.device_id, self.handle = device_id, ctypes.c_void_p()
        # Each array with its copy's address, by its own.
        self._copies: dict[int, tuple[Array, int]] = {}
        self._check(table.create_stream(device_id, self.handle))
        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(table.destroy_stream, device_id, self.handle)

    def upload(self, array: Array) -> None:
        """Copy a dense array to the device. A later upload of the same array renews the copy."""
        if not array.flags.c_contiguous:
            raise ValueError("only a dense array can be uploaded; upload the one that it views")
        start = address_of(array)
        if start not in self._copies:
            # The copy is as misaligned as the array, so that the kernel meets the same addresses.
            memory, shift = ctypes.c_void_p(), start % c.WORKSPACE_ALIGNMENT
            self._check(self._table.allocate(self.device_id, array.nbytes + shift, memory))
            self._cleanup.callback(self._table.deallocate, self.device_id, memory)
            self._copies[start] = array, (memory.value or 0) + shift
        held, copy = self._copies[start]
        if held.nbytes != array.nbytes:
            raise ValueError("an array of another size was uploaded from this address")
        self._check(self._table.upload(self.device_id, copy, start, array.nbytes))

    def download(self) -> None:
        """Overwrite every uploaded array with its copy."""
        for start, (array, copy) in self._copies.items():
            self._check(self._table.download(self.device_id, start, copy, array.nbytes))

    def synchronize(self) -> None:
        self._check(self._table.synchronize(self.device_id, self.handle))

    def on_device(self, address: int) -> int:
        """The address in a copy that stands for this one."""
        for start, (array, copy) in self._copies.items():
            if start <= address < start + array.nbytes:
                return copy + address - start
        raise ValueError("an array of the call has not been uploaded")

    def close(self) -> None:
        self._copies.clear()
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check(self, status: int) -> None:
        if status:
            raise self._error(status)
