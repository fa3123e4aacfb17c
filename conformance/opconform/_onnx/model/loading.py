"""Loads a model without its weights' files, and gives its inputs their sizes."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, inliner

from opconform._onnx.dtypes import held_dtype
from opconform._onnx.model.contents import ModelContents
from opref.dtypes import DTYPES, Shape

# A batch is 1, and any other dimension takes a size that 2-d models can halve five times.
_BATCH, _OTHER = 1, 32


class NoModel(Exception):
    """The file is damaged, or is something else."""


def load(path: Path, sizes: Mapping[str, int], contents: ModelContents) -> ModelProto:
    """With its own functions written out, and with what shape inference finds."""
    try:
        model = onnx.load_model(path, "protobuf", load_external_data=False)
    except OSError as error:
        raise NoModel(f"cannot read the file: {error.strerror}") from None
    except Exception:  # protobuf's errors differ between its builds
        with path.open("rb") as file:
            pointer = file.read(30).startswith(b"version https://git-lfs")
        cause = "it is a pointer of Git LFS" if pointer else "it is damaged, or another format"
        raise NoModel(f"it is no ONNX model: {cause}") from None
    if not (model.graph.node and model.opset_import):
        raise NoModel("it is no ONNX model, or is cut short: it has no nodes or no opset")
    if model.functions:
        try:
            model = inliner.inline_local_functions(model)
        except Exception as error:
            contents.notes.append(f"its functions cannot be written out: {error!s:.200}")
    _fix_sizes(model, sizes, contents)
    with contextlib.suppress(Exception):  # each node is tried again by itself
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    return model


def _fix_sizes(model: ModelProto, sizes: Mapping[str, int], contents: ModelContents) -> None:
    """A dimension without a name goes by its input and its axis, as in `images.0`."""
    chosen: dict[str, int] = {}
    for info in fed_inputs(model):
        for axis, dim in enumerate(info.type.tensor_type.shape.dim):
            if not dim.HasField("dim_value") or dim.dim_value < 0:
                name = str(dim.dim_param or f"{info.name}.{axis}")
                usual = _BATCH if axis == 0 or "batch" in name.lower() else _OTHER
                dim.dim_value = chosen.setdefault(name, sizes.get(name, usual))
    contents.dimensions = list(chosen)
    if assumed := " ".join(f"--dim {name}={n}" for name, n in chosen.items() if name not in sizes):
        contents.notes.append(f"it leaves sizes open, so it is read with {assumed}")
    for info in (*model.graph.value_info, *model.graph.output):
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_param in chosen:
                dim.dim_value = chosen[dim.dim_param]


def fed_inputs(model: ModelProto) -> list[onnx.ValueInfoProto]:
    """Those that have no default."""
    defaults = {tensor.name for tensor in model.graph.initializer}
    return [info for info in model.graph.input if info.name not in defaults]


def shapes_of_a_run(model: ModelProto, folder: Path) -> dict[str, tuple[Shape, int]]:
    """The shape and the dtype's number of every tensor of the main graph."""
    from opconform._onnx.runtime import session_for

    exposed = ModelProto()
    exposed.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output if name]
    del exposed.graph.output[:], exposed.graph.value_info[:]
    exposed.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    session = session_for(exposed.SerializeToString(), str(folder))
    bound, rng, fed = session.io_binding(), np.random.default_rng(0), []
    for info in fed_inputs(model):
        code = info.type.tensor_type.elem_type
        record, shape = (
            DTYPES[held_dtype(code)],
            [d.dim_value for d in info.type.tensor_type.shape.dim],
        )
        # 1 is a valid index, length and mask nearly everywhere.
        values = np.ones(shape) if record.is_integer else rng.random(shape)
        fed.append(np.array(values, record.numpy))
        bound.bind_input(info.name, "cpu", 0, code, shape, fed[-1].ctypes.data)
    for name in names:
        bound.bind_output(name)
    session.run_with_iobinding(bound)
    found = zip(names, bound.get_outputs(), strict=True)
    return {name: (tuple(y.shape()), y.element_type()) for name, y in found if y.is_tensor()}
