"""The cost of an `nd` call on 8 elements, as a ratio to the same call through torch.ops.aten.

Exits 1 if a call that the goal covers costs more than 1.5 times PyTorch's.
"""

import sys
import timeit
from functools import partial

import numpy as np
import torch

from opnative import nd
from opnative.abi import _address

GOAL = 1.5
ROUNDS, CALLS = 300, 100

# Whether the goal covers it, our call, and PyTorch's.
CASES = (
    (True, "nd.hardtanh(x, -1.0, 1.0)", "aten.hardtanh(t, -1.0, 1.0)"),
    (True, "nd.hardtanh_grad(x, x, -1.0, 1.0)", "aten.hardtanh_backward(t, t, -1.0, 1.0)"),
    (True, "nd.add(x, x)", "aten.add(t, t)"),
    (False, "nd.hardtanh(x, -1.0, 1.0, out=y)", "aten.hardtanh(t, -1.0, 1.0, out=u)"),
    (False, "nd.hardtanh(t, -1.0, 1.0)", "aten.hardtanh(t, -1.0, 1.0)"),
)


def main() -> int:
    x = np.linspace(-2, 2, 8, dtype=np.float32)
    t = torch.tensor(x)
    names = {"nd": nd, "aten": torch.ops.aten, "x": x, "y": x.copy(), "t": t, "u": t.clone()}
    missed = False
    print(f"{'call':36} {'nd':>8} {'aten':>8}  ratio")
    for covered, *statements in CASES:
        timers = [timeit.Timer(statement, globals=names) for statement in statements]
        # Alternating short rounds expose both sides to the same noise.
        rounds = [[timer.timeit(CALLS) / CALLS * 1e6 for timer in timers] for _ in range(ROUNDS)]
        ours, theirs = np.min(rounds, axis=0)
        missed |= covered and ours > GOAL * theirs
        print(f"{statements[0]:36} {ours:6.2f}us {theirs:6.2f}us  {ours / theirs:.2f}")
    for read in (_address.address_of, _address.ask_numpy):
        best = min(timeit.repeat(partial(read, x), number=CALLS, repeat=ROUNDS)) / CALLS * 1e6
        print(f"{f'one data pointer, by {read.__name__}':36} {best:6.2f}us")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
