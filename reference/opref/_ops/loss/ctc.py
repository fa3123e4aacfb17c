"""The loss of connectionist temporal classification."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.reduction import INDEX_DTYPES
from opref.bounds._sums import overflows
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Input,
    Output,
    Refusal,
    Refused,
    Sample,
    Shape,
    Spec,
    Trait,
    operator,
    signatures,
)

_MOST_STEPS = 300  # worth probing, since the reference loops over them
_MOST_SAMPLES = 300  # likewise, since each call lists their lengths
_PER_STEP = 20  # roundings of 1: 8 for the exponentials, 4 for their sum, 8 for its logarithm


def _lengths(name: str, spec: Spec, batch: int, most: int) -> Array:
    assert spec.value is not None
    if spec.shape != (batch,):
        raise Refused(f"{name} must have the shape {(batch,)}, not {spec.shape}")
    if np.any((spec.value < 0) | (spec.value > most)):
        raise Refused(f"{name} must lie from 0 to {most}")
    return spec.value


def _shapes(
    log_probs: Spec, targets: Spec, input_lengths: Spec, target_lengths: Spec, *, blank: int
) -> list[Shape]:
    if len(log_probs.shape) != 3:
        raise Refused(f"log_probs must have rank 3, not the shape {log_probs.shape}")
    steps, batch, classes = log_probs.shape
    if blank >= classes:
        raise Refused(f"blank is {blank}, but there are {classes} classes")
    if not targets.shape or targets.shape[:-1] not in ((), (batch,)):
        raise Refused(f"targets must be a vector or have {batch} rows, but are {targets.shape}")
    _lengths("input_lengths", input_lengths, batch, steps)
    lengths = _lengths("target_lengths", target_lengths, batch, targets.shape[-1])
    if len(targets.shape) == 1 and lengths.sum() != targets.size:
        raise Refused(f"target_lengths add up to {lengths.sum()}, not to {targets.size}")
    return [(batch,), (batch, steps, 2 * int(lengths.max(initial=0)) + 1)]


def _calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) != 3 or shape[0] > _MOST_STEPS or shape[1] > _MOST_SAMPLES or shape[2] < 2:
        return
    steps, batch, classes = shape
    longest = min((steps + 1) // 2, 20)
    turn = np.arange(batch)
    inputs, labels = steps - turn % (steps // 2 + 1), longest - turn % (longest + 1)
    values = {"input_lengths": tuple(inputs.tolist()), "target_lengths": tuple(labels.tolist())}
    for targets, blank in (((batch, longest + 1), 0), ((int(labels.sum()),), classes - 1)):
        yield Sample((shape, targets, (batch,), (batch,)), {"blank": blank}, values)


def _drawn_labels(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    """Any class but the blank. Some are doubled, since a path needs a blank between those."""
    log_probs, targets, *lengths = inputs
    classes = log_probs.shape[2]
    labels = (call.attrs["blank"] + rng.integers(1, max(classes, 2), targets.size)) % classes
    labels[1::5] = labels[:-1:5]
    return [log_probs, labels.reshape(targets.shape), *lengths]


def _states(targets: Array, lengths: Array, blank: int) -> Array:
    """Each sample's labels, with a blank before, between and after them."""
    longest = int(lengths.max(initial=0))
    is_label = np.arange(longest) < lengths[:, None]
    states = np.full((len(lengths), 2 * longest + 1), blank)
    states[:, 1::2][is_label] = targets if targets.ndim == 1 else targets[:, :longest][is_label]
    return states


def _later(x: Array, by: int, fill: float) -> Array:
    """Each state gets the value of an earlier one."""
    return np.pad(x, ((0, 0), (by, 0)), constant_values=fill)[:, : x.shape[1]]


def _joined(logs: Array, errors: Array) -> tuple[Array, Array]:
    """The logarithm of a sum over axis 0. Each term passes on its share of its own error."""
    total = np.logaddexp.reduce(logs, 0)
    inherited = np.where(logs > -np.inf, np.exp(logs - total) * errors, 0).sum(0)
    return total, np.where(np.isfinite(total), inherited + _PER_STEP + 2 * np.abs(total), 0)


