"""What an entry makes of a result, and when it is stale."""

from pathlib import Path

import pytest

from opconform._model.finding import Finding
from opconform._model.profile.patterns import PatternFinder, Patterns
from opconform._model.result import Result, Status
from opconform._suite.selection import Selection

ENTRY = '[[known]]\nop = "relu"\nreason = "why"\n'
HEADER = "testcase_name,op_name,input_shapes,input_dtypes\n"


def result(status, *kinds, cause=None, ulp=None, excess=1.0, name="a/b", op="relu"):
    findings = [Finding(kind, f"{kind} at x=nan", {"excess": excess}) for kind in kinds]
    findings += [Finding("cause", "", {"class": cause})] * bool(cause)
    return Result(name, op, Status(status), findings=tuple(findings), dtype="float16", max_ulp=ulp)


@pytest.mark.parametrize(
    ("keys", "given", "status"),
    [
        ('cases = "a/*"', result("fail", "value"), "xfail"),
        ('cases = "a/*"', result("pass"), "xpass"),
        ('cases = "a/*"', result("pass", op="add"), "pass"),
        ('cases = "a/*"', result("fail", "value", name="b/a/b"), "fail"),
        ('cases = "a/*"\nexcept = "*/b"', result("pass"), "pass"),
        ('cases = "a/*"\nexcept = "*/b"', result("fail", "value"), "fail"),
        ('cases = "a/*"', result("crash", "crash"), "crash"),
        ('cases = "a/*"', result("error", "harness"), "error"),
        ('cases = "a/*"', result("invalid", "invalid"), "invalid"),
        ('cases = "a/*"', result("unsupported", "unsupported"), "unsupported"),
        ('dtype = "fp16"', result("fail", "value"), "xfail"),
        ('dtype = "float32"', result("fail", "value"), "fail"),
        ('status = "crash"', result("crash", "crash"), "xfail"),
        ('status = "crash"', result("timeout", "timeout"), "timeout"),
        ('status = "crash"', result("fail", "value"), "fail"),
        ('kind = "value"', result("fail", "value", "warning", "variant"), "xfail"),
        ('kind = "value"', result("fail", "value", "out-of-bounds"), "fail"),
        (f'kind = "value"\n{ENTRY}kind = "bias"', result("fail", "value", "bias"), "xfail"),
        ('cause = "nan-lost"', result("fail", "value", cause="nan-lost"), "xfail"),
        ('cause = "nan-lost"', result("fail", "value", cause="neg-zero"), "fail"),
        ('cause = "nan-lost"', result("fail", "value"), "fail"),
        ('message = "*x=nan"', result("fail", "value", "variant"), "xfail"),
        ('message = "*x=inf"', result("fail", "value"), "fail"),
        ('message = "value*"', result("fail", "value", "bias"), "fail"),
        ('kind = "value"\nmessage = "*x=nan"\nsometimes = true', result("pass"), "pass"),
        ("max_ulp = 9", result("fail", "value", ulp=9), "xfail"),
        ("max_ulp = 9", result("fail", "value", ulp=10), "fail"),
        ("max_ulp = 9", result("fail", "value", ulp=0, excess=1e300), "fail"),
        ('kind = "value"\nmax_ulp = 9\nsometimes = true', result("pass"), "pass"),
        ('kind = "value"\ncases = "a/b"\nsometimes = true', result("fail", "value"), "xfail"),
        ('kind = "value"\ncases = "a/b"\nsometimes = true', result("fail", "bias"), "fail"),
    ],
)
def test_verdict(load, keys, given, status):
    assert load(ENTRY + keys).judge(given).status == status


def test_a_verdict_cites_its_entry(load):
    declared = load(ENTRY + 'kind = "bias"')
    said = [
        declared.judge(given).findings[-1].message
        for given in (result("pass"), result("fail", "bias"), result("fail", "value"))
    ]
    assert said == [
        "x.toml:2 expects a failure, but it passes: why",
        "x.toml:2 expects it: why",
        "x.toml:2 expects only bias",
    ]


def stale(expectations, **selection):
    items = expectations.items(Selection(**selection), lambda _: None)
    return [item.findings[0].message for item in items if item.id.startswith("known:")]


@pytest.fixture
def rows(tmp_path):
    for name in ("one", "two", "far/three"):
        path = tmp_path / f"{name}.csv"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'{HEADER}{path.stem},relu,"(4,)",float32\n')
    return {"paths": [Path("one.csv")]}


def test_an_entry_or_pattern_that_matches_nothing_is_stale(load, rows):
    assert "the entry matches no case of relu" in stale(load(ENTRY + 'dtype = "uint16"'), **rows)[0]
    declared = load(ENTRY + 'cases = ["one", "gone*"]')
    assert "the pattern 'gone*' matches no case of relu" in stale(declared, **rows)[0]
    assert stale(declared, **rows, ids=["one"]) == []
    assert stale(declared, ops=["add"], probes="only") == []


def test_cases_that_the_run_leaves_out_still_count(load, rows):
    keys = 'cases = ["two", "probe/relu/huge-offset/*"]'
    assert stale(load(ENTRY + keys), **rows) == []
    assert stale(load(ENTRY + 'cases = "three"'), **rows)
    assert stale(load(f'suite = "far"\n{ENTRY}cases = "three"'), **rows) == []


def test_only_a_star_is_special():
    assert "m[a=1]?" in Patterns(["m[a=*]?"])
    assert "ma?" not in Patterns(["m[a]*"])
    assert "a*" in Patterns([r"a\*"])
    assert "ab" not in Patterns([r"a\*"])


def test_drafted_patterns_are_few_and_exact():
    ids = [
        f"probe/f/{g}/{t}/{n}" for g in "abc" for t in ("f16", "f32") for n in ("x-1", "x-2", "y")
    ]
    ids += ["odd*", "odd*2", "probe/f/a/f16/deep/y"]
    describer = PatternFinder(ids)
    assert describer.describe([i for i in ids if "f32" in i]) == ["probe/f/*/f32/*"]
    for step in range(1, 8):
        for wanted in (ids[::step], ids[step:], [i for i in ids[:-1] if i.endswith("y")]):
            patterns = Patterns(describer.describe(wanted))
            assert [i for i in ids if i in patterns] == wanted
