"""An installed CANN, or the bundled stand-in for one, through the aclnn C interface."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from opconform._backends import aclnn_arguments, aclnn_formats, aclnn_statuses
from opconform._backends.base import (
    Ability,
    DeviceLost,
    Faulted,
    Invocation,
    OpensDevice,
    Rejected,
    Unsupported,
)
from opconform._backends.host_code import HasHostCode, Refuser
from opconform._backends.native import NativeBackend
from opconform._backends.stopwatch import Stopwatch
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.aclnn_host import Reading, profile_for, scalar_readings
from opconform._mappings.conversions import Inexpressible
from opconform._mappings.first_release import name_clash
from opconform._mappings.registry import aclnn_functions
from opconform._memory.buffers import Buffer, NoRoom
from opconform._model.case import Case
from opnative import LoadError, NativeError
from opnative.abi import ERR_NO_KERNEL
from opnative.aclnn import (
    AclFunction,
    Installation,
    Runtime,
    Unavailable,
    load,
    repeating,
    stand_in_home,
)
from opref import Operator

_OUT_OF_MEMORY = 207001
_DEVICE_FAULTS = range(507000, 508000)
_CHIP, _CHIPS = "OPCONFORM_ACLNN_CHIP", ("910", "310P", "A2", "950")


class CannotOpen(RuntimeError):
    """The device is busy, broken or absent, which says nothing of a kernel."""


class AclnnBackend(OpensDevice, HasHostCode):
    abilities = Ability.STATUS_CODES
    timed_part = "the second phase, from its launch until the stream is idle"

    def __init__(self, installation: Installation | None = None) -> None:
        self._installation = installation or Installation.from_environment()
        self._runtime = Runtime(self._installation)
        self._find = functools.cache(self._look_up)
        self._busy = False
        try:
            # Passing over a broken package would test the built-in kernels in its place.
            for package in (self._installation.built_in, *self._installation.custom):
                load(package.libraries[0])
            self.device_count = self._runtime.device_count()
            if not self.device_count:
                raise LoadError(f"{self._installation.home} finds no device")
            self._chip = self._runtime.describe()
        except Exception:
            self.close()
            raise

    def describe(self) -> str:
        custom = "".join(f", {package.root}" for package in self._installation.custom)
        advice = f", which suits --expect {name}" if (name := profile_for(self._chip)) else ""
        return f"{self._chip}{advice}, {self._installation.home}{custom}"

    def use_device(self, device: int) -> None:
        self._runtime.reset()
        self._runtime.device = device

    def open_device(self) -> None:
        """Take the device now, since that may last seconds. Otherwise the first call does."""
        try:
            self._runtime.stream()
        except NativeError as error:
            raise CannotOpen(str(error)) from None

    def close(self) -> None:
        if self._busy:  # interrupted inside a call: the driver cleans up after the process
            return
        try:
            self._runtime.close()
        except NativeError as error:
            print(f"opconform: {error}", file=sys.stderr)

    def lacks(self, op: Operator) -> str | None:
        # The installation is not asked: that would load every one of its large libraries.
        if any(api.op == op.name for api in aclnn_functions()):
            return name_clash(op)
        return f"no aclnn function is known to run {op.name}"

    def admit(self, case: Case) -> None:
        if not aclnn_arguments.candidates(case.op, case.api) and not case.api_row:
            raise Unsupported(f"no aclnn function is known to run {case.op}")
        for tensor in case.tensors:
            if tensor.size and tensor.view and min(tensor.view.strides, default=0) < 0:
                raise Unsupported("aclnn cannot describe negative strides")

    def scalar_readings(self, case: Case) -> Mapping[str, Reading]:
        return {
            param.target: readings[param.name]
            for api in aclnn_arguments.candidates(case.op, case.api)
            if (readings := scalar_readings(api.name, self._chip))
            for param in api.params
            if param.target and param.name in readings
        }

    def refuser(self, refusal: Rejected) -> Refuser | None:
        return None if isinstance(refusal, Faulted) else aclnn_statuses.refuser(refusal)

    def run(self, call: Invocation) -> None:
        with self._repeating(call, ()) as once:
            once()

    @contextlib.contextmanager
    def stopwatch(self, call: Invocation) -> Iterator[Stopwatch]:
        with self._repeating(call, call.overwritten) as once:
            yield once

    @contextlib.contextmanager
    def _repeating(self, call: Invocation, renewed: Sequence[Buffer]) -> Iterator[Stopwatch]:
        self._busy, memory_of = True, aclnn_arguments.memory_of
        try:
            api, function, arguments = self._choose(call)
            self.open_device()
            calls = repeating(
                self._runtime,
                function,
                aclnn_formats.labelled(function, arguments, call.api_row),
                lambda size: memory_of(call.workspace(size)),
                [memory_of(buffer) for buffer in renewed],
            )
            with self._audited(), calls as once:
                yield once
            if api and (fault := aclnn_statuses.unchecked(api, call, 0)):
                raise Unsupported(f"no status is laid down for {fault}, which {api.name} takes")
        except (Unavailable, Inexpressible) as reason:
            raise Unsupported(str(reason)) from None
        except NativeError as error:
            raise _verdict(error, api, call) from None
        finally:
            self._busy = False

    @contextlib.contextmanager
    def _audited(self) -> Iterator[None]:
        lost = False
        try:
            yield
        except NativeError as error:
            lost = _is_device_fault(error)  # after which nothing can be released
            raise
        finally:
            if (reports := self._runtime.audit()) and not lost:
                raise Faulted(f"aclnn-cpu reports: {reports}")

    def _choose(self, call: Invocation) -> tuple[AclnnFunction | None, AclFunction, list[Any]]:
        """The first of the operator's functions that can make the call and is installed."""
        candidates = aclnn_arguments.candidates(call.op.name, call.api)
        if not candidates and call.api and call.api_row:
            if isinstance(function := self._find(call.api), str):
                raise Unsupported(function)
            return None, function, aclnn_arguments.by_header(function, call, call.api_row)
        if candidates and (clash := name_clash(call.op)):
            raise Unsupported(clash)
        reasons = []
        for api in candidates:
            try:
                arguments = aclnn_arguments.by_record(api, call)
            except Inexpressible as reason:
                reasons.append(str(reason))
                continue
            if isinstance(function := self._find(api.name), str):
                reasons.append(function)
                continue
            aclnn_arguments.check_signature(api, function)
            return api, function, arguments
        raise Unsupported("; ".join(reasons) or f"no aclnn function is known to run {call.op.name}")

    def _look_up(self, name: str) -> AclFunction | str:
        """The function, or why there is none."""
        try:
            return self._installation.find(name)
        except Unavailable as reason:
            return str(reason)