def _forward(emitted: Array, may_skip: Array) -> tuple[Array, Array]:
    """The value and the error of each sample, step and state, with one more step before all."""
    batch, steps, width = emitted.shape
    alpha = np.full((batch, steps + 1, width), -np.inf, emitted.dtype)
    error = np.zeros_like(alpha)
    alpha[:, 0, 0] = 0
    for t in range(steps):
        logs = np.stack([_later(alpha[:, t], by, -np.inf) for by in range(3)])
        logs[2][~may_skip] = -np.inf
        total, slack = _joined(logs, np.stack([_later(error[:, t], by, 0) for by in range(3)]))
        alpha[:, t + 1] = now = total + emitted[:, t]
        error[:, t + 1] = np.where(np.isfinite(now), slack + 2 * np.abs(now), 0)
    return alpha, error


@operator(
    Input("log_probs", "By step, sample and class.", domain=(-6, 0)),
    Input("targets", "A row of labels for each sample, or all of them end to end."),
    Input("input_lengths", "How many steps each sample has.", const=True),
    Input("target_lengths", "How many labels each sample has.", const=True),
    outputs=(
        Output("neg_log_likelihood", "One for each sample."),
        Output("log_alpha", "By sample, step and state, for the gradient.", partial=True),
    ),
    signatures=signatures("T I I I -> T T", T=FLOATS, I=INDEX_DTYPES[::-1]),
    shapes=_shapes,
    arrange=_calls,
    family="loss",
    attrs=(Attr("blank", "int", 0, "The class that stands for no label."),),
    formula=(
        "For each sample: T = input_lengths, S = 2 * target_lengths + 1\n"
        "c = blank, targets[0], blank, targets[1], ..., blank\n"
        "A = exp(log_alpha), with A[-1, j] = 1 if j == 0, else 0, and A[i, j] = 0 if j < 0\n"
        "B = A[i - 1, j] + A[i - 1, j - 1] + (A[i - 1, j - 2] if c[j] != c[j - 2], else 0)\n"
        "log_alpha[i, j] = log_probs[i, c[j]] + ln(B) for i < T and j < S\n"
        "neg_log_likelihood = -ln(A[T - 1, S - 1] + A[T - 1, S - 2])"
    ),
    bound=(
        "The logarithm of a sum inherits the error of each term, weighted by that term's share. "
        "It adds 20u, and 2u relatively, as does each addition. log_alpha is unspecified past a "
        "sample's lengths. So is all of a sample that has a label which is no class, or that reads "
        "NaN, +inf, or values whose sum can overflow float32."
    ),
    constraints=(
        "log_probs has rank 3, and blank is one of its classes.",
        "The lengths have one element for each sample, and reach no further than their tensors.",
        "A vector of targets is as long as the sum of target_lengths.",
    ),
    refusals=(Refusal("blank < 0", lambda a: a["blank"] < 0, {"blank": -1}),),
    prepare=_drawn_labels,
    unprobed={"attribute": "blank must be a class, and other groups try the first and the last"},
    ignored=("reduction", "zero_infinity"),
    example=Example(([[[-1, -2]], [[-1, -0.5]]], [[1]], [2], [1])),
    traits=(Trait.EXPONENTIAL,),
)
def ctc_loss_v2(
    log_probs: Array, targets: Array, input_lengths: Array, target_lengths: Array, *, blank: int
) -> tuple[Estimate, Estimate]:
    """Add up the probabilities of all alignments of each sample's steps with its labels.

    Labels that do not fit into the steps give inf. CANN's kernel leaves reduction and
    zero_infinity to its caller.
    """
    steps, batch, classes = log_probs.shape
    states = _states(targets, target_lengths, blank)
    is_class, last = (states >= 0) & (states < classes), 2 * target_lengths[:, None]
    index = np.where(is_class, states, blank)[:, None]
    in_time = np.arange(steps) < input_lengths[:, None]
    is_used = in_time[..., None] & (np.arange(states.shape[1]) <= last)[:, None]
    emitted = np.where(is_used, np.take_along_axis(log_probs.swapaxes(0, 1), index, 2), -np.inf)
    reach = np.where(emitted == -np.inf, 0, np.abs(emitted)).max(2).sum(1)
    lost = ~is_class.all(1) | ~np.isfinite(reach) | overflows(reach, 4 * steps)

    alpha, error = _forward(emitted, states != _later(states, 2, blank))
    at_end = np.arange(batch), input_lengths
    is_final = np.isin(last - np.arange(states.shape[1]), (0, 1))
    total, slack = _joined(np.where(is_final, alpha[at_end], -np.inf).T, error[at_end].T)
    unused = ~is_used | lost[:, None, None]
    return (
        Estimate(-total, slack, signed_zero=False, unspecified=lost),
        Estimate(alpha[:, 1:], error[:, 1:], signed_zero=False, unspecified=unused),
    )
