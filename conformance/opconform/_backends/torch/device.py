"""Puts the harness's buffers on a PyTorch device, as views of their whole guarded allocations."""

import contextlib
import importlib
import re
import warnings
from collections.abc import Callable, Iterator, Mapping

import torch

from opconform._backends.base import ASSIGNED_DEVICE, Ability, DeviceLost, Invocation, OpensDevice
from opconform._backends.stopwatch import Stopwatch
from opconform._backends.torch.clocks import clock_for
from opconform._backends.torch.switches import precise_and_repeatable
from opconform._memory.buffers import Buffer, NoRoom
from opconform._model.case import Case
from opref.dtypes import DTYPES

_DEVICES = ("cpu", "cuda", "mps", "npu")
_EXHAUSTED = re.compile(
    r"\b(CUDA|CUDA error:|HIP|NPU|MPS backend) out of memory|_STATUS_ALLOC_FAILED"
)
# How PyTorch says that Apple's GPUs have no float64, which a kernel may want on the way.
NO_FLOAT64 = r"doesn't support float64"


class OnTorchDevice(OpensDevice):
    """A backend whose kernels take PyTorch's tensors."""

    def __init__(self, device: str = "cpu") -> None:
        kind = device.partition(":")[0]
        if kind not in _DEVICES:
            raise ValueError(f"the device must be one of {', '.join(_DEVICES)}, as in cuda:1")
        if kind == "npu":
            importlib.import_module("torch_npu")  # which registers the device
        # The probes of complex dtypes would print these in every worker.
        warnings.filterwarnings("ignore", "ComplexHalf support|Casting complex values", UserWarning)
        warnings.filterwarnings("ignore", r"torch\.searchsorted\(\): .* is non-contiguous")
        self.device, self._runtime = torch.device(device), getattr(torch, kind)
        index = self.device.index
        if not self._runtime.is_available() or (index or 0) >= self._runtime.device_count():
            raise RuntimeError(f"PyTorch {torch.__version__} finds no {device} device")
        self._switches = contextlib.ExitStack()
        if kind == "cpu":
            self.abilities = Ability.HOST_MEMORY
            return
        warnings.filterwarnings("ignore", ".* does not have a deterministic implementation")
        self._switches.enter_context(precise_and_repeatable(kind))
        if index is None:
            self.device_count, index = self._runtime.device_count(), ASSIGNED_DEVICE.get()
        if index is not None:
            with contextlib.suppress(RuntimeError):  # `open_device` meets it again
                self.use_device(index)

    def close(self) -> None:
        self._switches.close()

    def open_device(self) -> None:
        if Ability.HOST_MEMORY not in self.abilities:
            if self.device.index is not None:
                self.use_device(self.device.index)
            torch.zeros(1).to(self.device)
            self._runtime.synchronize()

    def use_device(self, device: int) -> None:
        self.device = torch.device(self.device.type, device)
        # Triton, and most extensions, launch on the current device wherever the tensors are.
        if hasattr(self._runtime, "set_device"):
            self._runtime.set_device(device)

    def describe(self) -> str:
        where = str(self.device)
        if self.device.type == "cpu":
            where += f", {torch.backends.cpu.get_cpu_capability()}"
            where += f", threads: {torch.get_num_threads()}"
        elif self.device.type == "cuda":
            where += f", {self._runtime.get_device_name(self.device)}"
        return f"PyTorch {torch.__version__} on {where}"

    @contextlib.contextmanager
    def tensors(self, call: Invocation) -> Iterator[dict[Buffer, torch.Tensor]]:
        """Each buffer's view. Afterwards the buffers hold whatever was done on the device."""
        copied = Ability.HOST_MEMORY not in self.abilities
        # Guards and gaps travel too, so that a stray store on the device comes back.
        allocations = {}
        try:
            for buffer in filter(None, dict.fromkeys([*call.inputs, *call.outputs])):
                allocations[buffer] = torch.from_numpy(buffer.raw).to(self.device, copy=copied)
            yield {buffer: _view(buffer, whole) for buffer, whole in allocations.items()}
        except Exception as error:
            if copied:
                with contextlib.suppress(RuntimeError):  # the first error is the one to tell
                    self._fetch(allocations)
            check_room(error)
            raise
        if copied:
            self._fetch(allocations)

    def _fetch(self, allocations: dict[Buffer, torch.Tensor]) -> None:
        self._wait()  # a copy waits only for the current stream
        try:
            _download(allocations)
        except RuntimeError:
            self._wait()
            raise

    def _wait(self) -> None:
        """A device's faults surface here. After one, nothing in this process can be trusted."""
        try:
            self._runtime.synchronize()
        except RuntimeError as error:
            check_room(error)
            raise DeviceLost(first_sentence(error)) from None

    def _stopwatch(
        self, work: Callable[[], object], call: Invocation, views: Mapping[Buffer, torch.Tensor]
    ) -> Stopwatch:
        """Times `work`, after giving back to the device's copies the inputs that it overwrites."""
        copies = () if Ability.HOST_MEMORY in self.abilities else call.overwritten
        saved = [(views[buffer].detach(), views[buffer].detach().clone()) for buffer in copies]
        clock = clock_for(work, self.device, self._runtime)

        def one_call() -> float:
            for view, values in saved:
                view.copy_(values)
            return clock()

        return one_call


def inexpressible(case: Case, device: torch.device) -> str | None:
    """Why PyTorch cannot hold the case's tensors as they are, if so."""
    for tensor in case.tensors:
        if not hasattr(torch, DTYPES[tensor.stored.dtype].numpy.name):
            return f"PyTorch has no {tensor.dtype}"
        if device.type == "mps" and tensor.dtype in ("float64", "complex128"):
            return f"PyTorch has no {tensor.dtype} on mps"
        if tensor.size and tensor.view and min(tensor.view.strides, default=0) < 0:
            return "PyTorch has no negative strides"
    return None


def check_room(error: BaseException) -> None:
    """Raise `NoRoom` if the error says that the device is full, for which no kernel is to blame."""
    full = isinstance(error, RuntimeError) and _EXHAUSTED.search(str(error))
    if full or isinstance(error, torch.cuda.OutOfMemoryError):
        raise NoRoom(f"the device is out of memory ({first_sentence(error)})") from None


def place_of(tensor: torch.Tensor) -> tuple[int, tuple[int, ...]]:
    return tensor.data_ptr(), tuple(tensor.shape)


def first_sentence(error: BaseException) -> str:
    """Of one of PyTorch's messages. The rest is advice."""
    return re.split(r"\n|\. ", f"PyTorch: {error}")[0][:300]


def _download(allocations: dict[Buffer, torch.Tensor]) -> None:
    for buffer, whole in allocations.items():
        torch.from_numpy(buffer.raw).copy_(whole)


def _view(buffer: Buffer, whole: torch.Tensor) -> torch.Tensor:
    array = buffer.array
    strides = [stride // array.itemsize for stride in array.strides]
    offset = buffer.start // array.itemsize + buffer.offset
    return whole.view(getattr(torch, array.dtype.name)).as_strided(array.shape, strides, offset)
