"""No region of memory shares its poison with another, and every answer has its memory checked."""

import itertools

import numpy as np
import pytest

import opref
from opconform._backends import float_modes
from opconform._backends.base import Rejected, Unsupported
from opconform._data.declared_cases import sample_case
from opconform._memory.poison import NAN, POISONS, poison_element
from opconform._model.layouts import lay_out
from opconform._model.sources import Range
from opconform._probes import probes
from opref.dtypes import DTYPES, REALS, is_complex, is_float, widen
from support.kernels import beyond, judge, kinds, probe, right


def dense(name, dtype, shape=(7,), **attrs):
    op = opref.get(name)
    signature = next(s for s in op.signatures if s.inputs[0] == dtype)
    return sample_case(op, "case", next(iter(op.arrange(shape))), signature, attrs)


def stepped(case):
    return case.changed({0: {"view": lay_out("step", case.inputs[0].shape)}})


@pytest.mark.parametrize("dtype", [name for name in DTYPES if not is_complex(name)])
def test_regions_differ_from_each_other_and_poisons_do_too(dtype):
    marks = [tuple(poison_element(p, dtype, region) for p in POISONS) for region in range(600)]
    assert len(set(marks)) == len(marks)
    assert all(len(set(mark)) == len(POISONS) for mark in marks)
    if DTYPES[dtype].bits == 4:  # each half of a byte tells the poisons apart
        assert all(len({m >> shift & 15 for m in mark}) == 3 for mark in marks for shift in (0, 4))
    elif is_float(dtype):
        values = widen(
            np.array(marks, f"u{DTYPES[dtype].numpy.itemsize}").view(DTYPES[dtype].numpy)
        )
        nan, high, low = values.T
        assert POISONS[0] == NAN
        assert np.isnan(nan).all()
        assert ((high >= 1) & (high < np.inf)).all()
        assert ((low > -np.inf) & (low <= (-1 if DTYPES[dtype].has_negatives else 2.0**-90))).all()


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *itertools.product(["relu", "abs"], ["float32", "float16", "bfloat16", "int8", "int32"]),
        ("hardtanh", "float32"),
        ("sign", "float16"),
        ("logical_not", "bool"),
    ],
)
def test_rounding_the_length_up_to_a_vector_shows(name, dtype, in_place):
    def padded(call):
        beyond(call.outputs[0], 8)[:] = call.op(beyond(call.inputs[0], 8).copy())

    case = dense(name, dtype).with_call(aliases={0: 0} if in_place else {})
    assert judge(case, right).status == "pass"
    assert kinds(judge(case, padded)) == {"out-of-bounds"}


@pytest.mark.parametrize("dtype", REALS)
def test_a_plain_copy_of_one_guard_onto_another_shows(dtype):
    def padded(call):
        beyond(call.outputs[0], 8)[:] = beyond(call.inputs[0], 8)

    result = judge(dense("transpose", dtype), padded)
    assert kinds(result) == {"out-of-bounds"}
    assert result.findings[0].message == f"wrote {DTYPES[dtype].numpy.itemsize} bytes past output y"


def test_a_gap_copied_onto_a_gap_shows():
    def whole_storage(call):
        call.outputs[0].storage[:] = np.maximum(call.inputs[0].storage, 0)

    case = stepped(dense("relu", "float32")).changed({1: {"view": lay_out("step", (7,))}})
    assert kinds(judge(case, whole_storage)) == {"out-of-view"}


def test_a_stepped_input_read_as_dense_is_a_dirty_read():
    def as_dense(call):
        call.outputs[0].array[:] = np.maximum(beyond(call.inputs[0], 7), 0)

    found = kinds(judge(stepped(dense("relu", "float32")), as_dense))
    assert "dirty-read" in found
    assert "unwritten" not in found


@pytest.mark.parametrize(
    ("name", "dtype", "fold"),
    [
        ("reduce_max", "float32", np.fmax.reduce),
        ("reduce_min", "float32", np.fmin.reduce),
        ("reduce_min", "int32", np.min),
        ("reduce_min", "uint8", np.min),
        ("reduce_all", "bool", np.all),
        ("reduce_any", "bool", np.any),
    ],
)
def test_a_fold_that_reads_one_element_too_many_shows(name, dtype, fold):
    def overreads(call):
        call.outputs[0].array[...] = fold(beyond(call.inputs[0], 8))

    level = 0 if name == "reduce_any" else 1
    case = dense(name, dtype).changed({0: {"source": Range(level, level)}})
    assert "dirty-read" in kinds(judge(case, overreads))


