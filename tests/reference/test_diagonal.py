import itertools

import numpy as np
import pytest

import opref
from opnative import nd


@pytest.mark.parametrize("diagonal", [opref.diagonal, nd.numpy.diagonal], ids=["opref", "native"])
def test_against_the_definition(diagonal):
    data = np.arange(24).reshape(2, 3, 4)
    for rows, columns, other in itertools.permutations(range(3)):
        for offset in (*range(-4, 5), -(2**63), 2**63 - 1):
            expected = [[] for _ in range(data.shape[other])]
            for index in np.ndindex(data.shape):
                if index[columns] - index[rows] == offset:
                    expected[index[other]].append(data[index])
            assert diagonal(data, offset, rows, columns - 3).tolist() == expected
    for refused in ({"data": data, "axis2": -3}, {"data": data[0, 0]}, {"data": data, "axis1": 3}):
        with pytest.raises((opref.Refused, RuntimeError)):
            diagonal(**refused)
