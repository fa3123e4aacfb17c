import contextlib
from math import inf, nan

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opconform._casefiles import limits
from opconform._casefiles.cells import entries
from opconform._casefiles.cells.grammar import alternatives, evaluate
from opconform._casefiles.row import Problem
from opconform._model.sources import Range


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2**20", 1 << 20),
        ("(3,)*4", (3, 3, 3, 3)),
        ("[[6, 7], [7]]", ((6, 7), (7,))),
        ("('int8')", "int8"),
        ("4,5", (4, 5)),
        ("(())", ()),
        ("3e-06", 3e-6),
        ("float('-inf'), int(2.5), list((1,))", (-inf, 2, (1,))),
        ("{'a': -0, 'nan-0 inf': 1 - 0}", {"a": -0.0, "nan-0 inf": 1}),
        ("9007199254740993", 2**53 + 1),
        ("{\u2018a\u2019\uff1a\uff081\uff0c\u22122\uff09}", {"a": (1, -2)}),
        ('{"flag": true}', {"flag": True}),
    ],
)
def test_values(text, value):
    assert repr(evaluate(text, signed_zero=True)) == repr(value)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')", "(1).real", "(1,2)[0]", "(*(1,),)", "1 if 1 else 2", "[x for x in ()]",
        "lambda: 1", "int('7', base=8)", "{**{}}", "f'{1}'", "b'a'", "1j", "(-1)**0.5", "...",
        "'%9999999999d' % 1", "diagonal", "((6,7),(,))", "1/0", "{(1,): 1} + 1", "a\0b",
    ],
)  # fmt: skip
def test_anything_else_is_refused(text):
    with pytest.raises(Problem):
        evaluate(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9**9**9", "1024 bits"),
        ("1<<10**12", "1024 bits"),
        ("2**1000*2**1000", "1024 bits"),
        ("9" * 5000, "1024 bits"),
        ("int('9'*400)", "1024 bits"),
        ("9.0**9**9", "too large"),
        ("(1,)*10**12", "100,000 items"),
        ("10**12*'a'", "100,000 items"),
        ("(((1,)*999,)*999,)*999", "100,000 items"),
        ("(" * 17 + "1" + ",)" * 17, "16 deep"),
        ("(" * 40_000 + ")" * 40_000, "16 deep"),
        ("-" * 90_000 + "1", "16 deep"),
        ("1" + "+1" * 40_000, "16 deep"),
        ("1," * limits.CELL_CHARS, "100,000 characters"),
    ],
    ids=lambda text: text[:24],
)
def test_limits(text, cause):
    with pytest.raises(Problem, match=cause):
        evaluate(text)


def test_values_at_the_limits_are_read():
    assert evaluate("2**1023") == 2**1023
    assert len(evaluate("(1,)*100000")) == limits.ITEMS
    assert evaluate("(" * 16 + "1" + ",)" * 16)


def test_a_bar_in_quotes_or_brackets_does_not_separate():
    assert alternatives("""{'a':'|'} | (1|2) |'x|\\'|'|"|" """) == [
        "{'a':'|'}", "(1|2)", "'x|\\'|'", '"|"',
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("text", "slots"),
    [
        ("((6,7))", ((6, 7),)),
        ("((19),)", ((19,),)),
        ("((3),(4))", ((3, 4),)),
        ("((),(0,9))", ((), (0, 9))),
        ("((6,),None)", ((6,), None)),
        ("(None,None)", (None, None)),
        ("(((6,7),(9,)),(2,))", ([(6, 7), (9,)], (2,))),
        ("()", ()),
    ],
)
def test_shapes(text, slots):
    assert entries.shapes(text) == slots


@pytest.mark.parametrize(
    ("text", "ranges"),
    [
        ("-6,6,-3,3", [Range(-6, 6, (-3, 3))]),
        ("((3,8),(),None)", [Range(3, 8), Range(), None]),
        ("((-9,None),(7,))", [Range(-9, 2), Range(7, 7)]),
        ("(None,None)", [Range(-2, 2)]),
        ("(-0,8,nan)", [Range(-0.0, 8, (nan,))]),
        ("(False,True)", [Range(0, 1)]),
    ],
)
def test_ranges(text, ranges):
    assert list(entries.ranges(text)) == ranges


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.lists(st.integers(0, 2**62), max_size=3).map(tuple), min_size=1, max_size=3))
def test_plain_shapes_read_as_written(shapes):
    text = repr(tuple(shapes))
    assert entries.shapes(text) == entries.shapes(text.replace(" ", "")) == tuple(shapes)


TOKENS = [
    *"()[]{},:-+*/%|'\"\\ .\n0179e", "**", "<<", "None", "nan", "inf", "float(", "tuple(", "str(",
    "int(", "(1,)", "(2,3)", "'a'", "{'a':", "10**9", "fp16", "True", "1e999", "\uff08", "if",
]  # fmt: skip
PARSERS = [
    entries.shapes, entries.strides, entries.integers, entries.words, entries.paths, entries.ranges,
    entries.tolerance_pairs, entries.tolerances, entries.attributes, entries.indexes_or_names,
]  # fmt: skip
ATOMS = st.sampled_from(["0", "-0", "3", "2.5", "nan", "-inf", "None", "'a'", "()", "{}", "10**9"])
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                "({},{})",
                "[{},]",
                "{}*{}",
                "{}**{}",
                "{}+{}",
                "{}<<{}",
                "{{{}:{}}}",
                "-{}",
                "int({})",
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join) | EXPRESSIONS)
def test_any_cell_is_read_or_refused(text):
    assert "".join("|".join(alternatives(text)).split()) == "".join(text.split())
    for parser in PARSERS:
        with contextlib.suppress(Problem):
            assert isinstance(parser(text), tuple | dict)
