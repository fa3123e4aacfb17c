"""Complex numbers, taken apart and put together."""

from opconform._mappings.pytorch import Method, TorchFunction
from opconform._mappings.spellings import Spellings, Vendor

_ACLNN = [Vendor.ACLNN]

SPELLINGS = [
    Spellings("real", TorchFunction("torch.real", method=Method.NONE, out=None), not_in=_ACLNN),
    Spellings("imag", TorchFunction("torch.imag", method=Method.NONE, out=None), not_in=_ACLNN),
    # torch.conj only marks a view, and this is the kernel that resolves it.
    Spellings("conj", TorchFunction("torch.conj_physical"), not_in=_ACLNN),
    Spellings("angle", TorchFunction("torch.angle", method=Method.PLAIN), not_in=_ACLNN),
    Spellings("complex", TorchFunction("torch.complex", method=Method.NONE), not_in=_ACLNN),
]
