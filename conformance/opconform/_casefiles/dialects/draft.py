"""What all dialects share: from tensors in the contract's order to a validated `Case`."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from opconform._casefiles import limits
from opconform._casefiles.cells import attributes, entries, views
from opconform._casefiles.cells.entries import Alignment
from opconform._casefiles.cells.formats import Blocks
from opconform._casefiles.cells.views import Placement
from opconform._casefiles.dialects import signatures, structured
from opconform._casefiles.row import Problem, Row, shown
from opconform._data.declared_cases import must_differ
from opconform._model.call import StatedCall
from opconform._model.case import Case, Conditions, Origin, Tolerance
from opconform._model.file_source import File
from opconform._model.layouts import lay_out
from opconform._model.result import Status
from opconform._model.sources import Range, Values
from opconform._model.tensor import Source, Tensor, View
from opref import Operator, Refused
from opref.dtypes import DTYPES, Array, Shape
from opref.spec import MAX_RANK, Call, Input, Inputs, Spec

_DEFAULT_RANGE = Range()


@dataclass(slots=True)
class TensorDraft:
    """A tensor as far as the row describes it.

    Attributes:
        shape: None takes the shape of `contents`, or for an output the rule's.
        dtype: None takes the signature's.
        contents: Explicit values, as written.
        path: A file of values, which for an output are the golden ones.
        whole_storage: That file holds the storage, and not just the view.
        blocks: With these, `shape` is the logical shape.
    """

    shape: Shape | None = None
    dtype: str | None = None
    range: Range | None = None
    placement: Placement | None = None
    contents: Any = None
    path: str | None = None
    whole_storage: bool = False
    source: Source | None = None
    blocks: Blocks | None = None


def plan(
    row: Row,
    op: Operator,
    inputs: Inputs[TensorDraft | None],
    attrs: dict[str, Any],
    output_dtypes: signatures.Dtypes,
    *,
    shared_dtype: bool = False,
    omit: Collection[str] = (),
) -> Call:
    """Complete `inputs` and `attrs`, and put them to the contract."""
    places = [i for i, _ in inputs.places]
    given: list[str | None] = [None] * len(op.inputs)
    for i, draft in zip(places, inputs, strict=True):
        given[i] = given[i] or (draft.dtype if draft else None)
    selecting = signatures.selectors(op).intersection(attrs)
    chosen = tuple([(a.name, a.coerce(attrs[a.name])) for a in op.attrs if a.name in selecting])
    signature = signatures.choose(op, tuple(given), output_dtypes, shared_dtype, chosen)
    if any(output_dtypes):  # which may imply an attribute, such as the target of a cast
        defaults = {a.name: a.default for a in op.attrs if a.name in signature.attrs}
        implied = signature.attrs.items()
        attrs |= {k: v for k, v in implied if k not in attrs and v != defaults[k]}
    specs: list[Spec | None] = []
    for i, draft in zip(places, inputs, strict=True):
        if draft and draft.dtype not in (None, given[i]):
            cause = f"the tensors of {op.inputs[i].name} differ in dtype"
            raise Problem(cause, "input_dtypes")
        specs.append(_complete(row, op.inputs[i], draft, signature.inputs[i]) if draft else None)
    try:
        return op.plan(
            inputs.like(specs), attrs, signature.outputs if any(output_dtypes) else None, omit
        )
    except Refused as refused:
        raise Problem(str(refused), _blamed(op, str(refused))) from None
    except Exception as error:  # a user's operator may fail in any way
        cause = f"the shape rule of {op.name} raised {type(error).__name__}: {shown(str(error))}"
        raise Problem(cause, "input_shapes", Status.ERROR) from None


def _blamed(op: Operator, message: str) -> str:
    words = set(message.replace(",", " ").split())
    names = {attr.name for attr in op.attrs} | {part.name for part in op.inputs if part.const}
    return "input_shapes" if words.isdisjoint({"attribute", "refuses", *names}) else "attributes"


def _complete(row: Row, part: Input, draft: TensorDraft, dtype: str) -> Spec:
    shape = draft.shape
    if shape is not None and len(shape) > MAX_RANK:
        cause = f"input {part.name} has rank {len(shape)}, and contracts end at rank {MAX_RANK}"
        raise Problem(cause, "input_shapes", Status.UNSUPPORTED)
    if draft.contents is None and part.const and draft.range and draft.range.constant:
        draft.contents = draft.range.low
    if draft.path is not None and shape is not None:
        _refuse_blocked_file(draft)
        view = draft.placement.view(shape) if draft.placement and draft.whole_storage else None
        draft.source = _file(row, "manual_input_binaries", draft.path, Spec(shape, dtype), view)
    elif draft.contents is not None:
        draft.source = values = attributes.as_values(part.name, draft.contents, dtype)
        shape = values.array.shape if shape is None else shape
        if not values.fits(shape):
            cause = f"{values.array.size} values cannot fill input {part.name} of shape {shape}"
            raise Problem(cause, "attributes")
    elif shape is None or part.const:
        cause = f"the value of input {part.name} must be given, as in {{'{part.name}': ...}}"
        raise Problem(cause, "attributes")
    else:
        draft.source = _range(row, part, draft.range, dtype)
    return Spec(shape, dtype, _const(part, draft.source, shape, dtype) if part.const else None)


def _range(row: Row, part: Input, given: Range | None, dtype: str) -> Range:
    if given is None:
        own = part.domain and "input_data_ranges" not in row.cells
        return Range(*part.domain) if part.domain and own else _DEFAULT_RANGE
    if DTYPES[dtype].is_integer and not given.holds_an_integer(dtype):
        row.warn("input_data_ranges", f"no integer lies in the range of {part.name}")
    return given


def _const(part: Input, source: Source, shape: Shape, dtype: str) -> Array:
    if math.prod(max(size, 1) for size in shape) > limits.CONST_ELEMENTS:
        cause = f"input {part.name} may hold at most {limits.CONST_ELEMENTS:,} values"
        raise Problem(cause, "input_shapes")
    assert isinstance(source, Values | File)
    return source.draw(shape, dtype)


def _file(row: Row, column: str, name: str, spec: Spec, view: View | None = None) -> File:
    """The file that a cell names.

    A relative path starts at the case file, or failing that at the working directory.
    """
    try:
        beside = Path(row.file).parent / name
        path = Path(name) if not beside.exists() and Path(name).exists() else beside
        file = File(path.absolute(), view)
        file.check(spec.shape, spec.dtype)
    except (ValueError, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Problem(f"cannot use {shown(name)}: {cause}", column) from None
    return file


def finish(
    row: Row,
    op: Operator,
    call: Call,
    inputs: Sequence[TensorDraft | None],
    outputs: Sequence[TensorDraft],
    aliases: Mapping[int, int],
    attrs: Mapping[str, Any],
    tolerances: tuple[Tolerance, ...],
) -> Case:
    """Lay the tensors out. `outputs` has one draft for each of the call's."""
    _check_aliases(call, aliases)
    names = views.layouts(row, [*map(bool, inputs), *map(bool, outputs)], len(inputs))
    tensors: list[Tensor | None] = []
    for position, (draft, spec) in enumerate(zip(inputs, call.inputs, strict=True)):
        if draft is None or spec is None:
            tensors.append(None)
            continue
        fixed = not isinstance(draft.source, Range)
        written = position in aliases.values()
        layout = names[position] if spec.value is None else "dense"
        distinct = fixed or must_differ(call.inputs.parts[position])
        view = _view(draft, spec.shape, layout, position, written=written, distinct=distinct)
        source = draft.source if spec.value is None else Values(spec.value)
        tensors.append(_blocked(Tensor(spec.shape, spec.dtype, view, source, fixed), draft, attrs))
    structured.check(op, call, tensors, [x.placement if x else None for x in inputs])
    results, goldens = [], {}
    for i, (draft, spec) in enumerate(zip(outputs, call.outputs, strict=True)):
        if call.outputs.parts[i].data_dependent and draft.shape != spec.shape:
            draft.placement = None  # the rule gives only the largest shape
        else:
            _heed_rule(row, i, draft, spec.shape)
        if i in aliases and (shared := tensors[aliases[i]]):
            view = shared.view
        else:
            position = len(inputs) + i
            view = _view(draft, spec.shape, names[position], position, written=True)
        results.append(_blocked(Tensor(spec.shape, spec.dtype, view), draft, attrs))
        if draft.path is not None:
            goldens[i] = _file(row, "manual_golden_binaries", draft.path, spec)
    api, warnings = row.cells.get("api_name"), tuple(dict.fromkeys(row.warnings))
    return Case(
        row.id,
        StatedCall(op.name, call.inputs.like(tensors), call.outputs.like(results), attrs, aliases),
        Origin(row.file, row.line, api, warnings=warnings),
        Conditions(tolerances, goldens),
    )


