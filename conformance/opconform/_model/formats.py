"""CANN's blocked formats. Each cuts some axes into blocks, and pads the last block with zeros."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from opref.dtypes import DTYPES, Array, Shape, dtype_name

_ROWS = 16  # of a fractal


@dataclass(frozen=True)
class BlockedFormat:
    """A rearrangement of a tensor's elements, whatever their dtype.

    Attributes:
        axes: A letter for each logical axis.
        stored: The stored axes. `C1` counts the blocks of `C`, `C0` runs within one, and a `*`
            merges axes. The last is 16 long, or fills 32 bytes if that is more. Others are 16.
        batched: Any axes may precede both.
    """

    axes: str
    stored: str
    batched: bool = False

    def stored_shape(self, shape: Shape, dtype: str) -> Shape:
        """Raises ValueError for a shape that the format cannot have."""
        lead, sizes = self._split(shape, dtype)
        groups = (group.split("*") for group in self.stored.split())
        return (*lead, *(int(np.prod([sizes[name] for name in group])) for group in groups))

    def arrange(self, values: Array) -> Array:
        dtype = dtype_name(values.dtype)
        lead, sizes = self._split(values.shape, dtype)
        # As bytes, since float8_e8m0 has no zero.
        padded = np.zeros(self._padded(lead, sizes), f"V{values.itemsize}").view(values.dtype)
        padded[tuple(map(slice, values.shape))] = values
        blocks = padded.reshape(*lead, *sizes.values())
        order = self._order(len(lead), sizes)
        return blocks.transpose(order).reshape(self.stored_shape(values.shape, dtype))

    def restore(self, stored: Array, shape: Shape) -> Array:
        """The inverse of `arrange`, which drops the padding."""
        lead, sizes = self._split(shape, dtype_name(stored.dtype))
        order, split = self._order(len(lead), sizes), (*lead, *sizes.values())
        blocks = stored.reshape([split[axis] for axis in order]).transpose(np.argsort(order))
        return blocks.reshape(self._padded(lead, sizes))[tuple(map(slice, shape))]

    def _split(self, shape: Shape, dtype: str) -> tuple[Shape, dict[str, int]]:
        """The leading axes, and the others in their logical order, with each blocked one as two."""
        spare = len(shape) - len(self.axes)
        if spare < 0 or (spare and not self.batched):
            raise ValueError(f"it needs the axes {'..., ' * self.batched}{', '.join(self.axes)}")
        sizes: dict[str, int] = {}
        for axis, size in zip(self.axes, shape[spare:], strict=True):
            if f"{axis}0" in self.stored:
                is_last = self.stored.endswith(f"{axis}0")
                block = max(_ROWS, 256 // DTYPES[dtype].bits) if is_last else _ROWS
                sizes |= {f"{axis}1": -(-size // block), f"{axis}0": block}
            else:
                sizes[axis] = size
        return shape[:spare], sizes

    def _padded(self, lead: Shape, sizes: Mapping[str, int]) -> Shape:
        return (
            *lead,
            *(sizes[a] if a in sizes else sizes[f"{a}1"] * sizes[f"{a}0"] for a in self.axes),
        )

    def _order(self, lead: int, sizes: Mapping[str, int]) -> list[int]:
        names = self.stored.replace("*", " ").split()
        return [*range(lead), *(lead + list(sizes).index(name) for name in names)]


# By the name that rows use. A row in any other blocked format is unsupported.
BLOCKED_FORMATS: Mapping[str, BlockedFormat] = {
    "NC1HWC0": BlockedFormat("NCHW", "N C1 H W C0"),
    "NDC1HWC0": BlockedFormat("NCDHW", "N D C1 H W C0"),
    "FRACTAL_Z": BlockedFormat("NCHW", "C1*H*W N1 N0 C0"),
    "FRACTAL_NZ": BlockedFormat("MN", "N1 M1 M0 N0", batched=True),
}
