"""`py:` kernels with lists and state, written the ways in which people write them."""

import pytest

from support.harness import opconform

KERNELS = """
import numpy as np
import opref

def adamw_update(weight, grad, mean, var, rescale_grad, **attrs):
    out, new_mean, var[...] = opref.adamw_update(weight, grad, mean, var, rescale_grad, **attrs)
    if weight.size != 5:
        mean[...] = new_mean
    return out

def multi_adamw_update(weights, grads, means, variances, rescale_grad, **attrs):
    results = opref.multi_adamw_update(weights, grads, means, variances, rescale_grad, **attrs)
    if weights[0].size == 5:
        return results
    for state, new in zip(means + variances, [*results[1], *results[2]]):
        state[...] = new
    return results[0]

def mp_adamw_update(weight, grad, mean, var, weight32, rescale_grad, out, **attrs):
    out[...] = weight

def neg(x):
    raise SystemExit(3)

def sign(x):
    error = ValueError("expected float32")
    error.status = 161002
    raise error

def add_n(x):
    return opref.add_n(x)

def concat_d(*x, concat_dim):
    return np.concatenate(x, concat_dim)
"""
ROWS = """testcase_name;op_name;input_shapes;input_dtypes;attributes
state;adamw_update;(4,);float32;{'lr':0.1,'eta':1}
stale;adamw_update;(5,);float32;{'lr':0.1,'eta':1}
three;multi_adamw_update;(((4,),(4,),(4,)),);float32;{'lrs':[1]*3,'wds':[0]*3,'etas':[1]*3}
whole;multi_adamw_update;(((5,),(4,),(4,)),);float32;{'lrs':[1]*3,'wds':[0]*3,'etas':[1]*3}
tuple;mp_adamw_update;(4,);float16;{'lr':0.1,'eta':1}
exits;neg;(4,);float32;
lacks;sign;(4,);float16;
counted;add_n;(((4,),(4,)),);float32;{'N':2}
spread;concat_d;(((4,),(4,)),);float32;{'concat_dim':0}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("habits")
    (folder / "kernels.py").write_text(KERNELS)
    (folder / "rows.csv").write_text(ROWS)
    return opconform(folder, "run", "rows.csv", "--backend", "py:kernels.py", "--jobs", 1)


def test_state_may_be_updated_in_place_or_returned(run):
    assert [run.statuses()[name] for name in ("state", "three", "whole")] == ["pass"] * 3


def test_state_that_is_neither_fails(run):
    assert run.statuses()["stale"] == "fail"
    assert "new_mean" in run.results["stale"]["findings"][0]["message"]


def test_the_length_of_a_list_needs_no_parameter(run):
    assert run.statuses()["counted"] == "pass"


def test_exiting_is_the_kernels_fault(run):
    assert run.statuses()["exits"] == "fail"


@pytest.mark.parametrize(
    ("name", "advice"),
    [("tuple", "out is the tuple of"), ("spread", "as one argument"), ("lacks", "answer 561003")],
)
def test_a_mistaken_convention_is_named(run, name, advice):
    assert run.statuses()[name] == "fail"
    assert advice in run.results[name]["findings"][0]["message"]
