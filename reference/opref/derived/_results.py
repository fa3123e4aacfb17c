"""Names a plain reference's results, and gives them their dtypes."""

import numpy as np

from opref._propagation.running import TracedRun, place_of
from opref.derived._sketch import USUAL, Sketch
from opref.dtypes import Array, is_float
from opref.spec import Output, Signature


def outputs_of(sketch: Sketch, run: TracedRun) -> tuple[Output, ...]:
    place, count = place_of(None, sketch.formula.function), len(run.results)
    if not count:
        raise ValueError(f"{place}{sketch.name} returns nothing, and writes to no input")
    if sketch.output_dtypes is not None and len(sketch.output_dtypes) != count:
        stated = f"outputs= has {len(sketch.output_dtypes)} entries"
        raise ValueError(f"{place}{sketch.name} returns {count} results, but {stated}")
    is_taken = any(part.name.rstrip("0123456789") == "y" for part in sketch.inputs)
    stem = "result" if is_taken else "y"
    names = sketch.output_names or [f"{stem}{i}" if count > 1 else stem for i in range(count)]
    updated = [None if i is None else sketch.inputs[i].name for i in _updated(run)]
    return tuple(Output(name, updates=each) for name, each in zip(names, updated, strict=True))


def check_fixed_shapes(sketch: Sketch, data: list[Array], run: TracedRun) -> None:
    """Raises if a result's shape follows from the values, as that of ``x[x > 0]`` does."""
    other = sketch.tried([np.abs(x) if x.dtype.kind == "f" else x for x in data])
    if other and [x.shape for x in other.results] != [x.shape for x in run.results]:
        raise ValueError(
            f"{place_of(None, sketch.formula.function)}the shape of a result of {sketch.name} "
            "depends on the values: pad it, or declare an Output that is data_dependent by hand"
        )


def signatures_of(sketch: Sketch, run: TracedRun) -> tuple[Signature, ...]:
    each = dict.fromkeys(sketch.dtypes_with(usual) for usual in sketch.dtypes)
    pairs = zip(each, sketch.dtypes, strict=False)
    return tuple(Signature(inputs, _dtypes(sketch, run, usual)) for inputs, usual in pairs)


def _dtypes(sketch: Sketch, run: TracedRun, usual: str) -> tuple[str, ...]:
    inputs, found = sketch.dtypes_with(usual), []
    first = next(filter(is_float, inputs), "float32")
    stated = sketch.output_dtypes or [None] * len(run.results)
    for dtype, result, updated in zip(stated, run.results, _updated(run), strict=True):
        if updated is not None:
            found.append(inputs[updated])
        elif dtype:
            found.append(usual if dtype == USUAL else dtype)
        else:
            found.append(first if is_float(result.name) else result.name)
    return tuple(found)


def _updated(run: TracedRun) -> list[int | None]:
    """For each result, the position of the input that it is, if the function wrote to that."""
    written = {id(x): i for i, x in enumerate(run.inputs) if x is not None and x.storage.version}
    return [written.pop(id(x), None) for x in run.results]
