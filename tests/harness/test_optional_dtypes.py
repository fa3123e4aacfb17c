"""A backend may lack an optional dtype altogether, but one that takes it is held to it."""

import numpy as np
import pytest

import opref
from opconform._backends import load_backend
from opconform._backends.base import Backend, Faulted, ManyKernels, Rejected, Unsupported
from opconform._judge.verdict import judge_case
from opconform._model.result import Status
from opconform._model.settings import Settings
from opconform._probes import probes
from opconform._suite.support import requiring_support
from support import float64_kernels
from support.harness import opconform

OLD_KERNELS = """
import numpy as np

def neg(x):
    assert x.dtype != np.float64
    return -x

def abs(x):
    return np.abs(x).astype(np.float32 if x.dtype == np.float64 else x.dtype)
"""


class Negating(Backend):
    """Calls `in_float64` before it negates a float64 tensor."""

    def __init__(self, in_float64):
        self.in_float64 = in_float64

    def run(self, call):
        x, y = call.inputs[0].array, call.outputs[0].array
        if x.dtype == np.float64:
            self.in_float64(x)
        y[...] = -x


def raising(error, when=lambda x: True):
    def in_float64(x):
        if when(x):
            raise error

    return Negating(in_float64)


def float64_results(backend, op=opref.neg, groups=("dtype", "size", "empty")):
    cases = [case for case in probes(op, groups) if case.tensors[0].dtype == "float64"]
    assert cases
    results = (requiring_support(judge_case(case, op, backend, Settings())) for case in cases)
    return {result.id.split("/", 2)[2]: result for result in results}


@pytest.mark.parametrize(
    "error",
    [Rejected("bad dtype", 161002), Rejected("no", 7), Unsupported("no"), KeyError("float64")],
    ids=repr,
)
def test_any_way_of_refusing_the_dtype_is_no_failure(error):
    for result in float64_results(raising(error)).values():
        assert (result.status, result.red) == (Status.UNSUPPORTED, False)
        assert result.findings[0].message.startswith("float64 is optional for neg")


def test_the_refusal_may_come_from_admit():
    backend = Negating(lambda x: None)
    backend.admit = lambda case: {"float32": 0}[case.tensors[0].dtype]
    assert not any(result.red for result in float64_results(backend).values())


@pytest.mark.parametrize("error", [Rejected("too long", 161002), Unsupported("too long")], ids=repr)
def test_refusing_only_some_calls_is_red(error):
    results = float64_results(raising(error, lambda x: x.size > 4096))
    assert results["size/float64/4097"].red
    assert results["size/float64/255"].status is Status.PASS


def test_a_plain_call_that_is_refused_for_its_shape_hides_nothing():
    results = float64_results(raising(Rejected("vectors only"), lambda x: x.ndim != 1))
    assert results["size/float64/255"].status is Status.PASS
    assert results["dtype/float64/ordinary"].status is Status.FAIL


def test_a_trap_is_no_refusal():
    results = float64_results(raising(Faulted("the device trapped")))
    assert {result.status for result in results.values()} == {Status.FAIL}


def test_a_refusal_that_damages_an_input_fails():
    def in_float64(x):
        x[...] = 7
        raise Rejected("bad dtype")

    assert float64_results(Negating(in_float64))["dtype/float64/ordinary"].status is Status.FAIL


def test_a_required_dtype_cannot_be_refused_so():
    results = float64_results(raising(Rejected("bad dtype")), opref.isinf, ["dtype"])
    assert {result.status for result in results.values()} == {Status.FAIL}


def test_each_kernel_of_an_operator_is_asked_for_itself():
    class Two(Negating, ManyKernels):
        def each_kernel(self, op):
            self.in_float64 = raising(Rejected("bad dtype")).in_float64
            yield "old"
            self.in_float64 = lambda x: x.fill(7)
            yield "new"

    result = float64_results(Two(None))["dtype/float64/ordinary"]
    assert result.status is Status.FAIL
    assert any("this is new" in finding.message for finding in result.findings)


@pytest.mark.parametrize("name", sorted(opref.operators().keys() & vars(float64_kernels).keys()))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_textbook_kernels_pass(name):
    backend = load_backend(f"py:{float64_kernels.__file__}")
    results = float64_results(backend, opref.get(name), ("value", "boundary", "slice"))
    statuses = {result.status for result in results.values()}
    assert Status.PASS in statuses
    assert statuses <= {Status.PASS, Status.UNSUPPORTED, Status.SKIPPED}


def test_old_kernels_stay_green_until_a_row_asks_for_float64(tmp_path):
    (tmp_path / "old.py").write_text(OLD_KERNELS)
    options = ("--backend=py:old.py", "--require-supported", "--jobs=1")
    chosen = ("--op=neg", "--op=abs", "--case=probe/*/dtype/float*/ordinary")
    run = opconform(tmp_path, "run", *chosen, *options)
    assert run.code == 0, run.out + run.err
    found = {(result["dtype"], result["status"]) for result in run.results.values()}
    assert found == {("float16", "pass"), ("float32", "pass"), ("float64", "unsupported")}

    rows = 'testcase_name,op_name,input_shapes,input_dtypes\nwide,neg,"((4,),)","(\'float64\',)"\n'
    (tmp_path / "rows.csv").write_text(rows)
    run = opconform(tmp_path, "run", "rows.csv", *options)
    assert (run.code, run.statuses()) == (1, {"wide": "unsupported"})


@pytest.mark.parametrize(
    ("name", "function"),
    [("neg", np.negative), ("abs", np.abs), ("sub", np.subtract), ("equal", np.equal)],
)
@pytest.mark.parametrize(("factor", "status"), [(1, Status.UNSUPPORTED), (0, Status.FAIL)])
def test_dropping_the_imaginary_parts_is_a_refusal_but_zeros_are_not(
    name, function, factor, status
):
    class OnRealParts(Backend):
        def run(self, call):
            call.outputs[0].array[...] = factor * function(*(x.array.real for x in call.inputs))

    op = opref.get(name)
    cases = [case for case in probes(op, ["dtype"]) if case.tensors[0].dtype == "complex64"]
    assert status in {judge_case(case, op, OnRealParts(), Settings()).status for case in cases}
