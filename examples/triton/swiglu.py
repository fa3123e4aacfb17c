"""A Triton kernel, checked against two lines of PyTorch: `python swiglu.py`.

Without a GPU, Triton's interpreter runs the kernel on the CPU, in float32 and float16.
"""

import os

import torch

import opconform

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPES = ["float32", "float16"] + (["bfloat16"] if DEVICE == "cuda" else [])
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import

import triton  # noqa: E402
import triton.language as tl  # noqa: E402

BLOCK = 4096


@opconform.reference(shapes="T N, T N", arrays="torch")
def swiglu(gate, up):
    return gate * torch.sigmoid(gate) * up


@triton.jit
def swiglu_blocks(
    gate, up, out, gate_strides, up_strides, out_strides, count, width, BLOCK: tl.constexpr
):
    # In 64 bits, since an offset into a view can pass 2**31 when the count does not.
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    row, column, inside = index // width, index % width, index < count
    g = tl.load(gate + row * gate_strides[0] + column * gate_strides[1], inside).to(tl.float32)
    u = tl.load(up + row * up_strides[0] + column * up_strides[1], inside).to(tl.float32)
    y = g / (1 + tl.exp(-g)) * u
    tl.store(out + row * out_strides[0] + column * out_strides[1], y, inside)


def kernel(gate, up, out):
    """With `out`, the kernel writes between guards, where a stray store shows."""
    if count := out.numel():
        strides = gate.stride(), up.stride(), out.stride()
        grid = (triton.cdiv(count, BLOCK),)
        swiglu_blocks[grid](gate, up, out, *strides, count, out.shape[1], BLOCK)


if __name__ == "__main__":
    report = opconform.verify(kernel, swiglu, device=DEVICE, dtypes=DTYPES, quick=True)
    print(report)
    report.assert_ok()
