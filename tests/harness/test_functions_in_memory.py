"""The `py:` backend, made from functions in memory."""

import functools

import numpy as np
import pytest

import opref
from opconform._backends.base import Invocation, Rejected, Unsupported
from opconform._backends.python import PythonBackend
from opconform._memory.buffers import Buffer
from opconform._model.tensor import Tensor

NEG = opref.operators()["neg"]


def negate(functions):
    x, y = (Buffer(Tensor((3,), "float32"), name) for name in "xy")
    x.array[...] = [1, 2, 3]
    PythonBackend.of(functions).run(Invocation(NEG, [x], [y], {}, None))
    return y.array.tolist()


def failing(x, reason):
    raise ValueError(reason)


@pytest.mark.parametrize("function", [lambda x: -x, lambda x, out: np.negative(x, out=out)])
def test_a_function_is_called_as_one_in_a_file_is(function):
    assert negate({"neg": function}) == [-1, -2, -3]


def test_a_missing_function_is_unsupported():
    assert PythonBackend.of({"abs": abs}).lacks(NEG) == "there is no function neg"
    with pytest.raises(Unsupported, match="no function neg"):
        negate({})


def test_what_cannot_be_called_is_refused_at_once():
    with pytest.raises(TypeError, match="the kernel for neg is a str"):
        PythonBackend.of({"neg": "neg"})


@pytest.mark.parametrize(
    "function", [lambda x: failing(x, "no"), functools.partial(failing, reason="no")]
)
def test_an_error_names_the_last_line_of_the_kernels_file(function):
    with pytest.raises(Rejected) as raised:
        negate({"neg": function})
    assert str(raised.value) == f"{__file__}:{failing.__code__.co_firstlineno + 1}: ValueError: no"


def test_an_error_names_a_notebooks_cell():
    cell = {}
    exec(compile("import numpy\nneg = lambda x: numpy.stack([x, 1])", "<cell 3>", "exec"), cell)
    with pytest.raises(Rejected, match=r"^<cell 3>:2: ValueError"):
        negate({"neg": cell["neg"]})
