import pickle
from math import inf, nan

import numpy as np
import pytest

from opconform._model.file_source import File
from opconform._model.sources import Range, Values
from opconform._model.tensor import View
from opref.dtypes import DTYPES, widen


def draw(source, dtype, size=4000, seed=0):
    values = source.draw((size,), dtype, np.random.default_rng(seed))
    assert (values.shape, values.dtype) == ((size,), DTYPES[dtype].numpy)
    return widen(values)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (2,), (3, 11)])
def test_every_dtype_and_shape_depends_on_the_generator_alone(dtype, shape):
    source = pickle.loads(pickle.dumps(Range(-inf, inf, (nan, -0.0, 1e300))))
    first, second = (source.draw(shape, dtype, np.random.default_rng(1)) for _ in range(2))
    assert (first.shape, first.dtype, first.tobytes()) == (
        shape,
        DTYPES[dtype].numpy,
        second.tobytes(),
    )


@pytest.mark.parametrize(
    ("source", "dtype", "values"),
    [
        (Range(), "uint8", {0, 1, 2}),
        (Range(), "int32", {-2, -1, 0, 1, 2}),
        (Range(-900, 7.5), "int8", set(range(-128, 8))),
        (Range(0.5, 2.5, (9.9, 999, nan, -inf)), "int8", {1, 2, 9, 127}),
        (Range(2**60 + 1, 2**60 + 2), "int64", {2**60 + 1, 2**60 + 2}),
        (Range(2**64 - 2, inf), "uint64", {2**64 - 2, 2**64 - 1}),
        (Range(8, 3), "int16", {3}),
        (Range(-7.9, -7.9), "int16", {-7}),
        (Range(-5, -5), "uint8", {0}),
        (Range(nan, nan), "int8", {0}),
        (Range(nan, 1), "int8", {0, 1}),
        (Range(inf, inf), "float16", {inf}),
        (Range(7, 7, (1,)), "float32", {1, 7}),
        (Range(-6, 6), "bool", {False, True}),
        (Range(3, 8), "bool", {True}),
        (Range(0, 0), "bool", {False}),
    ],
)
def test_which_values_occur(source, dtype, values):
    assert set(draw(source, dtype).tolist()) == values


def test_bounds_and_extras_are_planted_in_up_to_a_quarter():
    x = draw(Range(-3, 3, (nan, -0.0, 0, 3, 50)), "float32", 2400)
    zeros = np.signbit(x[x == 0])
    counts = [
        np.isnan(x).sum(),
        zeros.sum(),
        (~zeros).sum(),
        *((x == v).sum() for v in (-3, 3, 50)),
    ]
    assert counts == [2400 // (4 * 6)] * 6
    assert (draw(Range(0, 1, (5,)), "float64", 100_000) == 5).sum() == 2048


def test_a_tiny_tensor_gets_samples_or_planted_values():
    seen = {float(draw(Range(0, 1, (5,)), "float32", 1, seed)[0]) for seed in range(40)}
    assert seen > {0, 1, 5}


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
def test_floats_are_uniform_between_reversed_bounds_too(dtype):
    x = draw(Range(8, 3), dtype, 100_000)
    assert (x.min(), x.max()) == (3, 8)
    assert np.abs(np.quantile(x, [0.25, 0.5, 0.75]) - [4.25, 5.5, 6.75]).max() < 0.08


def test_float_bounds_are_not_clamped():
    assert np.isinf(draw(Range(0, 9e6), "float16")).mean() > 0.8


@pytest.mark.parametrize(
    ("dtype", "small", "large"), [("float16", 1e-3, 5e3), ("float32", 1e-35, 5e37)]
)
def test_the_whole_range_spreads_over_magnitudes(dtype, small, large):
    x = draw(Range(-inf, inf), dtype)
    sizes = np.abs(x[np.isfinite(x)])
    assert {inf, -inf} <= set(x.tolist())
    assert sizes.min() < small < large < sizes.max() <= 2 * large
    assert 0.3 < (sizes < 1).mean() < 0.7


def test_the_whole_range_of_float64_is_uniform():
    x = draw(Range(-inf, inf), "float64")
    assert np.abs(x).min() > 1e300
    assert np.isfinite(x).mean() == 0.75


def test_values_are_reshaped_or_broadcast():
    assert Values([1, 2, 3, 4]).draw((2, 2), "int8").tolist() == [[1, 2], [3, 4]]
    assert Values([1, 2]).draw((2, 2), "float32").tolist() == [[1, 2], [1, 2]]
    assert not Values([1, 2]).fits((2, 3))
    assert (
        pickle.loads(pickle.dumps(Values([nan, -0.0]))) == Values([nan, -0.0]) != Values([nan, 0])
    )


def test_files(tmp_path):
    data = np.arange(6).astype(DTYPES["bfloat16"].numpy)
    data.tofile(tmp_path / "x.bin")
    np.save(tmp_path / "x.npy", data)
    for name in ("x.bin", "x.npy"):
        assert File(tmp_path / name).draw((2, 3), "bfloat16").tolist() == [[0, 1, 2], [3, 4, 5]]
    whole = File(tmp_path / "x.bin", View((1, 3), 1, 6))
    assert whole.draw((2, 2), "bfloat16").tolist() == [[1, 4], [2, 5]]


def test_bad_files(tmp_path):
    np.save(tmp_path / "pickled.npy", np.array([{}], object))
    (tmp_path / "short.bin").write_bytes(bytes(8))
    (tmp_path / "empty.npy").touch()
    for name, cause in {
        "pickled.npy": "not a .npy file of numbers",
        "empty.npy": "not a .npy file of numbers",
        "short.bin": "holds 2 elements, but the tensor needs 1",
        "missing.bin": "no such file",
        "x.txt": "must end in",
    }.items():
        with pytest.raises(ValueError, match=cause):
            File(tmp_path / name).check((1,), "float32")
