"""ONNX Runtime's sessions, and what its errors mean."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from opconform._backends.base import Rejected, Unsupported
from opconform._mappings.onnx.operands import Node
from opconform._onnx.runtime import message_of, session_for
from opconform._onnx.writing import models_of

_MOST_KEPT = 256
# How it says that it lacks a dtype, a rank or a value of an attribute.
_LACKS = re.compile(
    r"NOT_IMPLEMENTED|Type Error: Type|not (yet |currently )?(supported|implemented)|unsupported"
    r"|only support|supports? only|(does not|doesn't|do not|don't) support|No Op registered"
    r"|official support for domain",
    re.IGNORECASE,
)
_NO_KERNEL = re.compile(r"Could not find an implementation|Type Error: Type|Kernel not found")


def answer(error: Exception, node: Node) -> Unsupported | Rejected:
    if _NO_KERNEL.search(str(error)):
        dtypes = ", ".join(dict.fromkeys(x.dtype for x in node.inputs if x))
        return Unsupported(f"ONNX Runtime has no kernel for {node.name} of {dtypes}")
    if re.search("No Op registered|official support for domain", str(error)):
        return Unsupported(f"ONNX Runtime does not know {node.name}")
    kind = Unsupported if _LACKS.search(str(error)) else Rejected
    return kind(f"ONNX Runtime's {node.name}: {message_of(error)}")


class Sessions:
    """One session serves every call that differs in shapes and values alone."""

    def __init__(self) -> None:
        self._kept: dict[str, Any] = {}

    def get(self, node: Node, written: bytes | None = None) -> Any:
        """`written` is the node's model, if it has one already."""
        dtypes = [x and x.dtype for x in (*node.inputs, None, *node.outputs)]
        key = repr(written or (node.name, node.opset, _exactly(node), dtypes))
        if "seed" in node.attrs:  # a session goes on drawing where it left off
            self._kept.pop(key, None)
        found = self._opened(key, node, [written] if written else models_of(node, shapes=False))
        if isinstance(found, Exception) and not (written or "Type Error: Type" in str(found)):
            # An operator that is a function of others may need shapes to be expanded.
            key += repr([x and x.shape for x in node.inputs])
            found = self._opened(key, node, models_of(node, shapes=True))
        if isinstance(found, Exception):
            raise answer(found, node)
        return found

    def _opened(self, key: str, node: Node, models: Iterable[bytes]) -> Any:
        """The session, or why there is none."""
        if key not in self._kept:
            if len(self._kept) >= _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
            self._kept[key] = _first_to_open(node, models)
        return self._kept[key]


def _exactly(node: Node) -> dict[str, Any]:
    """Its attributes, without the arrays whose `repr` leaves out digits."""
    return {
        name: (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value
        for name, value in node.attrs.items()
    }


def _first_to_open(node: Node, models: Iterable[bytes]) -> Any:
    errors: list[Exception] = []
    for model in models:
        try:
            return session_for(model)
        except Exception as error:
            errors.append(error.with_traceback(None))
    # An opset that it does not know says least.
    errors.sort(key=lambda error: "official support for domain" in str(error))
    return errors[0] if errors else ValueError(f"{', '.join(node.attrs)} are not supported")
