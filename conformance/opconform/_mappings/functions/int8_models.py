"""From codes to codes. PyTorch has these for its quantised tensors alone."""

from opconform._mappings.spellings import NEITHER, Spellings

SPELLINGS = [
    Spellings(f"quantized_{name}", not_in=NEITHER)
    for name in (
        "add",
        "concat",
        "gemm",
        "global_avg_pool",
        "leaky_relu",
        "mul",
        "sigmoid",
        "softmax",
        "where",
    )
]
