"""The profile's keys for devices, each with a kernel that it admits and one that it does not."""

import tomllib
from dataclasses import replace

import numpy as np
import pytest

import opref
from opconform._backends.base import Faulted, Rejected
from opconform._data.declared_cases import sample_case
from opconform._expectations.drafting.toml_text import profile_text
from opconform._expectations.file import Expectations
from opconform._expectations.shipped import shipped
from opconform._model.case import Case
from opconform._model.errors import UsageError
from opconform._model.layouts import lay_out
from opconform._model.settings import Settings
from opconform._model.sources import Values
from opref.spec import Sample
from support.harness import ROOT, opconform
from support.kernels import judge, kinds, right

CANN = "[profile]\npadding = { multiple = 32, extra = 32 }\n"


def case_of(name, *shapes, dtype="float32", **attrs):
    op = opref.get(name)
    signature = next(s for s in op.signatures if s.inputs[0] == dtype)
    case = sample_case(op, "row", Sample(shapes), signature, attrs)
    return case.with_options(diagnosed=False)


def verdict(expectations, case, body):
    admitted = expectations.admit(case)
    return judge(admitted, body) if isinstance(admitted, Case) else admitted


def storing_at(position, buffer_of=lambda call: call.outputs[0]):
    """Right, but for one byte at `position` from the end of a storage."""

    def body(call):
        right(call)
        buffer = buffer_of(call)
        buffer.raw[buffer.start + buffer.storage.nbytes + position] = 0

    return body


@pytest.mark.parametrize(
    ("profile", "elements", "allowed"),
    [
        (CANN, 7, 36),
        (CANN, 8, 32),
        ("[profile]\npadding = { multiple = 32 }", 7, 4),
        ("[profile]\npadding = { multiple = 32 }", 8, 0),
        ("[profile]\npadding = 12", 7, 12),
        ('[profile]\npadding = { extra = 12, op = "neg" }', 7, 12),
        ('[profile]\npadding = { extra = 12, op = "abs" }', 7, 0),
        ("[profile]\nreads_past_end = 12", 7, 0),
    ],
)
def test_padding_ends_at_its_last_byte(load, profile, elements, allowed):
    expectations, case = load(profile), case_of("neg", (elements,))
    if allowed:
        assert verdict(expectations, case, storing_at(allowed - 1)).status == "pass"
    assert kinds(verdict(expectations, case, storing_at(allowed))) == {"out-of-bounds"}


def test_padding_is_only_after_a_tensor(load):
    expectations, case = load(CANN), case_of("neg", (7,))
    assert kinds(verdict(expectations, case, storing_at(-29))) == {"out-of-bounds"}
    short = storing_at(0, lambda call: call.workspace(7))
    assert kinds(verdict(expectations, case, short)) == {"out-of-bounds"}


def test_what_is_read_past_the_end_must_not_reach_a_result(load):
    def leaking(call):
        right(call)
        x = call.inputs[0]
        call.outputs[0].array[-1] = x.raw[x.start + x.storage.nbytes :][:4].view(np.float32)[0]

    result = verdict(load(f"{CANN}reads_past_end = 64"), case_of("neg", (7,)), leaking)
    assert "dirty-read" in kinds(result)


READER = """
import ctypes
def neg(x, out):
    ctypes.string_at(x.ctypes.data + x.nbytes, 16)
    out[...] = -x
"""


@pytest.mark.parametrize(
    ("profile", "crashes"),
    [("reads_past_end = 16", False), ("padding = 16", False), ("reads_past_end = 8", True)],
)
def test_the_fence_moves_by_what_may_be_read(tmp_path, profile, crashes):
    (tmp_path / "k.py").write_text(READER)
    (tmp_path / "x.toml").write_text(f"format = 1\n[profile]\n{profile}")
    words = "--backend=py:k.py", "--expect=x.toml", "--jobs=1"
    run = opconform(tmp_path, "run", "--case=probe/neg/fence/float32/after-67", *words)
    assert set(run.statuses().values()) == {"crash" if crashes else "pass"}


