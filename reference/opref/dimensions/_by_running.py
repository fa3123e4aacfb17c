"""Finds the shapes of outputs that no pattern states, by calling the reference."""

import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opref.bounds import Estimate
from opref.dtypes import Array, Shape, round_to, widen
from opref.spec import Attrs, Input, Output, Refused, Spec


def output_shapes(
    function: Callable[..., Any],
    inputs: Sequence[tuple[Input, Any]],
    outputs: Sequence[Output],
    attrs: Attrs,
    structured: Callable[[Input, Spec], Array],
) -> list[Any]:
    """The function gets ones, but for structured inputs. If it raises, the call is refused."""

    def array(part: Input, spec: Spec) -> Array:
        if part.holds:
            return structured(part, spec)
        return widen(np.full(spec.shape, round_to(1, spec.dtype)))

    try:
        arrays = [
            [array(part, spec) for spec in slot] if part.many else slot and array(part, slot)
            for part, slot in inputs
        ]
        with np.errstate(all="ignore"):
            results = function(*arrays, **attrs)
        pairs = zip(outputs, results if len(outputs) > 1 else [results], strict=True)
        return [list(map(_shape, x)) if part.many else _shape(x) for part, x in pairs]
    except Refused:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise Refused(f"the reference fails on these shapes, with {cause}{_at(error)}") from None


def _at(error: Exception) -> str:
    """The last line that it passed through in the function's own file, if it got that far."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != __file__]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    return f", at {own[-1].filename}:{own[-1].lineno}" if own else ""


def _shape(result: Any) -> Shape | None:
    if result is None:
        return None
    return np.shape(result.value if isinstance(result, Estimate) else result)
