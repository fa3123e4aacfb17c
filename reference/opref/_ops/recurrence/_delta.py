"""The recurrence of linear attention, and its bound.

A derived bound treats each element of the state apart, and so doubles with almost every token. But
the delta rule never lengthens a column of the state while its keys have a length of 1, so here the
error is carried as the length of each column.
"""

from typing import Any

import numpy as np

from opref.bounds._precision import Precision, precision
from opref.declare import Array, Estimate

BOUND = """\
K is the width of a key, and norm(x) = sqrt(sum(x * x)) is a length. Each column of the state has
an error, which a token multiplies by exp(g) * max(1, abs(1 - beta * norm(k)**2)). The token then
adds 6u * abs(beta * v) * norm(k), and ((12 + 2 * abs(g)) * (1 + r) + K * r) * u times the length of
the decayed column, where r = abs(beta) * norm(k)**2. An output errs by norm(q) times the column's
error, and by the roundings of its own sum. A column is unspecified from the token on at which it is
not finite, or may overflow."""

_CHUNK = 64  # tokens
# A chunked kernel rounds its triangular solve, the weights, the new values and the state.
_NARROW_FACTORS = 4


def _lengths(x: Array, axis: int) -> Array:
    return np.asarray(np.sqrt(np.square(x).sum(axis=axis, keepdims=True)))


def _states(k: Array, v: Array, decays: Array, beta: Array | None, start: Array) -> Array:
    """The state before each token, and after the last."""
    states = np.empty((len(k) + 1, *start.shape), k.dtype)
    states[0] = start
    for t, key in enumerate(k):
        decayed = decays[t] * states[t]
        update = v[t] if beta is None else beta[t] * (v[t] - key.mT @ decayed)
        states[t + 1] = decayed + key * update
    return states


def _errors(
    k: Array, v: Array, g: Array, beta: Array | None, states: Array, chunked: Precision | None
) -> Array:
    """The length of each column's error in `states`, in units of u. It is infinite where open."""
    compute, width, key = precision(), k.shape[-2], _lengths(k, -2)
    decay, exponent = np.exp(g.max(axis=-2, keepdims=True)), np.abs(g).max(axis=-2, keepdims=True)
    erased = 0 * key if beta is None else beta * key**2
    before, entering = _lengths(states[:-1], -2), np.abs(v if beta is None else beta * v) * key
    column = decay * before
    largest = np.maximum(before * (1 + decay) * (1 + key) * (1 + np.abs(erased)), entering + decay)
    narrow = 0.0
    if chunked:
        narrow, exponent = _NARROW_FACTORS * chunked.u / compute.u, _chunk_totals(exponent)
    added = ((12 + narrow + 2 * exponent) * (1 + np.abs(erased)) + width * np.abs(erased)) * column
    added += (6 + narrow + (2 * exponent if chunked else 0)) * entering
    tiny = chunked.tiny if chunked else compute.tiny
    added += tiny / compute.u * (before + 4 * width) * (1 + key + np.abs(erased))
    added[~(largest <= (chunked or compute).largest / 4)] = np.inf
    growth = decay * np.maximum(1, np.abs(1 - erased))
    errors = np.zeros((len(states), *added.shape[1:]), states.dtype)
    for t in range(len(k)):
        errors[t + 1] = growth[t] * errors[t] + added[t]
    return errors


def _chunk_totals(x: Array) -> Array:
    """For each token, the sum over the chunk that it is in."""
    totals = np.add.reduceat(x, np.arange(0, len(x), _CHUNK)) if len(x) else x
    return totals[np.arange(len(x)) // _CHUNK]


def _read(q: Array, states: Array, errors: Array, scale: float) -> tuple[Array, Array]:
    compute, width, query = precision(), q.shape[-2], _lengths(q, -2)
    size, gain = np.abs(q).mT @ np.abs(states), 1 + abs(scale)  # the scale may come first or last
    error = abs(scale) * (query * errors + (width + 4) * size)
    error += compute.tiny / compute.u * gain * width * (1 + _lengths(states, -2))
    error[~(gain * np.maximum(size, query) <= compute.largest)] = np.inf
    return scale * (q.mT @ states), error


def _estimate(value: Array, error: Array) -> Estimate:
    unknown = ~np.isfinite(error)
    return Estimate(value, np.where(unknown, 0, error), signed_zero=False, unspecified=unknown)


def recur(
    q: Array,
    k: Array,
    v: Array,
    g: Array | None,
    beta: Array | None,
    state: Array | None,
    scale: float | None,
    chunked: Precision | None = None,
) -> tuple[Estimate, Estimate, Estimate]:
    """The outputs, the last state, and the state after each token.

    The heads of q and of k are repeated up to those of v, and the states up to the heads of q. `g`
    broadcasts to [B, L, H, K] and `beta` to [B, L, H], with the heads of v.

    Args:
        chunked: The type of the factors of a kernel that works on chunks of tokens.
    """
    batch, length, heads, columns = v.shape
    width, readers = k.shape[-1], max(q.shape[2], heads)

    def by_token(x: Any, count: int, last: int) -> Array:
        """[L, B, count, last, 1]"""
        x = np.repeat(x, count // max(x.shape[2], 1), axis=2) if x.ndim == 4 else x
        return np.broadcast_to(x, (batch, length, count, last)).swapaxes(0, 1)[..., None]

    q, k, v = by_token(q, readers, width), by_token(k, heads, width), by_token(v, heads, columns).mT
    g = by_token(np.zeros(()) if g is None else g, heads, width)
    beta = None if beta is None else by_token(beta[..., None], heads, 1)
    start = np.zeros((batch, heads, width, columns)) if state is None else state
    states = _states(k, v, np.exp(g), beta, start)
    errors = _errors(k, v, g, beta, states, chunked)

    read, error = (np.repeat(x[1:], readers // max(heads, 1), axis=2) for x in (states, errors))
    o, error = _read(q, read, error, width**-0.5 if scale is None else scale)
    return (
        _estimate(o[..., 0, :].swapaxes(0, 1), error[..., 0, :].swapaxes(0, 1)),
        _estimate(states[-1], errors[-1]),
        _estimate(states[1:].swapaxes(0, 1), errors[1:].swapaxes(0, 1)),
    )