class StandInBackend(AclnnBackend):
    """Custom packages are left out, since theirs are kernels for an NPU."""

    def __init__(self, argument: str | None = None) -> None:
        """`argument` is a chip to imitate, a library of kernels, or both, as in A2:FILE.so."""
        chip, _, kernels = (argument := argument or "").partition(":")
        if chip.upper() not in _CHIPS or Path(argument).is_file():
            chip, kernels = "", argument
        if kernels and not (chip or Path(kernels).suffix or Path(kernels).exists()):
            raise LoadError(f"{kernels} is neither a file nor one of {', '.join(_CHIPS)}")
        if kernels:  # read once in a process, which is enough for a worker
            os.environ["OPCONFORM_ACLNN_KERNELS"] = kernels
        self._earlier_chip = os.environ.get(_CHIP, "")
        os.environ[_CHIP] = chip or self._earlier_chip
        self._imitates = bool(os.environ[_CHIP])
        super().__init__(Installation.at(stand_in_home()))

    def lacks(self, op: Operator) -> str | None:
        unbundled = self._bundled and self._bundled.lacks(op)
        return super().lacks(op) or (f"aclnn-cpu: {unbundled}" if unbundled else None)

    @functools.cached_property
    def _bundled(self) -> NativeBackend | None:
        return None if os.environ.get("OPCONFORM_ACLNN_KERNELS") else NativeBackend()

    def describe(self) -> str:
        return f"CPU stand-in for {self._chip}" if self._imitates else self._chip

    def close(self) -> None:
        super().close()
        os.environ[_CHIP] = self._earlier_chip


def _is_device_fault(error: NativeError) -> bool:
    """CANN keeps device addresses from before a reset, so only a new process is to be trusted."""
    return error.status in _DEVICE_FAULTS and error.message.startswith("aclrt")


def _verdict(error: NativeError, api: AclnnFunction | None, call: Invocation) -> Exception:
    if error.status == ERR_NO_KERNEL:
        return Unsupported(str(error))
    if error.status == _OUT_OF_MEMORY:
        return NoRoom(f"the device is out of memory ({error})")
    if _is_device_fault(error):
        return DeviceLost(str(error), error.status)
    if error.message.startswith("aclrt"):  # the runtime, and not the operator's own checks
        return Faulted(str(error), error.status)
    if api and (fault := aclnn_statuses.unchecked(api, call, error.status)):
        return Unsupported(f"no status is laid down for {fault}: {error}")
    return Rejected(str(error), error.status)
