"""The operator is a user's, and only a solver of its pattern finds the call that goes wrong."""

import numpy as np

from mutants import right
from mutants.kinds import planted


@planted("never-rescales", "size-limit")
def attention(q, k, v, *, out, causal):
    """Rescales its sum after each tile of 64 keys, but never its accumulator"""
    right.store(out, right.flash(q, *right.for_each_query_head(q, k, v), causal, rescales=False))


@planted("channel-blocks-in-dtype", "narrow-acc", "mid-overflow")
def conv3x3(x, w, *, out):
    """Adds up its blocks of 64 channels in the output's dtype"""
    total = np.zeros(out.shape, out.dtype)
    for c in range(0, x.shape[1], 64):
        block = right.correlated(x[:, c : c + 64], w[:, c : c + 64])
        right.store(total, right.wide(total) + block)
    out[...] = total


@planted("odd-block-left-over", "unwritten", "last-tile")
def block_max(x, *, out):
    """Takes two blocks at a time in rows of more than 256, and leaves out an odd one"""
    blocks = out.shape[-1] - out.shape[-1] % 2 if x.shape[-1] > 256 else out.shape[-1]
    right.block_max(x[..., : 16 * blocks], out=out[..., :blocks])
