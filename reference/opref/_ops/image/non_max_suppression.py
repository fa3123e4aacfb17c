"""Keeping the best of the boxes that overlap."""

from typing import Any

import numpy as np

from opref.bounds._precision import precision
from opref.declare import (
    Array,
    Attr,
    Call,
    Estimate,
    Example,
    Input,
    Output,
    Refusal,
    operator,
    signatures,
)
from opref.spec import Attrs

_ROUNDINGS = 16
_MOST_EXACT = 256  # the areas of boxes whose numbers are halves up to this are exact in float32
_FURTHEST = 1e6  # of a drawn coordinate


class _Boxes:
    """Arrays by image, class and rank, with the best score first."""

    def __init__(self, boxes: Array, order: Array, *, centred: bool) -> None:
        ranked = boxes[np.arange(len(boxes))[:, None, None], order]
        first, second = ranked[..., :2], ranked[..., 2:]
        if centred:
            self.low, self.high = first - second / 2, first + second / 2
        else:
            self.low, self.high = np.minimum(first, second), np.maximum(first, second)
        self.areas = np.maximum(self.high - self.low, 0).prod(-1)
        self.is_exact = ((ranked % 0.5 == 0) & (np.abs(ranked) <= _MOST_EXACT)).all(-1)
        # How far rounding may move a side that is worked out from a centre.
        self.blur = precision().u * np.abs(ranked).sum(-1) * (centred & ~self.is_exact)

    def against(self, rank: int, threshold: float) -> tuple[Array, Array]:
        """Which later boxes overlap this one too much, and for which that is too close to call."""
        one, rest = np.s_[:, :, rank : rank + 1], np.s_[:, :, rank + 1 :]
        sides = np.minimum(self.high[one], self.high[rest]) - np.maximum(
            self.low[one], self.low[rest]
        )
        shared = np.maximum(sides, 0).prod(-1)
        union = self.areas[one] + self.areas[rest] - shared
        excess = shared - threshold * union
        blur = self.blur[one] + self.blur[rest]
        outline = sum(np.abs(self.high[i] - self.low[i]).sum(-1) for i in (one, rest))
        size = precision().u * threshold * union + blur * outline + precision().tiny
        is_close = (np.abs(excess) <= _ROUNDINGS * size) & (sides.min(-1) > -blur)
        is_tie = self.is_exact[one] & self.is_exact[rest] & (excess == 0)
        return (shared > 0) & (excess > 0), is_close & ~is_tie


def _select(boxes: Array, scores: Array, attrs: Attrs) -> tuple[Array, Array]:
    """The rows of the result, and by image a mask of the boxes whose fate is in doubt."""
    order = np.argsort(-scores, -1, stable=True)
    ranked = _Boxes(boxes, order, centred=attrs["center_point_box"])
    kept, doubts = np.ones(scores.shape, bool), np.zeros(scores.shape, bool)
    if attrs["score_threshold"] is not None:
        kept = np.take_along_axis(scores, order, -1) > attrs["score_threshold"]
    most = attrs["max_output_boxes_per_class"]
    room = np.full((*scores.shape[:2], 1), scores.shape[2] if most is None else most)
    for rank in range(scores.shape[2]):
        chosen, later = kept[..., rank : rank + 1], kept[..., rank + 1 :]
        chosen &= room > 0
        if chosen.any():
            room -= chosen
            overlaps, is_close = ranked.against(rank, attrs["iou_threshold"])
            doubts[..., rank + 1 :] |= chosen & later & is_close
            later &= ~(chosen & overlaps)
    images, classes, _ = np.nonzero(kept)
    doubtful = np.zeros(boxes.shape[:2], bool)
    doubtful[np.nonzero(doubts)[0], order[doubts]] = True
    return np.stack([images, classes, order[kept]], -1), doubtful


@np.errstate(all="ignore")
def _with_clear_overlaps(call: Call, inputs: list[Any], rng: "np.random.Generator") -> list[Any]:
    """Finite boxes whose every overlap is clear, since one in doubt would change the shape.

    Half of the cases get whole numbers, among which some overlaps are exactly the threshold.
    """
    boxes = np.clip(np.nan_to_num(inputs[0].astype(np.float64)), -_FURTHEST, _FURTHEST)
    scores = np.where(np.isnan(inputs[1]), 0, inputs[1])
    boxes = np.rint(boxes) if rng.random() < 0.5 else boxes
    if call.attrs["center_point_box"]:
        boxes[..., 2:] = np.abs(boxes[..., 2:])
    while (doubtful := _select(boxes, scores, call.attrs)[1] & boxes.any(-1)).any():
        boxes[doubtful] = 0
    return [boxes, scores]


@operator(
    Input("boxes", "Two opposite corners of each, or its centre and then its size.", domain=(0, 8)),
    Input("scores", "For each class, the score of each box.", domain=(0, 1)),
    outputs=[Output("selected", "Each kept box's image, class and index.", data_dependent=True)],
    signatures=signatures("float32 float32 -> int64"),
    shapes="N K 4, N C K -> N*C*K 3",
    roles={"N": "batch", "C": "batch"},
    largest={"N": 9, "C": 17, "K": 129},
    family="image",
    attrs=(
        Attr(
            "max_output_boxes_per_class",
            "int",
            doc="The most that are kept. Left out there is no limit, where ONNX then keeps none.",
            samples=(3,),
            optional=True,
        ),
        Attr(
            "iou_threshold", "float", 0.5, "The most overlap that is let be.", samples=(0.25, 0.7)
        ),
        Attr(
            "score_threshold",
            "float",
            doc="Only boxes with a score above it take part.",
            samples=(0.25,),
            optional=True,
        ),
        Attr("center_point_box", "bool", False, "Whether a box is a centre and a size."),
    ),
    formula=(
        "shared = the size of boxes[i] in boxes[j]\n"
        "overlap = shared / (the size of boxes[i] + the size of boxes[j] - shared)\n"
        "selected = each i, from the greatest scores[i], if overlap <= iou_threshold "
        "for every j in selected"
    ),
    refusals=(
        Refusal(
            "an iou_threshold outside of 0 to 1",
            lambda attrs: not 0 <= attrs["iou_threshold"] <= 1,
            {"iou_threshold": 1.5},
        ),
        Refusal(
            "max_output_boxes_per_class < 0",
            lambda attrs: (attrs["max_output_boxes_per_class"] or 0) < 0,
            {"max_output_boxes_per_class": -1},
        ),
    ),
    example=Example(([[[0, 0, 4, 4], [0, 1, 4, 4], [0, 2, 4, 4]]], [[[0.9, 0.8, 0.7]]])),
    prepare=_with_clear_overlaps,
    reduces=lambda _: {"scores": (2,)},
)
def non_max_suppression(boxes: Array, scores: Array, **attrs: Any) -> Estimate:
    """Keep each box, best first, unless it overlaps a box that is kept by too much.

    Each class of each image is taken on its own, in that order. The overlap is the intersection
    over the union. One that is exactly the threshold suppresses nothing, and nor does a box with
    no area. Of equal scores the lower index comes first, as in ONNX.

    The result is unspecified if a box is not finite, a score is NaN, or rounding may decide an
    overlap. Even its length is then in doubt, so drawn boxes are changed until none of that is so.
    """
    selected, doubtful = _select(boxes, scores, attrs)
    unsure = doubtful.any() or np.isnan(scores).any() or not np.isfinite(boxes).all()
    return Estimate(selected, unspecified=bool(unsure))
