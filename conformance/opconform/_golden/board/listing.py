"""manifest.txt: what the driver needs of manifest.json, in lines that C reads without a parser."""

from collections.abc import Iterator
from typing import Any

from opconform._backends.base import changed_attrs
from opconform._data import Drawn
from opconform._golden.board.images import Images, Region
from opconform._model.case import Case
from opconform._model.layouts import dense_strides, is_contiguous
from opconform._model.tensor import Tensor

NAME = "manifest.txt"
HEAD, FOOT = "opconform-board 2", "finished"


def lines_of(case: Case, drawn: Drawn, images: Images, file: str) -> Iterator[str]:
    op, attrs = drawn.op, drawn.call.attrs
    pairs = zip(case.inputs.parts, case.inputs, strict=True)
    operands = [x for part, x in pairs if x and not (part.scalar or part.const)]
    broadcasts = op.elementwise and any(x.size != case.outputs[0].size for x in operands)
    dense = all(map(_is_dense, case.tensors)) and not broadcasts
    calls, size = images.data.shape
    yield _line("case", file, size, calls, dense, not changed_attrs(op, attrs), op.name, case.id)
    kinds = ["input"] * len(case.inputs) + ["output"] * len(case.outputs)
    labels, tensors = (*case.inputs.labels, *case.outputs.labels), (*case.inputs, *case.outputs)
    for kind, label, tensor, region in zip(kinds, labels, tensors, images.regions, strict=True):
        yield _line(kind, label, *_tensor(tensor, region))
    for name, value in attrs.items():
        if value is not None:
            yield _line("attribute", name, *(value if isinstance(value, tuple) else [value]))
    yield "end"


def _tensor(tensor: Tensor | None, region: Region | None) -> tuple[Any, ...]:
    if not (tensor and region):
        return "none", "ND", 0, True, 0
    strides = tensor.view.strides if tensor.view and tensor.size else dense_strides(tensor.shape)
    place = region.first_byte(tensor), _is_dense(tensor)
    return tensor.dtype, tensor.format, *place, len(tensor.shape), *tensor.shape, *strides


def _is_dense(tensor: Tensor) -> bool:
    if tensor.format != "ND":
        return False
    return not (tensor.view and tensor.size) or is_contiguous(tensor.shape, tensor.view)


def _line(*words: Any) -> str:
    text = " ".join(str(int(word) if isinstance(word, bool) else word) for word in words)
    return " ".join(text.replace("\0", " ").splitlines())
