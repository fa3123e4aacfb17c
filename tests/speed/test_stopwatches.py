"""What is timed: which cases, which part of a call, and how many bytes."""

import time

import pytest

import opref
from opconform._backends import load_backend
from opconform._backends.python import PythonBackend
from opconform._judge.machine_load import settle
from opconform._judge.timed_call import RoundTimer, bytes_of
from opconform._model.tensor import View
from opconform._probes import probes
from opconform._runner.timed_cases import TimedCases
from opnative.abi import NativeLibrary
from support.timing import assert_repeats_one_call, in_place_case


@pytest.mark.parametrize("name", ["neg", "apply_adam_w"])
@pytest.mark.parametrize("backend", ["cpu", "aclnn-cpu"])
def test_every_call_starts_from_the_same_state(backend, name):
    loaded = load_backend(backend)
    assert_repeats_one_call(loaded, name)
    loaded.close()


@pytest.fixture
def taking(monkeypatch):
    """Wraps a function so that it takes so many seconds, on a clock that nothing else moves."""
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def wrapped(seconds, function):
        def slow(*values, **keywords):
            now[0] += seconds
            return function(*values, **keywords)

        return slow

    return wrapped


def one_round(backend):
    case = in_place_case("neg").with_options(timed_with=0)
    timer = RoundTimer(backend, seed=0)
    return timer.time(case, opref.get("neg"), lambda loop, call: loop(call, lambda: None))


def test_planning_is_not_timed(taking, monkeypatch):
    backend = load_backend("cpu")
    monkeypatch.setattr(NativeLibrary, "plan", taking(100, NativeLibrary.plan))
    dll = backend._library.dll
    monkeypatch.setattr(dll, "opc_run2", taking(2, dll.opc_run2))
    assert set(one_round(backend).round.calls) == {2}


def test_binding_arguments_and_storing_results_is_not_timed(taking, monkeypatch):
    from opconform._backends import python

    for name in ("arguments", "store"):
        monkeypatch.setattr(python, name, taking(100, getattr(python, name)))
    kernel = taking(2, lambda x: -x)
    assert set(one_round(PythonBackend.of({"neg": lambda x: kernel(x)})).round.calls) == {2}


@pytest.mark.parametrize("reading", [None, -1, float("nan"), "1"])
def test_a_stopwatch_that_gives_no_time_is_not_believed(reading, monkeypatch):
    monkeypatch.setattr("opconform._backends.python.seconds_of", lambda _: reading)
    result = one_round(PythonBackend.of({"neg": abs}))
    assert result.findings[0].message == f"the backend's stopwatch gives {reading!r}"


@pytest.mark.parametrize(("spinning", "pauses"), [(0, 1), (3, 4), (999, 50)])
def test_a_worker_waits_a_while_for_its_threads_to_rest(spinning, pauses, monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "process_time", lambda: sum(slept[:spinning]))
    settle()
    assert len(slept) == pauses


def test_bytes_count_each_element_once():
    case = in_place_case("neg").with_call(aliases={})
    dense = case.changed({0: {"shape": (6, 10)}, 1: {"shape": (6, 10)}})
    assert bytes_of(dense) == 480
    assert bytes_of(dense.changed({0: {"view": View((0, 1), 3, 13)}})) == 280
    assert bytes_of(dense.changed({0: {"view": View((40, 2), 0, 240)}})) == 480


def test_of_the_probes_only_the_largest_plain_ones_are_timed_unless_named():
    cases = {case.id: case for case in probes(opref.get("neg"))}
    usual, named = TimedCases(named=False), TimedCases(named=True)
    for case in cases.values():
        usual.consider(case)
        named.consider(case)
    dtypes = [cases[name].tensors[0].dtype for name in usual.ids]
    assert sorted(dtypes) == sorted(
        {signature.inputs[0] for signature in opref.get("neg").signatures}
    )
    assert max(cases[name].tensors[0].size for name in usual.ids) > 10_000
    groups = {name.split("/")[2] for name in named.ids}
    assert "layout" in groups
    assert groups.isdisjoint({"invalid", "empty"})
