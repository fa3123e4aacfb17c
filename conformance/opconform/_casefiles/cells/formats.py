"""What a row's format, stored shape and original shape say together about one tensor."""

import re
from dataclasses import dataclass

from opconform._casefiles.cells import dtypes
from opconform._casefiles.row import Problem
from opconform._model.formats import BLOCKED_FORMATS, Blocking
from opconform._model.result import Status
from opref.dtypes import Shape

_NZ = re.compile(r"NZ|FRACTAL_NZ(_C0_\d+)?")  # the stored shape repeats the size of a block
_MOST_IN_A_BLOCK = 256


@dataclass(frozen=True)
class Blocks:
    """A blocked format, with the shape in which the row says that the tensor is stored.

    Attributes:
        shape: None is the usual one.
        origin: The format that names the logical axes.
    """

    format: str
    shape: Shape | None
    column: str
    origin: str | None = None

    def blocking(self, shape: Shape, dtype: str, groups: object) -> Blocking:
        """What makes `shape` the stored one. `groups` is the call's attribute, if it has one."""
        usual = BLOCKED_FORMATS[self.format]
        origin = (self.origin or "").strip().upper()
        is_reordered = origin != usual.axes and sorted(origin) == sorted(usual.axes)
        block = self.shape[-1] if self.shape else 0
        is_own = 0 < block <= _MOST_IN_A_BLOCK and block != usual.block(dtype)
        blocking = Blocking(
            origin if is_reordered and not usual.batched else None,
            block if is_own else None,
            groups if usual.has_groups and isinstance(groups, int) and groups > 1 else 1,
        )
        try:
            stored = usual.blocked(blocking).stored_shape(shape, dtype)
        except ValueError as error:
            cause = f"{self.format} cannot hold the shape {shape}: {error}"
            raise Problem(cause, self.column, Status.UNSUPPORTED) from None
        if self.shape not in (None, stored):
            cause = f"opconform's {self.format} stores {shape} as {stored}, not {self.shape}"
            raise Problem(cause, self.column, Status.UNSUPPORTED)
        return blocking


def of_kernel_tensor(
    name: str, stored: Shape, original: Shape | None, origin: str | None, column: str
) -> Blocks | None:
    """None if the tensor is taken as it is stored: the row knows no other shape for it."""
    format = _canonical(name)
    reshaped = original is not None and len(original) != len(stored)
    if format in BLOCKED_FORMATS:
        if _canonical(origin or "") == format:
            return None
        if reshaped or (original and format == "FRACTAL_Z"):  # which keeps the rank
            return Blocks(format, stored, column, origin)
    dtypes.check_format(name, column, reshaped=reshaped)
    return None


def of_view(name: str, view: Shape, storage: Shape | None) -> Blocks | None:
    """For aclnn and PyTorch, where a view has the logical shape and its storage the blocked one."""
    if (format := _canonical(name)) not in BLOCKED_FORMATS:
        dtypes.check_format(name, "tensor_formats", reshaped=True)
        return None
    return Blocks(format, storage if storage and storage != view else None, "tensor_formats")


def _canonical(name: str) -> str:
    upper = name.strip().upper()
    return "FRACTAL_NZ" if _NZ.fullmatch(upper) else upper
