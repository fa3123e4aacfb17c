"""Images that have their channels last, or no batch."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from opref.declare import Attr, Estimate, Refused, Shape, Spec

UNBATCHED = "One image may come without the axis of the batch."
FORMATS = {2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


def data_format(default: str) -> Attr:
    choices = FORMATS[len(default) - 2]
    return Attr("data_format", "str", default, "The order of the axes.", choices=choices)


@dataclass(frozen=True)
class ImageAxes:
    """Turns tensors into the usual order of batch, channels and image, and back."""

    channels_last: bool
    batched: bool = True

    @classmethod
    def of(cls, shape: Shape, rank: int, data_format: str, *, needs_batch: bool = False) -> Self:
        if len(shape) != rank + 2 and (needs_batch or len(shape) != rank + 1):
            allowed = f"{rank + 2}" if needs_batch else f"{rank + 1} or {rank + 2}"
            raise Refused(f"the images are {shape}, but must have rank {allowed}")
        return cls(data_format.endswith("C"), len(shape) == rank + 2)

    def spec(self, x: Spec) -> Spec:
        shape = x.shape if self.batched else (1, *x.shape)
        return Spec((shape[0], shape[-1], *shape[1:-1]) if self.channels_last else shape, x.dtype)

    def stored(self, usual: Shape) -> Shape:
        shape = (usual[0], *usual[2:], usual[1]) if self.channels_last else usual
        return shape if self.batched else shape[1:]

    def usual(self, x: Any) -> Any:
        x = x if self.batched else x[None]
        return np.moveaxis(x, -1, 1) if self.channels_last else x

    def restored(self, y: Any) -> Any:
        """An estimate must be of an exact result."""
        if isinstance(y, Estimate):
            mask = np.broadcast_to(y.unspecified, y.value.shape)
            return replace(y, value=self.restored(y.value), unspecified=self.restored(mask))
        y = np.moveaxis(y, 1, -1) if self.channels_last else y
        return y if self.batched else y[0]