def strided(case, side):
    tensors = getattr(case, side)
    views = tensors.like(replace(t, view=lay_out("step", t.shape)) for t in tensors)
    return case.with_call(**{side: views})


@pytest.mark.parametrize(
    ("value", "not_run"),
    [
        ("true", {"inputs", "outputs"}),
        ("false", set()),
        ('"outputs"', {"outputs"}),
        ('["abs", "neg"]', {"inputs", "outputs"}),
        ('"abs"', set()),
        ('{ op = "neg", tensors = "inputs" }', {"inputs"}),
        ('[{ op = "abs" }, { op = "neg", tensors = "y" }]', {"outputs"}),
    ],
)
def test_dense_only(load, value, not_run):
    expectations, case = load(f"[profile]\ndense_only = {value}"), case_of("neg", (4, 6))
    assert verdict(expectations, case, right).status == "pass"
    for side in ("inputs", "outputs"):
        result = verdict(expectations, strided(case, side), right)
        assert result.status == ("unsupported" if side in not_run else "pass")
        assert ("non-contiguous" in str(result.findings)) == (side in not_run)


def giving(*values):
    def body(call):
        call.outputs[0].array[...] = values

    return body


@pytest.mark.parametrize(
    ("results", "passes"),
    [
        ((65504, -65504, 0, 65504, 2), True),
        ((np.inf, -np.inf, np.nan, np.inf, 2), True),
        ((65504, 65504, 0, 65504, 2), False),
        ((65504, -65504, 1, 65504, 2), False),
        ((65504, -65504, 0, 65472, 2), False),
        ((65504, -65504, 0, 65504, 0), False),
    ],
)
def test_saturates(load, results, passes):
    case = case_of("muls", (5,), dtype="float16", value=2.0)
    x = replace(case.inputs[0], source=Values((np.inf, -np.inf, np.nan, 60000, 1)))
    case = case.with_call(inputs=case.inputs.like([x]))
    saturating = verdict(load("[profile]\nsaturates = true"), case, giving(*results))
    assert (saturating.status == "pass") == passes
    for other in ('"float32"', '{ op = "neg" }', "false"):
        strict = verdict(load(f"[profile]\nsaturates = {other}"), case, giving(*results))
        assert (strict.status == "pass") == (results[0] == np.inf)


def test_a_saturating_chip_may_read_an_infinity_as_the_largest_number(load):
    case = case_of("sqrt", (2,), dtype="float16")
    case = case.with_call(
        inputs=case.inputs.like([replace(case.inputs[0], source=Values((np.inf, 4)))])
    )
    assert judge(case, giving(np.sqrt(65504), 2)).status == "fail"
    assert (
        verdict(load("[profile]\nsaturates = true"), case, giving(np.sqrt(65504), 2)).status
        == "pass"
    )


def refusing(call):
    raise Rejected("no, thanks", 161002)


@pytest.mark.parametrize(
    ("keys", "within", "outside"),
    [
        ("rank = [0, 7]", ("neg", ()), ("neg", (3,))),
        ('shape = "broadcast"', ("add", (2, 3), (3,)), ("add", (3,), (3,))),
        ('shape = "empty"', ("neg", (0, 3)), ("neg", (3,))),
        ('op = "add"\ntensors = "x2"\nrank = 1', ("add", (2, 3), (3,)), ("add", (3,), (2, 3))),
    ],
)
def test_a_declared_refusal_is_still_tried(load, keys, within, outside):
    expectations = load(f"[[profile.refuses]]\n{keys}")
    refused = verdict(expectations, case_of(*within), refusing)
    assert (refused.status, refused.findings[0].detail) == ("unsupported", {"declared": "profile"})
    assert verdict(expectations, case_of(*outside), refusing).status == "fail"
    assert verdict(expectations, case_of(*within), right).status == "pass"
    assert (
        verdict(load(f"[[profile.lacks]]\n{keys}"), case_of(*within), right).status == "unsupported"
    )


