"""Resizing, sampling and boxes."""

from typing import Any

from opconform._mappings.conversions import Conversion, need
from opconform._mappings.onnx.operands import Arguments, Operand, constant
from opconform._mappings.onnx.record import OnnxOperator
from opconform._mappings.windows import for_each_axis

_CONVENTION, _CROP = "coordinate_transformation_mode", "tf_crop_and_resize"
# All that Upsample has, and Resize before version 11.
_OLDEST = {_CONVENTION: "asymmetric", "nearest_mode": "floor"}
_GRID_MODES = Conversion(
    lambda mode, _: mode if mode.startswith(("bi", "nearest")) else f"bi{mode}",
    lambda mode, _: mode.removeprefix("bi"),
)


def _listed(operand: Operand | None) -> list[Any]:
    return list(operand.value.tolist()) if operand and operand.size else []


def _resize_call(x: Operand, *lists: Any, out: Any, opset: int, **attrs: Any) -> Arguments:
    roi = _listed(lists[0]) if attrs[_CONVENTION] == _CROP else []
    scales, sizes = map(_listed, lists[1:])
    if opset < 11:
        need(attrs["mode"] != "nearest" or min(scales, default=1) >= 1, "its pick is not defined")
        attrs |= _OLDEST
    # The batch and the channels, which stay as they are, would only widen the bound.
    kept = (list(x.shape[:2]), [1, 1])[not sizes] == (sizes or scales)[:2]
    whole = not roi or (roi[:2], roi[x.ndim :][:2]) == ([0, 0], [1, 1])
    if (
        kept
        and whole
        and x.ndim > 2
        and not attrs["axes"]
        and attrs["keep_aspect_ratio_policy"] == "stretch"
    ):
        scales, sizes, roi = scales[2:], sizes[2:], roi[2 : x.ndim] + roi[x.ndim + 2 :]
    return Arguments([x], out, scales=scales, sizes=sizes, roi=roi, **attrs)


def _resize_node(
    x: Operand, *, out: Any, sizes: Any, scales: Any, roi: Any, **attrs: Any
) -> Arguments:
    count = len(sizes or scales)
    ends = [end for end in roi or (0, 1) for _ in range(1 if len(roi) > 2 else count)]
    attrs["axes"] = attrs["axes"] or list(range(x.ndim - count, x.ndim))
    attrs["antialias"] &= attrs["mode"] != "nearest"
    attrs["exclude_outside"] &= attrs["mode"] == "cubic" or attrs["antialias"]
    if scales:  # beside which the policy means nothing
        del attrs["keep_aspect_ratio_policy"]
    crop = constant(ends, "float32") if attrs[_CONVENTION] == _CROP else None
    factors = constant(scales, "float32") if scales else None
    return Arguments([x, crop, factors, list(sizes) or None], out, **attrs)


def _upsample_call(x: Operand, scales: Operand, *, out: Any, mode: str) -> Arguments:
    return Arguments([x], out, scales=_listed(scales), mode=mode, **_OLDEST)


def _upsample_node(
    x: Operand,
    *,
    out: Any,
    scales: Any,
    mode: str,
    coordinate_transformation_mode: str,
    nearest_mode: str,
) -> Arguments:
    is_floor = mode == "linear" or (mode, nearest_mode) == ("nearest", "floor")
    need(coordinate_transformation_mode == "asymmetric" and is_floor, "has one convention only")
    need(min(scales, default=0) >= 1, "takes only scales, of 1 or more")
    factors = constant([1] * (x.ndim - len(scales)) + list(scales), "float32")
    return Arguments([x, factors], out, mode=mode)


def _grid_node(theta: Operand, *, out: Any, size: Any, align_corners: bool) -> Arguments:
    whole = [theta.shape[0], 1, *size[-theta.shape[1] :]]
    return Arguments([theta, whole], out, align_corners=align_corners)


def _roi_call(*inputs: Any, out: Any, opset: int, **attrs: Any) -> Arguments:
    aligned = attrs.pop(_CONVENTION) == "half_pixel" and opset >= 16
    size = attrs.pop("output_height"), attrs.pop("output_width")
    return Arguments(inputs, out, output_size=size, aligned=aligned, **attrs)


def _roi_node(*inputs: Any, out: Any, output_size: Any, aligned: bool, **attrs: Any) -> Arguments:
    height, width = for_each_axis(output_size, 2)
    attrs[_CONVENTION] = "half_pixel" if aligned else "output_half_pixel"
    return Arguments(inputs, out, output_height=height, output_width=width, **attrs)


def _boxes_call(
    boxes: Operand, scores: Operand, *limits: Any, out: Any, center_point_box: int
) -> Arguments:
    most, overlap, least = (x.value.flat[0].item() if x and x.size else None for x in limits)
    return Arguments(
        [boxes, scores],
        out,
        max_output_boxes_per_class=max(most or 0, 0),
        iou_threshold=overlap or 0.0,
        score_threshold=least,
        center_point_box=bool(center_point_box),
    )


def _boxes_node(boxes: Operand, scores: Operand, *, out: Any, **attrs: Any) -> Arguments:
    most, least = attrs["max_output_boxes_per_class"], attrs["score_threshold"]
    limits = [[boxes.shape[1] if most is None else most], [attrs["iou_threshold"]]]
    inputs = [boxes, scores, *limits, None if least is None else [least]]
    return Arguments(inputs, out, center_point_box=attrs["center_point_box"])


OPERATORS = [
    OnnxOperator("Resize", "resize", to_call=_resize_call, to_node=_resize_node),
    OnnxOperator("Upsample", "resize", to_call=_upsample_call, to_node=_upsample_node, opset=9),
    OnnxOperator(
        "GridSample",
        "grid_sample",
        attrs=["mode", "padding_mode", "align_corners"],
        convert={"mode": _GRID_MODES},
    ),
    OnnxOperator(
        "AffineGrid",
        "affine_grid",
        inputs=["theta", "size"],
        attrs=["align_corners"],
        to_node=_grid_node,
        variant="lone_pixel_last",
    ),
    OnnxOperator(
        "RoiAlign", "roi_align", to_call=_roi_call, to_node=_roi_node, variant="largest_term"
    ),
    OnnxOperator(
        "NonMaxSuppression", "non_max_suppression", to_call=_boxes_call, to_node=_boxes_node
    ),
]