def _blocked(tensor: Tensor, draft: TensorDraft, attrs: Mapping[str, Any]) -> Tensor:
    if (blocks := draft.blocks) is None:
        return tensor
    blocking = blocks.blocking(tensor.shape, tensor.dtype, attrs.get("groups"))
    _refuse_blocked_file(draft)
    return replace(tensor, format=blocks.format, blocking=blocking)


def _refuse_blocked_file(draft: TensorDraft) -> None:
    if draft.blocks is not None and draft.path is not None:
        cause = f"opconform reads no file in {draft.blocks.format}"
        raise Problem(cause, draft.blocks.column, Status.UNSUPPORTED)


def _view(
    draft: TensorDraft,
    shape: Shape,
    layout: str,
    position: int,
    *,
    written: bool,
    distinct: bool = False,
) -> View | None:
    if draft.placement is None:
        if layout == "dense":
            return None
        return lay_out(layout, shape, position, written=written or distinct)
    view = draft.placement.view(shape)
    if written and views.overlaps(shape, view):
        cause = f"a tensor that is written cannot have the overlapping strides {view.strides}"
        raise Problem(cause, draft.placement.strides_column)
    return view


def _heed_rule(row: Row, position: int, draft: TensorDraft, shape: Shape) -> None:
    if draft.shape is None or draft.shape == shape:
        return
    if not (() in (draft.shape, shape) and math.prod(draft.shape + shape) == 1):
        cause = f"output {position} is {shape} by the shape rule, not {draft.shape}"
        row.warn("output_shapes", cause)
    draft.placement = None  # it was written for the other shape


