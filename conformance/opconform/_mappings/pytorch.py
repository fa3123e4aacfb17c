"""The record of a PyTorch function."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import Enum, auto
from functools import partial
from typing import Any, Self, TypeAlias

from opconform._mappings import py_params as py
from opconform._mappings.records import ForeignFunction
from opconform._mappings.respelling import respelling_faults
from opref import Operator

# PyTorch is not imported here, so the backend hands its module to a `respell` function.
Torch: TypeAlias = Any
TorchTensor: TypeAlias = Any
# A call with nothing left to work out. It returns its results.
Prepared: TypeAlias = Callable[[], Any]

_NPU = "torch_npu."


def same_views(olds: Sequence[TorchTensor], news: Sequence[TorchTensor]) -> bool:
    """Whether each new tensor is the old one's memory, as a function in place needs."""
    pairs = zip(olds, news, strict=False)
    return all((a.data_ptr(), a.stride()) == (b.data_ptr(), b.stride()) for a, b in pairs)


class Method(Enum):
    """The methods of `torch.Tensor` that stand for a function `torch.NAME`."""

    NONE = auto()
    PLAIN = auto()  # NAME
    ALSO_IN_PLACE = auto()  # NAME and NAME_


@dataclass(frozen=True)
class TorchFunction(ForeignFunction):
    """The backend calls an operator's first record. A row may name any that is `in_rows`.

    Attributes:
        name: From ``torch.`` on. An operator that Python's API lacks goes by its overload in
            `torch.ops`, as in ``aten.elu_backward.grad_input``, and rows do not name it.
            Rows may name a function of ``torch_npu.``, which no backend calls.
        params: Left out, they are the contract's inputs, then its attributes as keywords.
        aliases: Other functions with the same parameters and meaning.
        aten: The operators of `torch.ops.aten` behind it. Left out, those of the same names.
        rows: Rows that name the function are read as this contract. By default, unless it is
            `borrowed`.
        calls: What the backend calls with these parameters, if `name` cannot write to a tensor.
        out: The keyword for the tensor to write to. None if the function returns a new one.
        respell: Makes the backend's call where `params` cannot. It takes the module `torch`, then
            what `respelling` describes.
        respell_as: The like for those of `aten` that the backend's call is not a call of. A user's
            function of that name gets the arguments, so each returns a `partial` of its operator.
    """

    _: KW_ONLY
    aliases: Sequence[str] = ()
    method: Method = Method.ALSO_IN_PLACE
    aten: Sequence[str] = ()
    rows: bool | None = None
    calls: str | None = None
    out: str | None = "out"
    respell: Callable[..., Prepared] | None = None
    respell_as: Mapping[str, Callable[..., Prepared]] = field(default_factory=dict)

    @classmethod
    def assumed_for(cls, op: Operator) -> Self | None:
        """The function of the same name, unless seeds or shapes would need respelling."""
        if op.random or op.data_dependent:
            return None
        return cls(f"torch.{op.name}", assumed=True)

    def completed(self, op: Operator) -> Self:
        params = tuple(self.params or (*py.tensors_of(op), *py.keywords_of(op)))
        paths = (name.split(".") for name in self.names)
        aten = self.aten or [path[1] if path[0] == "aten" else path[-1] for path in paths]
        return replace(self, op=op.name, params=params, aten=() if self.is_npu else tuple(aten))

    def faults(self, op: Operator) -> Iterator[str]:
        yield from super().faults(op)
        if not all(name.startswith(("torch.", "aten.", _NPU)) for name in self.names):
            yield "has a name that starts with neither torch. nor aten."
        for respell in filter(None, (self.respell, *self.respell_as.values())):
            yield from respelling_faults(partial(respell, None), op)
        if strange := sorted(self.respell_as.keys() - set(self.aten)):
            yield f"respells the call as {strange[0]}, which is not among its `aten`"

    @property
    def names(self) -> list[str]:
        return [self.name, *self.aliases]

    @property
    def is_npu(self) -> bool:
        return self.name.startswith(_NPU)

    @property
    def in_rows(self) -> bool:
        wanted = not self.borrowed if self.rows is None else self.rows
        return wanted and self.name.startswith(("torch.", _NPU))

    def row_names(self) -> Iterator[str]:
        """Every name by which a row can call it. Those that work in place end in an underscore."""
        if not self.in_rows:
            return
        for name in self.names:
            yield name
            module, _, function = name.rpartition(".")
            if module == "torch" and self.method is not Method.NONE:
                yield f"torch.Tensor.{function}"
            if module == "torch" and self.method is Method.ALSO_IN_PLACE:
                yield f"torch.Tensor.{function}_"
