"""From codes to codes. PyTorch has these for its quantised tensors alone."""

from opconform._mappings.spellings import Spellings, Vendor

SPELLINGS = [
    Spellings(f"quantized_{name}", not_in=[Vendor.ACLNN, Vendor.PYTORCH])
    for name in ("add", "concat", "gemm", "global_avg_pool", "leaky_relu", "mul", "sigmoid")
]
