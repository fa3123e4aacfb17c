"""The kernel under test and its operator, as objects rather than as files."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from opconform._backends.base import Backend
from opconform._backends.python import PythonBackend
from opconform._verify.backward import gradient_kernel, with_named_parameters
from opref import Operator


@dataclass(frozen=True)
class Subject:
    """What `verify` tests.

    Attributes:
        arrays: The kind that the kernel takes.
        gradient: The operator that judges the kernel's gradients, if they are checked.
        parameters: Those of the kernel, if it is a module, whose gradients are among them.
    """

    kernel: Callable[..., Any]
    op: Operator
    arrays: str
    device: str
    gradient: Operator | None = None
    parameters: tuple[str, ...] = ()

    @property
    def operators(self) -> list[Operator]:
        return [self.op, self.gradient] if self.gradient else [self.op]

    @property
    def needs_torch(self) -> bool:
        return "torch" in (self.arrays, self.op.arrays)

    def backend(self) -> Backend:
        if self.arrays == "numpy":
            return PythonBackend.of({self.op.name: self.kernel})
        from opconform._backends.torch.functions import TorchFunctionsBackend

        kernel = with_named_parameters(self.kernel)
        functions = {self.op.name: kernel}
        if self.gradient:
            functions[self.gradient.name] = gradient_kernel(kernel, self.op, self.parameters)
        return TorchFunctionsBackend.of(functions, device=self.device)
