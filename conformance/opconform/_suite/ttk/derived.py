"""Derives an error bound for a TTK golden by running it as a plain reference."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opconform._model.excerpts import excerpt
from opconform._model.tensor import Tensor
from opconform._model.user_code import UserCodeError
from opconform._suite.ttk.row import GoldenRow
from opref.bounds import Estimate
from opref.dtypes import Array, dtype_name, is_float

MEMBER = "derive_bounds"
_PRECISIONS = ("compute", "accumulate", "products")
_ADVICE = f"Write it in numpy, or set {MEMBER} = False on the golden to judge it by TTK's rule"


def declared_precisions(row: GoldenRow, stated: Any, *, usual: bool) -> Mapping[str, Any] | None:
    """What a plug-in's `derive_bounds` asks for. None if no bound is to be derived."""
    stated = usual if stated is None else stated
    if stated is False:
        return None
    if stated is not True and not (isinstance(stated, dict) and stated.keys() <= {*_PRECISIONS}):
        raise UserCodeError(
            f"{row.path}: {MEMBER} of {row.name} must be True, False or a dict with keys among "
            f"{', '.join(_PRECISIONS)}, not {stated!r:.60}"
        )
    if row.dialect != "kernel":
        raise refusal(row, f"an {row.dialect} golden takes PyTorch's tensors")
    return {} if stated is True else stated


def refusal(row: GoldenRow, cause: str, line: str = "") -> UserCodeError:
    return UserCodeError(f"{row.path}{line}: no bound can be derived for {row.name}: {cause}")


def estimates(
    row: GoldenRow,
    golden: Callable[[list[Any]], Sequence[Any]],
    inputs: Sequence[Array | None],
    dtypes: Sequence[str | None],
    outputs: Mapping[int, Tensor],
    precisions: Mapping[str, Any],
) -> dict[int, Estimate]:
    """Of the `outputs`, by position. `golden` takes the flat inputs, and gives the flat results.

    It has run on ordinary arrays already, so whatever it raises now is due to the tracing.
    """
    from opref import derived  # slow to import, and most goldens do without

    def results(*arrays: Any) -> list[Any]:
        try:
            returned = golden(list(arrays))
        except UserCodeError as error:
            raise _untraceable(row, error.__context__ or error) from None
        except derived.Untraceable as error:
            raise _untraceable(row, error) from None
        for position in outputs:
            if _is_plain_float(returned[position]):
                cause = f"its result {position} is not computed from its inputs in numpy"
                raise refusal(row, f"{cause}. {_ADVICE}")
        return [np.reshape(returned[i], tensor.shape) for i, tensor in outputs.items()]

    wanted = [tensor.dtype for tensor in outputs.values()]
    try:
        found = derived.estimates(results, inputs, wanted, dtypes=dtypes, **precisions)
    except ValueError as error:
        raise refusal(row, excerpt(error)) from None
    return dict(zip(outputs, found, strict=True))


def _is_plain_float(result: Any) -> bool:
    """Such a result would pass for an exact constant, though it has lost its bound on the way."""
    if hasattr(result, "detach"):
        return True
    is_plain = isinstance(result, np.ndarray | np.generic)
    return is_plain and result.size > 0 and is_float(dtype_name(result.dtype))


def _untraceable(row: GoldenRow, error: BaseException) -> UserCodeError:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename) == row.path.resolve()]
    cause = f"{excerpt(error)}. {_ADVICE}"
    if not own:
        return refusal(row, cause)
    last = own[-1]
    return refusal(row, f"in {last.name}, `{last.line}`: {cause}", f":{last.lineno}")
