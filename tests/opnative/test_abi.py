import pickle

import ml_dtypes
import numpy as np
import pytest

from opnative import LoadError, NativeError
from opnative.abi import AttrType, NativeLibrary, OpFlag, TensorSpec, allocate_workspace
from opnative.abi._marshal import pack_tensor, spec_of


@pytest.fixture(scope="module")
def library(toy_path):
    return NativeLibrary(toy_path)


def echo(library, x, **attrs):
    with pytest.raises(NativeError) as caught:
        library.plan(library.operators["echo"], [x], [None], attrs)
    return caught.value.message


def test_descriptions(library):
    scale, every = library.operators["scale"], library.operators["echo"]
    assert (scale.summary, scale.contract) == ("Multiplies by a factor.", "scale")
    assert scale.flags == OpFlag.ELEMENTWISE
    assert [(t.name, t.optional) for t in scale.inputs] == [("x", False), ("bias", True)]
    assert [a.type for a in every.attrs] == list(AttrType)
    assert [a.default for a in every.attrs] == [None, 0.5, True, "sum", "float32", (1, 2), ()]
    assert every.attrs[3].choices == ("sum", "mean")
    assert library.operators["total"].count_attr == "num_args"
    assert library.operators["accumulate"].outputs[0].updates == "total"
    assert library.runtime_info() == ""


def test_runs_on_views_and_releases(library):
    x, y = np.arange(10.0), np.zeros(10)
    live = library.dll.toy_live()
    with library.plan(library.operators["scale"], [x[8::-2], None], [y[1::2]], {}) as plan:
        plan.run(None)
        assert library.dll.toy_live() == live + 1
    assert library.dll.toy_live() == live
    assert y.tolist() == [0, 16, 0, 12, 0, 8, 0, 4, 0, 0]
    with pytest.raises(ValueError, match="closed"):
        plan.run(None)


def test_workspace_is_passed_as_given(library):
    x, y = np.ones(2), np.zeros(2)
    with library.plan(library.operators["total"], [x, x, x], [y], {"num_args": 3}) as plan:
        with pytest.raises(NativeError, match="bad workspace"):
            plan.run(None)
        plan.run(allocate_workspace(plan.workspace_size))
    assert y.tolist() == [3, 3]


def test_infers_without_data(library):
    spec = TensorSpec((5,), np.dtype("f8"))
    assert library.infer(library.operators["spread"], [spec], 2, {}) == [spec, spec]


def test_tensors_arrive_faithfully(library):
    assert "ndim=9 type=4/16 " in echo(library, np.zeros((1,) * 9, ml_dtypes.bfloat16), i=0)
    assert "type=0/32 offset=12 " in echo(library, np.zeros(9, "i4")[1:][2:], i=0)
    with pytest.raises(NativeError, match="x is NULL") as caught:
        library.plan(library.operators["flip"], [None], [np.zeros(1)], {})
    assert pickle.loads(pickle.dumps(caught.value)).status == 161001


def test_attributes_arrive(library):
    x = np.zeros(1)
    assert echo(library, x, i=7).endswith("i=7 f=0.5 b=1 s=sum dtype=2/32 ints=2:2 floats=0:0")
    given = {"f": 3, "b": False, "s": "é", "dtype": "bfloat16", "ints": 4, "floats": [1, 2.5]}
    message = echo(library, x, i=-(2**63), **given)
    assert message.endswith(f"i={-(2**63)} f=3 b=0 s=é dtype=4/16 ints=1:4 floats=2:2.5")


@pytest.mark.parametrize(
    ("attrs", "error", "words"),
    [
        ({}, TypeError, "needs a value for i"),
        ({"i": 1, "j": 1}, TypeError, "no parameter 'j'"),
        ({"i": 1.5}, TypeError, "i must be an integer"),
        ({"i": 2**63}, ValueError, "64 bits"),
        ({"i": 1, "f": "1"}, TypeError, "f must be a real number"),
        ({"i": 1, "b": "False"}, TypeError, "True or False"),
        ({"i": 1, "s": "a\0b"}, ValueError, "NUL"),
        ({"i": 1, "dtype": None}, TypeError, "must be a dtype"),
        ({"i": 1, "ints": [1.5]}, TypeError, "sequence of integers"),
    ],
)
def test_bad_attributes(library, attrs, error, words):
    with pytest.raises(error, match=words):
        library.plan(library.operators["echo"], [np.zeros(1)], [None], attrs)


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("-DVERSION=2", "has ABI version 2; 1 is needed"),
        ("-DNO_LAST_ERROR", "does not export opc_last_error"),
        ('-DEXTRA="flip"', "lists 'flip' twice"),
        ("-DEXTRA=NULL", "malformed: a name is missing"),
    ],
)
def test_unusable_libraries(build_toy, flag, words):
    with pytest.raises(LoadError, match=words):
        NativeLibrary(build_toy(flag))


def test_files_that_are_not_libraries(tmp_path):
    with pytest.raises(LoadError, match="no such file"):
        NativeLibrary(tmp_path / "absent.so")
    (tmp_path / "text.so").write_text("hello")
    with pytest.raises(LoadError, match="cannot be loaded"):
        NativeLibrary(tmp_path / "text.so")


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_dtypes_that_no_contract_takes_still_pass(dtype):
    spec = TensorSpec((2,), np.dtype(dtype))
    assert spec_of(pack_tensor(spec)) == spec
