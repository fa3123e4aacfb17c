import ctypes
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opnative
from opnative import NativeError
from opnative._call.caller import MAX_LAYOUTS


class Producer:
    """Shows nothing of an array but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_results(toy):
    x = np.arange(3.0)
    assert toy.nd.scale(x[::-1], x, 10).tolist() == [20, 11, 2]
    assert [y.tolist() for y in toy.nd.spread(x)] == [[-1, 0, 1], [1, 2, 3]]
    assert toy.nd.total(x, x, x).tolist() == [0, 3, 6]
    assert toy.nd.scale(x[:0]).shape == (0,)


def test_out_is_returned(toy):
    x, out = np.arange(3.0), [np.zeros(3), np.zeros(6)[::2]]
    assert toy.nd.spread(x, out=out) is out
    assert out[1].tolist() == [1, 2, 3]
    assert toy.nd.total(x, x, out=out[1]).tolist() == [0, 2, 4]


def test_dlpack_producers_are_not_copied(toy):
    x, y = np.arange(4.0), np.zeros(2)
    out = Producer(y)
    assert toy.nd.scale(Producer(x[::2]), out=out) is out
    assert y.tolist() == [0, 4]


def test_an_updated_input_is_returned_when_there_is_nothing_else(toy):
    total = np.ones(2)
    assert toy.nd.accumulate(np.full(2, 2.0), total) is total
    assert total.tolist() == [3, 3]
    other = toy.nd.accumulate(total, total, out=np.zeros(2))
    assert (other.tolist(), total.tolist()) == ([6, 6], [3, 3])


views = st.builds(lambda start, step: (start, step), st.integers(6, 9), st.sampled_from([1, -1, 2]))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(views, views, st.sampled_from(["flip", "scale"]))
def test_out_may_overlap_an_input_in_any_way(toy, source, target, name):
    memory = np.arange(20.0)
    x, out = (memory[start::step][:4] for start, step in (source, target))
    expected = x[::-1].copy() if name == "flip" else x * 2
    assert getattr(toy.nd, name)(x, out=out).tolist() == expected.tolist()


def test_a_state_may_overlap_another_input(toy):
    memory = np.ones(5)
    toy.nd.accumulate(memory[:4], memory[1:])
    assert memory.tolist() == [1, 2, 2, 2, 2]


def test_misaligned_and_byte_swapped_arrays(toy):
    odd = np.zeros(17, "u1")[1:].view("f8")
    swapped = np.array([1.0, 2.0], np.dtype("f8").newbyteorder())
    assert toy.nd.scale(swapped).tolist() == [2, 4]
    assert toy.nd.scale(swapped, out=odd).tolist() == [2, 4]
    assert toy.nd.accumulate(odd, swapped) is swapped
    assert swapped.tolist() == [3, 6]


def test_arrays_that_cannot_be_written(toy):
    x, frozen = np.ones(2), np.zeros(2)
    toy.nd.scale(x, out=frozen)
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="out is written to, but is read-only"):
        toy.nd.scale(x, out=frozen)
    with pytest.raises(ValueError, match="overlaps itself"):
        toy.nd.scale(x, out=np.lib.stride_tricks.as_strided(np.zeros(1), (2,), (0,)))
    with pytest.raises(ValueError, match="two arrays that it writes to overlap"):
        toy.nd.spread(np.ones(2), out=[x, x])
    with pytest.raises(TypeError, match="total is updated in place"):
        toy.nd.accumulate(x, np.float64(1))
    with pytest.raises(ValueError, match="out needs 2 arrays, not 1"):
        toy.nd.spread(x, out=x)


def test_errors_carry_status_and_message(toy):
    for x, status, message in [
        (np.ones(1, "f4"), 161002, "x must be a float64 vector"),
        (None, 161001, "x is NULL"),
        (np.array([666.0]), 561000, "unlucky number"),
    ]:
        with pytest.raises(NativeError) as caught:
            toy.nd.flip(x)
        assert (caught.value.status, caught.value.message) == (status, message)
    with pytest.raises(TypeError, match="no parameter 'facter'; it takes factor"):
        toy.nd.scale(np.ones(1), facter=1)
    with pytest.raises(TypeError, match="input arg0 must be a numpy array"):
        toy.nd.total([np.ones(1)])


@pytest.mark.parametrize(("dtype", "seen"), [("f2", "2/16"), (float, "2/64"), (None, "2/32")])
def test_dtype_parameters(toy, dtype, seen):
    with pytest.raises(NativeError, match=f"dtype={seen}"):
        toy.nd.echo(np.ones(1), 0, dtype=dtype)


def test_a_plan_is_never_reused_for_another_call(toy):
    x = np.ones(3)
    for zero in (0.0, -0.0, np.float32(0), np.float32(-0.0), 0):
        assert np.signbit(toy.nd.scale(x, factor=zero)[0]) == np.signbit(zero)
    factor, count = np.array(2.0), np.array(1)
    for value in (2, 3):
        factor[()] = count[()] = value
        assert toy.nd.scale(x, factor=factor)[0] == value
        assert len(toy.nd.head(x, count)) == len(toy.nd.head(x, [value])) == value
    toy.nd.total(x, num_args=1)
    with pytest.raises(TypeError, match="must be an integer"):
        toy.nd.total(x, num_args=1.0)


def test_plans_are_reused_bounded_and_hold_no_arrays(build_toy):
    path = build_toy()
    library, counters = opnative.load(path), ctypes.CDLL(path)
    x = np.ones(3)
    library.nd.scale(x)
    plans, alive = counters.toy_plans(), weakref.ref(x)
    assert library.nd.scale(np.arange(5.0)[2:].copy()).tolist() == [4, 6, 8]
    assert counters.toy_plans() == plans
    del x
    assert alive() is None
    for factor in range(3 * MAX_LAYOUTS):
        library.nd.scale(np.ones(1), factor=factor)
    gc.collect()
    assert 0 < counters.toy_live() <= MAX_LAYOUTS


def test_threads_do_not_share_a_call(toy):
    def work(value):
        x = np.full(2000, value + 0.5)
        return all((toy.nd.total(x, x) == 2 * x).all() for _ in range(200))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))


def test_a_plan_with_out_is_not_taken_for_one_with_an_input_more(toy):
    x, out = np.ones(3), np.empty(3)
    toy.nd.total(x, x, out=out)
    assert toy.nd.total(x, x, x).tolist() == [3, 3, 3]
