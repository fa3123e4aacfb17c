"""What the harness asks of a backend."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Flag, auto
from functools import partial

from opconform._backends.stopwatch import Stopwatch, seconds_of
from opconform._memory.buffers import Buffer
from opconform._model.case import ApiRow, Case
from opconform._model.defaults import defaults
from opref import Operator
from opref.spec import Attrs, Inputs, Outputs, Slots

# The device that `use_device` will be given, for a backend that runs a user's code before that.
ASSIGNED_DEVICE: ContextVar[int | None] = ContextVar("device", default=None)


def changed_attrs(op: Operator, attrs: Attrs) -> set[str]:
    """The attributes that a backend cannot leave out: those away from their defaults."""
    usual = defaults(op)
    changed = {
        attr.name for attr in op.attrs if attr.required or attrs[attr.name] != usual[attr.name]
    }
    return changed - {"seed"} if op.random else changed


@dataclass(frozen=True)
class Invocation:
    """One call. `attrs` has every attribute.

    `inputs` and `outputs` are sequences of every tensor, in the contract's order. Their `nested`
    has one entry for each parameter instead, with lists as lists.

    An output that shares an input's memory is the same `Buffer` object. `workspace` gives a
    guarded, poisoned buffer of so many bytes. `api` is the name that the row used, if any.
    """

    op: Operator
    inputs: Inputs[Buffer | None]
    outputs: Outputs[Buffer]
    attrs: Attrs
    workspace: Callable[[int], Buffer]
    api: str | None = None
    api_row: ApiRow | None = None

    def __post_init__(self) -> None:
        # A backend's own tests may give plain lists.
        object.__setattr__(self, "inputs", Slots.of(self.op.inputs, self.inputs))
        object.__setattr__(self, "outputs", Slots.of(self.op.outputs, self.outputs))

    def changed_attrs(self) -> set[str]:
        return changed_attrs(self.op, self.attrs)

    @property
    def in_place(self) -> bool:
        """Whether an output is an input's memory although the contract does not make it so."""
        pairs = zip(self.outputs.parts, self.outputs, strict=True)
        return any(buffer in self.inputs for part, buffer in pairs if not part.updates)

    @property
    def overwritten(self) -> list[Buffer]:
        """The inputs that are outputs too."""
        return [buffer for buffer in dict.fromkeys(self.outputs) if buffer in self.inputs]


class Ability(Flag):
    """What a backend can express beyond valid calls."""

    # The kernel works on the buffers' own memory, rather than on a copy on a device.
    HOST_MEMORY = auto()
    # An invalid call, null inputs included, reaches the library, which answers with aclnn's codes.
    STATUS_CODES = auto()
    # It answers only the call that a row states, so no plainer one can ask it about a dtype.
    ROWS_ONLY = auto()


class Unsupported(Exception):
    """The backend lacks the operator, dtype or layout."""


class Inapplicable(Unsupported):
    """The case needs what no backend has to offer: an `Ability`, or an optional signature."""


class Rejected(Exception):
    """The backend answered with an error. `status` is its code, if it has codes."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Faulted(Rejected):
    """The error came from a device that trapped or a runtime that was misused: no clean refusal."""


class DeviceLost(Faulted):
    """The device refuses all further work from this process, as CUDA does after a stray access."""


class Backend(ABC):
    """Calls the kernels under test.

    Lives in a worker process. A constructor that raises makes the run exit with code 2.
    """

    # Probes that need an ability which the backend lacks are `unsupported`.
    abilities = Ability(0)
    # How many devices `--devices` may choose from.
    device_count = 0
    # What `stopwatch` measures, for the reports.
    timed_part = "all of the backend's run(), with whatever it converts and copies"

    def describe(self) -> str:
        """How the backend runs here, for the head of a report."""
        return ""

    def use_device(self, device: int) -> None:  # noqa: B027 (optional)
        """Run later calls on this one of `device_count` devices."""

    def lacks(self, op: Operator) -> str | None:
        """Why no case of `op` can run here, or None if some may. Asked once, after loading."""
        return None

    def admit(self, case: Case) -> None:  # noqa: B027
        """Raise `Unsupported` here, if the case alone tells, to save drawing its data."""

    def close(self) -> None:  # noqa: B027
        """Release what the constructor took. Called when the worker ends in good order."""

    @abstractmethod
    def run(self, call: Invocation) -> None:
        """Write the outputs, or raise `Unsupported` or `Rejected`.

        Pass the call through faithfully: never repair or hide what the library does. Any other
        exception counts as the harness's error, not the library's.
        """

    @contextlib.contextmanager
    def stopwatch(self, call: Invocation) -> Iterator[Stopwatch]:
        """For `--time`: yield a function that makes the call, and returns the kernel's seconds.

        Convert and upload before yielding. Before each use the buffers in `call.overwritten` get
        their values back, so a copy of them must be renewed. Raises as `run` does.
        """
        yield partial(seconds_of, partial(self.run, call))


class OpensDevice(Backend):
    """A backend that may have to claim a device, which takes seconds and can fail."""

    @abstractmethod
    def open_device(self) -> None:
        """Called once the device is chosen, so that no case waits for it or is blamed for it."""


def is_on_device(backend: Backend) -> bool:
    opens = isinstance(backend, OpensDevice) and Ability.HOST_MEMORY not in backend.abilities
    return opens or backend.device_count > 0


class TakesEncoded(Backend):
    """A backend that can be given packed and blocked tensors, in their stored form."""


class OmitsOutputs(Backend):
    """A backend that never gives some outputs, such as a norm's statistics. The rest are judged."""

    @abstractmethod
    def omitted_outputs(self, case: Case, op: Operator) -> Collection[str]: ...


class BindsOperators(Backend):
    """A backend whose own file names operators, which may be a plug-in's."""

    @abstractmethod
    def bind(self, operators: Mapping[str, Operator], others: Collection[str]) -> None:
        """Raise `UsageError` for what does not fit. `others` are known only by their goldens."""


class ManyKernels(Backend):
    """A backend that may have several kernels for one operator. Each of them is judged."""

    @abstractmethod
    def each_kernel(self, op: Operator) -> Iterator[str]:
        """If there are several, make `run` call each in turn, and give its name."""
