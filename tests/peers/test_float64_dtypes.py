"""A contract takes float64 wherever PyTorch's operator does, with PyTorch's output dtypes."""

import json

import numpy as np
import pytest

import opref
from opconform._backends.base import Unsupported
from opconform._data import draw
from opconform._probes.builder import ProbeBuilder
from opref._families.float64 import WITHOUT_FLOAT64
from opref.dtypes import REALS, is_complex, is_float, widen
from released.pin import RELEASES

pytestmark = pytest.mark.peers
torch = pytest.importorskip("torch")
from opconform._backends.torch import TABLE, prepare  # noqa: E402
from peers.composed import COMPOSED  # noqa: E402

FIRST_RELEASE = json.loads((RELEASES[0] / "written/surface.json").read_text())


def pytorch_results(op, draft):
    """For the call with float64 data; None if PyTorch does not take that."""
    call, inputs = draw(draft.case, op, seed=0)
    floats = [x.position for x in draft.operands if x.part and is_float(x.tensor.dtype)]
    data = floats or [x.position for x in draft.data]
    inputs = [widen(x) if x is not None and x.dtype.name == "uint1" else x for x in inputs]
    tensors = [
        None if x is None else torch.from_numpy(np.array(x, np.float64 if i in data else None))
        for i, x in enumerate(inputs)
    ]
    outputs = [
        torch.empty(x.shape, dtype=getattr(torch, "float64" if is_float(x.dtype) else x.dtype))
        for x in call.outputs
    ]
    try:
        if op.name in COMPOSED:
            return COMPOSED[op.name](*call.inputs.like(tensors).nested, **call.attrs)
        return prepare(op, tensors, outputs, call.attrs)()
    except (Unsupported, RuntimeError):
        return None


def dtypes_in(results):
    if isinstance(results, tuple | list):
        return [dtype for each in results for dtype in dtypes_in(each)]
    return [str(results.dtype).removeprefix("torch.")]


@pytest.mark.parametrize("name", sorted(opref.operators().keys() & {*TABLE, *COMPOSED}))
@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
def test_a_contract_takes_float64_where_pytorch_does(name):
    op = opref.get(name)
    builder = ProbeBuilder(op)
    if not op.inputs:
        pytest.skip("it takes no tensor")
    if is_complex(builder.main.inputs[0]):
        pytest.skip("it is for complex numbers")
    if op.quantises or op.name in ("ada_cast", "matmul_integer", "dequantize_packed"):
        pytest.skip("it makes or reads codes, which no library does in float64")
    if name == "add_rms_norm_cast":
        pytest.skip("it is for widening 16 bits to float32")
    # arg_max_v2 and its kin choose their output by an attribute.
    alike = [s for s in op.signatures if s.inputs == builder.main.inputs]
    found = (pytorch_results(op, d) for s in alike for d in builder.calls(s, builder.shape))
    results = next((each for each in found if each is not None), None)
    # A window has only its length as an input.
    makes_floats = name.endswith("_window")
    doubles = [s for s in op.signatures if "float64" in (s.outputs if makes_floats else s.inputs)]
    if results is None and f"opref.{name}" not in FIRST_RELEASE:
        pytest.skip("PyTorch runs no float64 call of it")
    assert bool(doubles) == (results is not None and name not in WITHOUT_FLOAT64)
    if optional := [s for s in doubles if s.optional and set(s.outputs) <= set(REALS)]:
        dtypes = tuple(dtypes_in(results))
        if any(part.many for part in op.outputs):
            assert set(dtypes) in [set(signature.outputs) for signature in optional]
        else:
            assert dtypes in {signature.outputs for signature in optional}


def test_hardtanh_grad_is_the_only_exception():
    assert list(WITHOUT_FLOAT64) == ["hardtanh_grad"]
