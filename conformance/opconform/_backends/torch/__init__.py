"""`torch[:DEVICE]`: PyTorch's own kernels, writing into the harness's guarded buffers."""

from collections.abc import Sequence

try:
    import torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ImportError("PyTorch is not installed: install opconform's extra `torch`") from None

from opconform._backends.spelling import spell
from opconform._backends.torch.entries import entries
from opconform._mappings.pytorch import Prepared
from opconform._mappings.registry import registry
from opref import Operator
from opref.spec import Attrs

TABLE = entries(registry())


def prepare(
    op: Operator,
    inputs: Sequence[torch.Tensor | None],
    outputs: Sequence[torch.Tensor],
    attrs: Attrs,
) -> Prepared:
    """The PyTorch call for a contract's call, with nothing left to work out, or `Unsupported`.

    Tensors are flat, and `attrs` has every attribute. The call returns the results. They are
    `outputs`, except where PyTorch has no kernel that writes to a given tensor.
    """
    return spell("PyTorch", TABLE, op, inputs, outputs, attrs)