def test_each_stray_write_is_reported_whichever_poison_shows_it():
    def two_faults(call):
        right(call)
        call.outputs[0].raw[0] = 0
        beyond(call.outputs[0], 8)[7:] = np.abs(beyond(call.outputs[0], 8)[7:]) * -1

    result = judge(dense("neg", "float32"), two_faults)
    assert sum(finding.kind == "out-of-bounds" for finding in result.findings) == 2


def clobbers_an_input(call):
    next(filter(None, call.inputs)).array[...] = 0


def clobbers_a_guard(call):
    call.outputs[0].raw[:8] = 0xFF


def overruns_the_workspace(call):
    call.workspace(8).raw[-1] = 0


SPOILS = [
    (clobbers_an_input, "input-modified"),
    (clobbers_a_guard, "out-of-bounds"),
    (overruns_the_workspace, "out-of-bounds"),
]


def refusing(answer, spoil=None):
    def body(call):
        if spoil:
            spoil(call)
        raise answer

    return body


@pytest.mark.parametrize("name", ["add", "apply_gradient_descent"])
@pytest.mark.parametrize(("spoil", "kind"), SPOILS)
def test_an_invalid_call_must_be_refused_with_memory_intact(name, spoil, kind):
    cases = [c for c in probes(opref.get(name), ["invalid"]) if c.conditions.refusal[0] == 161002]
    assert cases
    for case in cases:
        assert judge(case, refusing(Rejected("no", 161002))).status == "pass"
        assert kinds(judge(case, refusing(Rejected("no", 161002), spoil))) == {kind}


@pytest.mark.parametrize(("spoil", "kind"), SPOILS)
def test_so_must_a_call_that_is_declined_or_rejected(spoil, kind):
    case = dense("neg", "float32")
    assert judge(case, refusing(Unsupported("no"))).status == "unsupported"
    declined = judge(case, refusing(Unsupported("no"), spoil))
    assert (declined.status, kinds(declined)) == ("fail", {kind})
    assert kinds(judge(case, refusing(Rejected("no"), spoil))) == {kind, "rejected"}


def test_declining_a_later_run_does_not_erase_a_wrong_answer():
    calls = itertools.count()

    def gives_up(call):
        if next(calls):
            raise Unsupported("tired")
        call.outputs[0].array[...] = 5

    result = judge(dense("neg", "float32"), gives_up)
    assert (result.status, kinds(result)) == ("fail", {"nondeterministic"})


def test_an_input_remembered_by_its_address_shows():
    packed = {}

    def caches(call):
        x = call.inputs[0].array
        call.outputs[0].array[...] = -packed.setdefault(x.ctypes.data, (x, x.copy()))[1]

    assert judge(probe("probe/neg/dtype/float32/ordinary"), caches).status == "pass"
    result = judge(probe("probe/neg/cache/float32/then-other-values"), caches)
    assert kinds(result) == {"value"}
    assert [f.detail["class"] for f in result.findings if f.kind == "cause"] == ["stale-cache"]


@pytest.mark.parametrize("size", [-1, 2**33, 2**64 - 1])
def test_a_garbage_workspace_size_is_the_kernels_fault(size):
    result = judge(dense("neg", "float32"), lambda call: call.workspace(size))
    assert (result.status, kinds(result)) == ("fail", {"rejected"})


@pytest.mark.parametrize("layout", ["broadcast", "reversed"])
def test_a_view_taken_for_dense_stays_within_its_guard(layout):
    def as_dense(call):
        x, out = call.inputs[0], call.outputs[0].array
        out[...] = -beyond(x, x.offset + out.size)[x.offset :].reshape(out.shape)

    case = dense("neg", "float32", (70, 90)).changed({0: {"view": lay_out(layout, (70, 90))}})
    assert kinds(judge(case, as_dense)) == {"dirty-read", "value"}


def test_the_rounding_mode_is_checked_beside_another_fault():
    def resets_it_and_errs(call):
        assert not call.changed_attrs()
        float_modes.restore()
        call.outputs[0].array[...] = 5

    case = probe("probe/hard_sigmoid/fp-env/float32/kept")
    assert kinds(judge(case, resets_it_and_errs)) == {"value", "fp-env"}
