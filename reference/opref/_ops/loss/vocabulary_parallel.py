"""The steps of a cross-entropy whose classes are spread over several devices."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opref._families.derived_bound import DERIVED, derived_bound
from opref._families.elementwise import common_shape
from opref._families.plain import plain
from opref.declare import (
    FLOATS,
    Array,
    Attr,
    Call,
    Example,
    Form,
    Input,
    Output,
    Refused,
    Sample,
    Shape,
    Spec,
    Trait,
    operator,
    signatures,
)

_SHARD = "vocab_start_index", "vocab_end_index"
_UNREAD = "CANN's rows may have it. It is not read."


def _shard_shapes(logits: Spec, target: Spec, top: Spec, **attrs: int) -> list[Shape]:
    rows = common_shape({"target": target, "global_logits_max": top})
    width = attrs["vocab_end_index"] - attrs["vocab_start_index"]
    if width < 1 or logits.shape != (*rows, width):
        shard = f"{rows} targets and a shard of {width} classes"
        raise Refused(f"logits of the shape {logits.shape} do not fit {shard}")
    return [rows, rows, logits.shape, rows, rows]


def _shard_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) > 1 and (width := shape[-1]):
        for start in (3 * width, 0):
            shard = dict(zip(_SHARD, (start, start + width), strict=True))
            yield Sample((shape, shape[:-1], shape[:-1]), shard)


def _drawn_targets(call: Call, inputs: list[Any], rng: np.random.Generator) -> list[Any]:
    """Half lie in the shard, and some at each of its ends, inside and outside."""
    logits, target, top = inputs
    start, end = (call.attrs[name] for name in _SHARD)
    drawn = rng.integers(start - (end - start) // 2, end + (end - start) // 2, target.size)
    ends = rng.permutation([start, end - 1, start - 1, end])
    drawn[1::3] = np.resize(ends, drawn[1::3].size)
    return [logits, np.abs(drawn).reshape(target.shape), top]


@derived_bound
def _shifted(logits: Any, top: Any, *, offset: Array, outside: Array) -> Any:
    shifted = logits - top[..., None]
    chosen = np.take_along_axis(shifted, offset[..., None], -1)[..., 0]
    powers = np.exp(shifted)
    return np.where(outside, 0.0, chosen), powers.sum(-1), powers


@operator(
    Input("vocab_parallel_logits", "This device's classes are on the last axis.", domain=(-8, 2)),
    Input("target", "The right class of each row, among all classes."),
    Input("global_logits_max", "The largest logit of each row, on any device.", domain=(2, 4)),
    outputs=(
        Output("predicted_logits", "Shaped like target."),
        Output("sum_exp_logits", "Shaped like target."),
        Output("exp_logits", "Shaped like the logits."),
        Output("target_offset", "The target's place in the shard."),
        Output("target_mask", "1 where another device has the target."),
    ),
    signatures=signatures(
        "T int32 T -> float32 float32 float32 int32 int32", T=("float32", "bfloat16")
    ),
    shapes=_shard_shapes,
    arrange=_shard_calls,
    family="loss",
    attrs=(
        Attr("vocab_start_index", "int", None, "The first class of this device's shard."),
        Attr("vocab_end_index", "int", None, "One past its last class."),
    ),
    formula=(
        "z = vocab_parallel_logits - global_logits_max\n"
        "target_mask = 0 if vocab_start_index <= target < vocab_end_index, else 1\n"
        "target_offset = 0 if target_mask, else target - vocab_start_index\n"
        "predicted_logits = 0 if target_mask, else z[target_offset]\n"
        "exp_logits = exp(z), sum_exp_logits = sum(exp_logits) over each row"
    ),
    bound=DERIVED,
    constraints=(
        "target and global_logits_max have one shape. The logits have one more axis, as long as "
        "the shard, which is not empty.",
    ),
    prepare=_drawn_targets,
    unprobed={"attribute": "the shard must fit the shapes, and other groups vary them together"},
    reduces=lambda call: {"vocab_parallel_logits": (len(call.outputs[0].shape),)},
    example=Example(
        ([[0, 1], [2, 2]], [3, 0], [1, 2]), {"vocab_start_index": 2, "vocab_end_index": 4}
    ),
    traits=(Trait.EXPONENTIAL,),
)
def cross_entropy_sum_exp_and_index_logit(
    logits: Array, target: Array, top: Array, *, vocab_start_index: int, vocab_end_index: int
) -> Any:
    """Take one device's share of each row's sum of exponentials, and of its target's logit.

    Summed over the devices, these two are the inputs of fused_cross_entropy_loss_with_max_sum.
    """
    classes = target.astype(np.int64)
    outside = np.asarray((classes < vocab_start_index) | (classes >= vocab_end_index))
    offset = np.where(outside, 0, classes - vocab_start_index)
    return *_shifted(logits, top, offset=offset, outside=outside), offset, outside.astype(np.int32)


def _loss_shapes(top: Spec, total: Spec, chosen: Spec, *rest: Spec | None) -> list[Shape | None]:
    rows = common_shape({"logits_max": top, "sum_exp_logits": total, "predicted_logits": chosen})
    logits = rest[-1]
    if logits and (not logits.shape or logits.shape[:-1] != rows):
        raise Refused(f"logits of the shape {logits.shape} do not have the rows {rows}")
    return [rows, logits.shape if logits else None]


def _loss_calls(shape: Shape) -> Iterator[Sample]:
    if len(shape) == 2:
        for logits in (shape, None):
            yield Sample((*[shape[:1]] * 3, None, None, logits))


@plain(
    Input("logits_max", "The largest logit of each row, on any device.", domain=(2, 4)),
    Input("sum_exp_logits", "Each row's sum of exponentials, on all devices.", domain=(1, 10)),
    Input("predicted_logits", "The target's logit, less logits_max.", domain=(-8, 0)),
    Input("input", _UNREAD, optional=True),
    Input("weight", _UNREAD, optional=True),
    Input("vocab_parallel_logits", "This device's logits.", optional=True, domain=(-8, 2)),
    outputs=(
        Output("loss", "One for each row."),
        Output(
            "softmax_logits",
            "Shaped like the logits, if they are given.",
            optional=True,
            only_with="vocab_parallel_logits",
        ),
    ),
    signatures=signatures("F F F F F T -> F F", T=FLOATS, F=("float32",)),
    shapes=_loss_shapes,
    arrange=_loss_calls,
    forms=(Form("M, M, M, None, None, M V"), Form("M, M, M, None, None, None", name="loss-only")),
    family="loss",
    formula=(
        "loss = ln(sum_exp_logits) - predicted_logits\n"
        "softmax_logits = exp(vocab_parallel_logits - logits_max) / sum_exp_logits"
    ),
    constraints=("The first three inputs have one shape. The logits have one more axis.",),
    ignored=("label_smoothing",),
    example=Example(([1, 2], [2, 4], [-1, 0], None, None, [[0, 1], [2, 2]])),
    traits=(Trait.EXPONENTIAL,),
)
def fused_cross_entropy_loss_with_max_sum(top: Any, total: Any, chosen: Any, *rest: Any) -> Any:
    """Finish a cross-entropy from the sums of all devices, and take this device's softmax.

    CANN's kernel does not read its label_smoothing, and aclnn takes only 0.
    """
    logits = rest[-1]
    softmax = None if logits is None else np.exp(logits - top[..., None]) / total[..., None]
    return np.log(total) - chosen, softmax