def _check_aliases(call: Call, aliases: Mapping[int, int]) -> None:
    column = "output_inplace_indexes"
    if len(set(aliases.values())) < len(aliases):
        raise Problem("two outputs cannot share one input's memory", column)
    for output, shared in aliases.items():
        mine, theirs = call.outputs[output], call.inputs[shared]
        if mine != theirs:
            other = f"{theirs.dtype} {theirs.shape}" if theirs else "absent"
            cause = f"an output that is {mine.dtype} {mine.shape} cannot replace an input that is"
            raise Problem(f"{cause} {other}", column)


def paths(row: Row, column: str, slots: Alignment) -> list[str | None]:
    if column in row.cells and len(row.parse(column, entries.paths)) == 1 < len(slots.counts):
        raise Problem("give a path, or None, for every tensor", column)
    return slots.spread(row, column, entries.paths, strict=True)


def tolerances(row: Row, slots: Alignment) -> tuple[Tolerance, ...]:
    if "precision_tolerances" not in row.cells and "absolute_precision" not in row.cells:
        return ()
    pairs = slots.spread(row, "precision_tolerances", entries.tolerance_pairs)
    atols = slots.spread(row, "absolute_precision", entries.tolerances)
    both = zip([pair or (None, None) for pair in pairs], atols, strict=True)
    return tuple([Tolerance(rtol, ptol, atol) for (rtol, ptol), atol in both])
