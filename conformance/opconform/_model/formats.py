"""CANN's blocked formats. Each cuts some axes into blocks, and pads the last block with zeros."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from opref.dtypes import DTYPES, Array, Shape, dtype_name

_ROWS = 16  # of a fractal


@dataclass(frozen=True)
class Blocking:
    """How one tensor departs from the usual form of its format.

    Attributes:
        axes: The order of its logical axes, such as NHWC.
        block: The length of the last stored axis. The usual is 16, or 32 bytes if that is more.
        groups: Those of a convolution's weight.
    """

    axes: str | None = None
    block: int | None = None
    groups: int = 1


USUAL = Blocking()


@dataclass(frozen=True)
class BlockedFormat:
    """A rearrangement of a tensor's elements, whatever their dtype.

    Attributes:
        axes: A letter for each logical axis.
        stored: The stored axes. `C1` counts the blocks of `C`, `C0` runs within one, and a `*`
            merges axes. A block is 16 long, but for the last axis. `G` counts bundles of groups.
        batched: Any axes may precede both.
    """

    axes: str
    stored: str
    batched: bool = False
    blocking: Blocking = USUAL

    @property
    def has_groups(self) -> bool:
        return "G" in self.stored

    def blocked(self, blocking: Blocking) -> "BlockedFormat":
        return replace(self, axes=blocking.axes or self.axes, blocking=blocking)

    def block(self, dtype: str) -> int:
        return self.blocking.block or max(_ROWS, 256 // DTYPES[dtype].bits)

    def stored_shape(self, shape: Shape, dtype: str) -> Shape:
        """Raises ValueError for a shape that the format cannot have."""
        lead, sizes = self._split(shape, dtype)
        merged = (names.split("*") for names in self.stored.split())
        return (*lead, *(math.prod(sizes[name] for name in names) for names in merged))

    def arrange(self, values: Array) -> Array:
        dtype = dtype_name(values.dtype)
        lead, sizes = self._split(values.shape, dtype)
        # As bytes, since float8_e8m0 has no zero.
        padded = np.zeros(self._padded(lead, sizes), f"V{values.itemsize}").view(values.dtype)
        for logical, place in self._places(values.shape, dtype):
            padded[place] = values[logical]
        blocks = padded.reshape(*lead, *sizes.values())
        order = self._order(len(lead), sizes)
        return blocks.transpose(order).reshape(self.stored_shape(values.shape, dtype))

    def restore(self, stored: Array, shape: Shape) -> Array:
        """The inverse of `arrange`, which drops the padding."""
        dtype = dtype_name(stored.dtype)
        lead, sizes = self._split(shape, dtype)
        order, split = self._order(len(lead), sizes), (*lead, *sizes.values())
        blocks = stored.reshape([split[axis] for axis in order]).transpose(np.argsort(order))
        padded, values = blocks.reshape(self._padded(lead, sizes)), np.empty(shape, stored.dtype)
        for logical, place in self._places(shape, dtype):
            values[logical] = padded[place]
        return values

    def _split(self, shape: Shape, dtype: str) -> tuple[Shape, dict[str, int]]:
        """The leading axes, and the others in their logical order, with each blocked one as two."""
        spare = len(shape) - len(self.axes)
        if spare < 0 or (spare and not self.batched):
            raise ValueError(f"it needs the axes {'..., ' * self.batched}{', '.join(self.axes)}")
        whole, sizes = dict(zip(self.axes, shape[spare:], strict=True)), {}
        if self.has_groups:
            outputs, inputs, bundled = self._bundle(shape, dtype)
            whole |= {"N": outputs * bundled, "C": inputs * bundled}
            sizes["G"] = -(-self.blocking.groups // bundled)
        for axis, size in whole.items():
            if f"{axis}0" in self.stored:
                block = self.block(dtype) if self.stored.endswith(f"{axis}0") else _ROWS
                sizes |= {f"{axis}1": -(-size // block), f"{axis}0": block}
            else:
                sizes[axis] = size
        return shape[:spare], sizes

    def _bundle(self, shape: Shape, dtype: str) -> tuple[int, int, int]:
        """A group's output and input channels, and how many groups fill whole blocks of both."""
        groups, inputs = self.blocking.groups, shape[self.axes.index("C")]
        outputs, rest = divmod(shape[self.axes.index("N")], groups)
        if rest:
            raise ValueError(f"{groups} groups do not divide the axis N")
        block = self.block(dtype)
        fitting = math.lcm(_ROWS // math.gcd(outputs, _ROWS), block // math.gcd(inputs, block))
        return outputs, inputs, min(fitting, groups)

    def _places(
        self, shape: Shape, dtype: str
    ) -> Iterator[tuple[tuple[slice, ...], tuple[slice | int, ...]]]:
        """Each group's part of the logical and the padded tensor. A bundle is block-diagonal."""
        whole = tuple(map(slice, shape))
        if not self.has_groups:
            yield whole, whole
            return
        outputs, inputs, bundled = self._bundle(shape, dtype)
        n, c = self.axes.index("N"), self.axes.index("C")
        for group in range(self.blocking.groups):
            (bundle, k), logical, padded = divmod(group, bundled), list(whole), list(whole)
            logical[n] = slice(group * outputs, (group + 1) * outputs)
            padded[n] = slice(k * outputs, (k + 1) * outputs)
            padded[c] = slice(k * inputs, (k + 1) * inputs)
            yield tuple(logical), (bundle, *padded)

    def _padded(self, lead: Shape, sizes: Mapping[str, int]) -> Shape:
        axes = f"G{self.axes}" if self.has_groups else self.axes
        return (*lead, *(sizes[a] if a in sizes else sizes[f"{a}1"] * sizes[f"{a}0"] for a in axes))

    def _order(self, lead: int, sizes: Mapping[str, int]) -> list[int]:
        names = self.stored.replace("*", " ").split()
        return [*range(lead), *(lead + list(sizes).index(name) for name in names)]


# By CANN's name. A row in any other blocked format is unsupported.
BLOCKED_FORMATS: Mapping[str, BlockedFormat] = {
    "NC1HWC0": BlockedFormat("NCHW", "N C1 H W C0"),
    "NDC1HWC0": BlockedFormat("NCDHW", "N D C1 H W C0"),
    "FRACTAL_Z": BlockedFormat("NCHW", "G*C1*H*W N1 N0 C0"),
    "FRACTAL_Z_3D": BlockedFormat("NCDHW", "G*D*C1*H*W N1 N0 C0"),
    "FRACTAL_NZ": BlockedFormat("MN", "N1 M1 M0 N0", batched=True),
}