def test_only_a_clean_refusal_in_the_declared_words_is_excused(load):
    def trapping(call):
        raise Faulted("no, thanks", 507035)

    entry = '[[profile.refuses]]\nop = "softshrink"\nnegative = "lambd"\nmessage = '
    negative, positive = (case_of("softshrink", (5,), lambd=x) for x in (-0.5, 0.5))
    expectations = load(f'{entry}"*thanks*"')
    assert verdict(expectations, negative, refusing).status == "unsupported"
    assert verdict(expectations, positive, refusing).status == "fail"
    assert verdict(expectations, negative, trapping).status == "fail"
    assert verdict(expectations, negative, giving(9)).status == "fail"
    assert verdict(load(f'{entry}"*other*"'), negative, refusing).status == "fail"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("[profile]\npadding = true", "3:1: padding must be a number of bytes, or a table"),
        ("[profile]\npadding = -1", "padding must be a whole number of bytes, at most 1024"),
        ("[profile]\npadding = { multiple = 4096 }", "multiple must be a whole number"),
        ("[profile]\npadding = { extra = 1.5 }", "extra must be a whole number"),
        ("[profile]\npadding = { multipel = 32 }", "did you mean multiple"),
        ('[profile]\nreads_past_end = { op = "neg" }', "needs multiple, extra or both"),
        ('[profile]\nreads_past_end = { extra = 8, op = "nge" }', "unknown operator 'nge'"),
        ("[profile]\ndense_only = 0", "dense_only must be true"),
        ('[profile]\ndense_only = "nge"', "unknown operator 'nge'"),
        ('[profile]\ndense_only = { tensors = "x" }', "unknown kind of tensors 'x'"),
        ('[profile]\ndense_only = { op = "neg", tensors = "z" }', "unknown kind of tensors 'z'"),
        ('[profile]\nsaturates = "int8"', "int8 has no infinity"),
        ("[profile]\nsaturates = 1", "saturates must be true, false or a list"),
        ("[[profile.refuses]]\nrank = 9", "rank must be a number from 0 to 8"),
        ('[[profile.refuses]]\nshape = "odd"', "unknown shape 'odd'"),
        ('[[profile.refuses]]\nop = "neg"\nnegative = "x"', "unknown numeric attribute 'x'"),
        ('[[profile.refuses]]\nreason = "all"', "lacks everything"),
        ('extends = "ascend-a3"', "unknown shipped profile 'ascend-a3'"),
    ],
)
def test_a_bad_value_is_explained(load, text, error):
    with pytest.raises(UsageError, match=error):
        load(text)


def test_a_file_adds_to_the_profile_that_it_extends(load):
    mine = load('extends = "ascend-910"\n[profile]\nsaturates = false\ndense_only = "neg"')
    base = Expectations(Settings(expect="ascend-910"), print).profile
    assert base.saturates
    assert (mine.profile.saturates, mine.profile.padding) == (None, base.padding)
    assert len(mine.profile.lacks) == len(base.lacks) + 1
    # A draft stands alone.
    drafted = load(profile_text(mine.header["expectations"]["profile"])).profile
    assert sorted(map(str, drafted.lacks)) == sorted(map(str, mine.profile.lacks))


def test_the_shipped_profiles_are_in_a_wheel_and_say_that_they_are_untried():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["scikit-build"]
    included = build["overrides"][0]["wheel"]["force-include"]
    for name in shipped():
        path = f"expectations/{name}.toml"
        assert included[path] == f"opconform/data/{path}"
        headline = Expectations(Settings(expect=name), print).headline()
        assert ("not run on hardware" in headline) == name.startswith("ascend")
    with pytest.raises(UsageError, match="did you mean ascend-a2"):
        Expectations(Settings(expect="ascend_a2"), print)
