"""What `[[profile.lacks]]` takes away, and that it takes no more."""

from dataclasses import replace

import pytest

import opref
from opconform._backends.base import Backend, Rejected, Unsupported
from opconform._data.declared_cases import sample_case
from opconform._judge.verdict import judge_case
from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.layouts import lay_out
from opconform._model.settings import Settings
from opconform._model.tensor import Tensor, View
from opconform._probes import probes
from opref.spec import Sample
from support.harness import ROOT, opconform
from support.kernels import stated

LACKS = "[[profile.lacks]]\n"
SHAPE = (4, 6)


def case_of(name, *dtypes, shapes=None, **attrs):
    op = opref.get(name)
    signature = next(s for s in op.signatures if s.inputs[: len(dtypes)] == dtypes)
    sample = Sample(shapes) if shapes else next(iter(op.arrange(SHAPE)))
    return sample_case(op, "row", sample, signature, attrs)


def lacked(expectations, case):
    result = expectations.admit(case)
    if isinstance(result, Case):
        return False
    assert (result.status, result.findings[0].detail) == ("unsupported", {"declared": "profile"})
    return True


VIEWS = {
    **{name: lay_out(name, SHAPE) for name in ("transposed", "step", "offset", "broadcast")},
    "reversed": lay_out("reversed", SHAPE),
    "pitched": View((9, 1), 0, 36),
    "aligned": View((6, 1), 16, 40),
    "spelt out": View((6, 1), 0, 24),
}


@pytest.mark.parametrize(
    ("layout", "views"),
    [
        ("non-contiguous", {"transposed", "step", "broadcast", "reversed", "pitched"}),
        ("transposed", {"transposed"}),
        ("step", {"step", "pitched"}),
        ("negative-stride", {"reversed"}),
        ("reversed", {"reversed"}),
        ("broadcast", {"broadcast"}),
        ("offset", {"offset", "aligned", "reversed"}),
        ("misaligned", {"offset", "reversed"}),
        ("in-place", set()),
    ],
)
def test_a_layout_is_judged_from_the_views(load, layout, views):
    declared, case = load(f'{LACKS}layout = "{layout}"'), case_of("relu", "float32")
    assert {
        n for n, v in VIEWS.items() if lacked(declared, case.changed({0: {"view": v}}))
    } == views


def test_in_place_spares_the_states_that_the_contract_updates(load):
    declared = load(f'{LACKS}layout = "in-place"')
    assert lacked(declared, case_of("relu").with_call(aliases={0: 0}))
    assert case_of("adamw_update").aliases
    assert not lacked(declared, case_of("adamw_update"))


def mixed(first, second):
    tensors = [Tensor(SHAPE, dtype) for dtype in (first, second, first)]
    return Case("row", stated("add", tensors[:2], tensors[2:]))


STEPPED = {"view": VIEWS["step"]}


@pytest.mark.parametrize(
    ("keys", "gone", "kept"),
    [
        ('op = "relu"', case_of("relu"), case_of("neg")),
        ('op = "relu"\ndtype = "fp16"', case_of("relu", "float16"), case_of("relu", "float32")),
        ('mix = ["fp16", "fp32"]', mixed("float32", "float16"), mixed("float16", "float16")),
        (
            'mix = [["int8", "int32"], ["fp16", "fp32"]]',
            mixed("float16", "float32"),
            mixed("int8", "float32"),
        ),
        ("mix = true", mixed("int8", "float32"), case_of("reduce_sum", "float32")),
        ('dtype = "bool"\ntensors = "inputs"', case_of("logical_not"), case_of("less", "float32")),
        (
            'layout = "step"\ntensors = "outputs"',
            case_of("relu").changed({1: STEPPED}),
            case_of("relu").changed({0: STEPPED}),
        ),
        ('argument = "base"', case_of("exp", base=2), case_of("exp", base=-1)),
        (
            'argument = "bias"',
            case_of("mat_mul_v3", shapes=((2, 3), (3, 4), (4,), None)),
            case_of("mat_mul_v3", shapes=((2, 3), (3, 4), None, None)),
        ),
        ('cases = "r*"', case_of("relu"), replace(case_of("relu"), id="other")),
    ],
)
def test_an_entry_takes_away_just_what_it_says(load, keys, gone, kept):
    declared = load(LACKS + keys)
    assert (lacked(declared, gone), lacked(declared, kept)) == (True, False)
    assert declared.profile.declares_operator(gone.op) == (keys == 'op = "relu"')
    assert not declared.profile.declares_operator("abs")


class Raises(Backend):
    def __init__(self, error):
        self.error = error

    def run(self, call):
        raise self.error


def test_a_declined_call_is_declared_only_in_the_words_of_the_entry(load):
    declared = load(f'profile.refuses_empty = true\n{LACKS}op = "relu"\nmessage = "too *"')

    def detail(case, error):
        result = judge_case(declared.admit(case), opref.get(case.op), Raises(error), Settings())
        assert result.status == "unsupported"
        return result.findings[0].detail

    assert detail(case_of("relu"), Unsupported("too hard")) == {"declared": "profile"}
    assert detail(case_of("relu"), Unsupported("no")) == {}
    assert detail(case_of("neg"), Unsupported("too hard")) == {}
    empty = next(iter(probes(opref.get("neg"), ["empty"])))
    assert detail(empty, Rejected("no")) == detail(empty, Unsupported("no"))
    assert detail(empty, Rejected("no")) == {"declared": "profile"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('reason = "all"', "2:1: this entry lacks everything"),
        ('soc = "Ascend*"', "2:1: this entry lacks everything"),
        (f"op = {list(opref.operators())}", "2:1: this entry lacks everything"),
        ('cases = "*"', "3:1: this pattern matches every case"),
        ('layout = "in_place"', "3:11: unknown layout 'in_place'; did you mean in-place?"),
        ('mix = "float16"', "3:1: mix must be true, or two or more dtypes"),
        ('mix = ["fp16", "float16"]', "3:1: mix must be true, or two or more dtypes"),
        ("mix = false", "3:1: mix must be true, or two or more dtypes"),
        (
            'op = "exp"\nargument = "bse"',
            "4:13: unknown optional argument 'bse'; did you mean base?",
        ),
        ('op = "exp"\ntensors = "inputs"', "4:1: tensors says where"),
    ],
    ids=range(10),
)
def test_a_bad_entry_is_refused(load, keys, message):
    with pytest.raises(UsageError) as error:
        load(LACKS + keys)
    assert str(error.value).startswith(f"x.toml:{message}")


def test_the_profile_of_the_stand_in_declares_what_it_declines_and_no_more(tmp_path):
    ops = ("adds", "hard_sigmoid", "is_nan", "softmax_v2")
    words = ["run", "--backend=aclnn-cpu", "--jobs=1", "--max-elements=1400"]
    words += [f"--op={op}" for op in ops]
    plain = opconform(tmp_path, *words)
    run = opconform(tmp_path, *words, "--expect", ROOT / "expectations/aclnn-cpu.toml")
    passed = [{name for name, x in r.statuses().items() if x == "pass"} for r in (plain, run)]
    assert passed[0] == passed[1] != set()
    declined = [r for r in run.results.values() if r["status"] == "unsupported"]
    assert {r["findings"][0]["detail"]["declared"] for r in declined} == {"profile", "abilities"}
