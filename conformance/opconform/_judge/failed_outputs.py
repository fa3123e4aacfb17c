"""How a worker hands back the very outputs that failed. A second call might give others."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from opconform._model.result import Result
from opref.dtypes import Array


@dataclass(frozen=True)
class ResultWithOutputs(Result):
    """A failure with its output arrays, on its way from the worker to a dump."""

    outputs: Sequence[Array] = field(default=(), compare=False)
