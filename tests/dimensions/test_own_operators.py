"""Operators with rules of their own get every group of probes, by a pattern or by `arrange`."""

import functools
import sys
from collections import Counter

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from opconform._data import choose, draw
from opconform._data.dimensions import dimension_sizes
from opconform._fuzz.cases import cases
from opconform._fuzz.search import Round, leaving_no_files
from opconform._model.probe_ids import locate
from opconform._probes import probes
from opconform._probes.builder import ProbeBuilder
from opconform._probes.shapes import sizes
from opconform._probes.space.path import CallPath
from opref.declare import (
    Attr,
    Input,
    Lengths,
    Offsets,
    Output,
    PageTable,
    Refused,
    Sample,
    operator,
    signatures,
)
from support.harness import opconform


def declared(function, *inputs, dtypes=None, **keywords):
    parts = [Input(part) if isinstance(part, str) else part for part in inputs]
    found = signatures((dtypes or "T " * len(parts)) + " -> T", T=("float32",))
    return operator(*parts, outputs=[Output("y")], signatures=found, **keywords)(function)


def attention(q, k, v):
    k, v = (np.repeat(x, q.shape[1] // k.shape[1], axis=1) for x in (k, v))
    scores = q @ k.mT
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


def conv(x, w):
    return np.einsum("nchwij,ocij->nohw", sliding_window_view(x, w.shape[2:], (2, 3)), w)


def block_max(x):
    return x.reshape(*x.shape[:-1], x.shape[-1] // 16, 16).max(-1)


def block_shapes(x):
    if not x.shape or x.shape[-1] % 16:
        raise Refused("the last axis must be a multiple of 16")
    return [(*x.shape[:-1], x.shape[-1] // 16)]


def conv_calls(shape):
    if len(shape) == 4 and min(shape[2:]) >= 3:
        yield Sample((shape, (2, shape[1], 3, 3)))


OPERATORS = {
    "attention": declared(
        attention, *"qkv", shapes="B H*G Q D, B H K D, B H K D -> B H*G Q D", where="D % 8 == 0"
    ),
    "causal": declared(
        attention, *"qkv", shapes="B H Q 2, B H K 2, B H K 2 -> B H Q 2", where="Q <= K"
    ),
    "self-attention": declared(
        attention,
        *"qkv",
        shapes=lambda q, k, v: [q.shape],
        arrange=lambda shape: [Sample((shape,) * 3)] if len(shape) == 4 else [],
    ),
    "conv": declared(
        conv,
        *"xw",
        shapes="N C H W, O C R S -> N O H-R+1 W-S+1",
        where="1 <= R <= H and 1 <= S <= W",
        roles={"N": "batch", "R": "window", "S": "window"},
    ),
    "arranged conv": declared(
        conv,
        *"xw",
        shapes=lambda x, w: [(x.shape[0], w.shape[0], x.shape[2] - 2, x.shape[3] - 2)],
        arrange=conv_calls,
        reduces=lambda _: {"x": (1,), "w": (1, 2, 3)},
    ),
    "blocks": declared(block_max, "x", shapes="... N", where="N % 16 == 0"),
    "arranged blocks": declared(
        block_max, "x", shapes=block_shapes, arrange=lambda shape: [Sample((shape,))]
    ),
}


@functools.cache
def probes_of(name):
    return list(probes(OPERATORS[name]))


def ranges(name):
    measured = [dimension_sizes(case, OPERATORS[name]) for case in probes_of(name)]
    return {
        key: (min(each), max(each))
        for key in measured[0]
        if (each := [sizes[key] for sizes in measured if key in sizes])
    }


@pytest.mark.parametrize("name", OPERATORS)
def test_no_group_is_empty_and_no_case_is_huge(name):
    groups = Counter(locate(case.id)[1] for case in probes_of(name))
    wanted = {"dtype", "layout", "size", "empty", "rank", "axis", "value", "fence", "repeat"}
    wanted |= {"dimension", "model", "view", "crossed"}
    wanted |= {"slice", "accumulate"} if OPERATORS[name].accumulates else set()
    assert wanted - groups.keys() == set()
    assert len({case.id for case in probes_of(name)}) == len(probes_of(name))
    assert max(t.size for case in probes_of(name) for t in case.tensors) < 10**7


@pytest.mark.parametrize(
    "name", ["attention", "conv", "arranged conv", "blocks", "arranged blocks"]
)
def test_every_dimension_passes_the_last_limit(name):
    short = {key for key, (_, most) in ranges(name).items() if most <= 131_070}
    assert short == ({"R", "S"} if name == "conv" else set())  # an image is as long as its window


def test_a_reference_that_cannot_take_an_empty_dimension_is_not_given_one():
    assert {key for key, (least, _) in ranges("attention").items() if least} == {"H", "K"}
    for case in probes_of("attention"):
        if not case.conditions.refusal and not all(t.size for t in case.tensors):
            OPERATORS["attention"].evaluate(*draw(case, OPERATORS["attention"], 0))


@pytest.mark.parametrize(("name", "key"), [("self-attention", "q[-2]"), ("causal", "Q")])
def test_a_dimension_that_costs_by_the_square_stops_where_it_is_affordable(name, key):
    assert 2048 <= ranges(name)[key][1] < 5000


TABLE = functools.cache(lambda: np.ones((500, 500)))


@pytest.mark.parametrize(
    ("function", "is_squared"),
    [
        pytest.param(lambda x: x @ x.T @ x, True, id="a product that has no name"),
        pytest.param(lambda x: {x.sum(): x @ x.T}[x.sum()] @ x, True, id="a sum is a scalar"),
        pytest.param(lambda x: x + np.einsum("ik,jk->ij", x, x).max(), True, id="einsum"),
        pytest.param(lambda x: np.tri(len(x)) @ np.asarray(x), True, id="a mask"),
        pytest.param(lambda x: x @ (x.T @ x), False, id="a product in the cheap order"),
        pytest.param(lambda x: x * TABLE()[0, 0], False, id="a table made on the first call"),
        pytest.param(lambda x: x + (x[::32] @ x[::32].T).max(), False, id="pairs of tiles"),
    ],
)
def test_the_shapes_of_a_reference_show_whether_it_costs_by_the_square(function, is_squared):
    op = declared(function, "x", shapes="S 64 -> S 64")
    path = CallPath(op, op.forms[0], op.forms[0].sample, trusted=False)
    tracer = sys.gettrace()
    assert path.least == {"S": 1}
    assert path.cost({"S": 1000}) == (10**6 if is_squared else 64_000)
    assert sys.gettrace() is tracer


def test_largest_caps_a_dimension():
    op = declared(lambda x: -x, "x", shapes="M N -> M N", largest={"M": 300})
    shapes = [case.inputs[0].shape for case in probes(op) if not case.conditions.refusal]
    assert (max(m for m, _ in shapes), max(n for _, n in shapes) > 131_070) == (300, True)


def test_the_shapes_that_arrange_takes_keep_their_probes():
    op = OPERATORS["arranged conv"]
    builder = ProbeBuilder(op)
    as_asked = {case.id: case for case in builder.finish("size", sizes(builder))}
    assert len(as_asked) > 20
    assert as_asked.items() <= {case.id: case for case in probes(op, ["size"])}.items()


def test_an_attribute_in_the_pattern_moves_the_shapes_with_it():
    groups = Attr("groups", "int", 1, samples=(5,))
    op = declared(lambda x, groups: -x, "x", shapes="M groups*C -> M groups*C", attrs=(groups,))
    grouped = [case for case in probes(op, ["crossed"]) if case.attrs["groups"] == 5]
    assert {case.inputs[0].shape[1] for case in grouped} >= {5, 5 * 257}


def test_each_sample_of_such_an_attribute_gets_sizes_that_fit_it():
    k = Attr("k", "int", samples=(4, 8, 64, 1024))
    op = declared(lambda x, k: x[..., :k], "x", shapes="... N -> ... k", where="k <= N", attrs=(k,))
    for group in ("attribute", "crossed"):
        assert {dimension_sizes(case, op)["k"] for case in probes(op, [group])} >= {*k.samples}


def test_sizes_that_only_another_setting_allows_are_probed():
    op = declared(
        lambda x, k, p: sliding_window_view(np.pad(x, ((0, 0), (p, p))), k, 1).sum(-1),
        "x",
        shapes="C L -> C L+2*p-k+1",
        where="L + 2*p >= k and k >= 1 and p >= 0",
        attrs=(Attr("k", "int", 5, samples=(1, 3)), Attr("p", "int", 0, samples=(2,))),
    )
    met = {tuple(dimension_sizes(case, op)[n] for n in "Lkp") for case in probes(op, ["dimension"])}
    assert met >= {(1, 1, 0), (2, 1, 0), (3, 3, 0), (4, 3, 0), (1, 5, 2), (2, 5, 2)}


@functools.cache
def calls_of_a_padded_conv():
    op = declared(
        lambda x, w, s, p: conv(np.pad(x, ((0, 0), (0, 0), (p, p), (p, p))), w)[..., ::s, ::s],
        "x",
        "w",
        shapes="N C H W, O C R S -> N O (H+2*p-R)//s+1 (W+2*p-S)//s+1",
        where="1 <= R <= H + 2*p and 1 <= S <= W + 2*p and s >= 1 and p >= 0",
        roles={"N": "batch", "R": "window", "S": "window"},
        attrs=(Attr("s", "int", 1, samples=(2,)), Attr("p", "int", 0, samples=(1,))),
    )
    cases = probes(op, ["dimension", "model", "crossed"])
    return [(dimension_sizes(case, op), case.inputs[0].view) for case in cases]


@pytest.mark.parametrize(
    "sizes",
    [
        {"H": 1, "W": 1, "R": 3, "S": 3},
        {"H": 2, "W": 2, "R": 3, "S": 3},
        {"H": 9, "R": 3, "S": 3, "s": 2, "p": 1},
        {"H": 10, "R": 3, "S": 3, "s": 2, "p": 1},
        {"C": 32, "O": 32, "R": 3, "S": 3, "p": 1},
        {"H": 32, "W": 32, "R": 3, "S": 3, "s": 2},
    ],
    ids=str,
)
def test_the_layers_of_a_network_occur(sizes):
    assert any(sizes.items() <= met.items() for met, _ in calls_of_a_padded_conv())


def test_an_image_with_its_channels_last_meets_each_attribute():
    met = [
        sizes
        for sizes, view in calls_of_a_padded_conv()
        if view and view.strides[1] == 1 and min(sizes[name] for name in "CHW") > 1
    ]
    assert {sizes["s"] for sizes in met} == {1, 2}
    assert {sizes["p"] for sizes in met} == {0, 1}


@pytest.mark.parametrize(
    ("name", "holds"),
    [
        ("causal", lambda n: 128 < n["Q"] < n["K"]),
        ("attention", lambda n: n["D"] == 128 and 64 < n["Q"] < 128 < n["K"]),
        ("conv", lambda n: n["R"] == n["S"] == 3 and min(n["H"], n["W"]) > 64),
        ("conv", lambda n: n["R"] == n["S"] == 7 < min(n["H"], n["W"])),
    ],
    ids=["a chunk of a prompt", "heads of 128", "several tiles under a 3x3 window", "a 7x7 window"],
)
def test_the_usual_calls_of_a_model_occur(name, holds):
    measured = (dimension_sizes(case, OPERATORS[name]) for case in probes_of(name))
    assert any(map(holds, filter(None, measured)))


def test_each_listed_size_is_probed():
    listed = (64, 72, 80, 88, 96, 112, 128)
    op = declared(lambda x: -x, "x", shapes="M D -> M D", where=f"D in {listed}")
    assert {case.inputs[0].shape[1] for case in probes(op, ["dimension"])} == {*listed}


def test_no_output_passes_the_highest_rank_or_the_highest_cost():
    depth = Attr("depth", "int", 1000)
    op = declared(lambda x, depth: x[..., None], "x", shapes="... -> ... depth", attrs=(depth,))
    outputs = [case.outputs[0] for case in probes(op, ["rank", "dimension"])]
    assert max(len(tensor.shape) for tensor in outputs) == 8
    assert 10**6 < max(tensor.size for tensor in outputs) < 10**7


def test_wide_pages_are_probed_past_16_bits():
    table = Input("table", holds=PageTable("P"))
    op = declared(lambda x, t: x[t], "x", table, dtypes="T int32", shapes="P 16, M -> M 16")
    assert max(case.inputs[1].source.array.max() for case in probes(op, ["structure"])) > 131_070


def test_steering_leaves_a_first_input_that_is_structured_valid():
    seen = []

    def segments(lengths, x):
        seen.append(lengths.sum() == len(x))
        return np.bincount(np.repeat(np.arange(len(lengths)), lengths), x, len(lengths))

    lengths = Input("lengths", holds=Lengths(total="T"))
    op = declared(segments, lengths, "x", dtypes="int32 T", shapes="B, T -> B")
    for case in probes(op, ["rank", "empty", "axis"]):
        choose(case, op, 0)
    assert set(seen) == {True}


def paged(cache, table, lengths, starts):
    return cache[table].sum(1) + lengths[:, None] + np.diff(starts)[:, None]


PAGED = declared(
    paged,
    "cache",
    Input("table", holds=PageTable("P", shared=False)),
    Input("lengths", holds=Lengths(most="16*M")),
    Input("starts", holds=Offsets("P")),
    dtypes="T int32 int16 int64",
    shapes="P D, B M, B, B+1 -> B D",
)


def check_structure(case):
    cache, table, lengths, starts = draw(case, PAGED, 0)[1]
    assert np.unique(table).size == table.size
    assert ((table >= 0) & (table < len(cache))).all()
    assert ((lengths >= 0) & (lengths <= 16 * table.shape[1])).all()
    assert (starts[0], starts[-1], np.diff(starts).min() >= 0) == (0, len(cache), True)


def test_structured_inputs_are_valid_in_every_probe():
    found = [c for c in probes(PAGED) if locate(c.id)[1] not in ("invalid", "unspecified")]
    small = [case for case in found if max(t.size for t in case.tensors) < 5000]
    assert len(small) > 500
    for case in small:
        check_structure(case)
    edges = {case.id.rpartition(",")[2] for case in found if locate(case.id)[1] == "structure"}
    assert edges >= {"table=from-last", "lengths=first-empty", "starts=last-empty"}


def test_the_fuzzer_draws_valid_calls_from_the_size_classes():
    with leaving_no_files():
        for case in Round(cases(PAGED, 2000, 0), "0", 40).cases():
            check_structure(case)
        drawn = Round(cases(OPERATORS["blocks"], 2**21, 0), "0", 150).cases()
    lengths = {n for case in drawn for n in case.inputs[0].shape}
    assert min(lengths) <= 1
    assert max(lengths) > 65_535


@pytest.mark.parametrize(
    ("body", "where", "reason"),
    [("x.summ()", "", "no attribute 'summ'"), ("-x", "N < 0", "no sizes were found with N < 0")],
)
def test_an_operator_without_probes_is_told_why(tmp_path, body, where, reason):
    (tmp_path / "own.py").write_text(
        "from opref.declare import *\n"
        "@operator(Input('x'), outputs=[Output('y')], signatures=signatures('T -> T', T=FLOATS),\n"
        f"          shapes='N', where={where!r})\n"
        f"def own(x): return {body}\n"
    )
    (tmp_path / "kernel.py").write_text("def own(x): return -x\n")
    run = opconform(tmp_path, "run", "--op=own", "--plugin=own.py", "--backend=py:kernel.py")
    assert (run.code, run.statuses()) == (1, {"probe/own": "error"})
    assert reason in run.results["probe/own"]["findings"][0]["message"]
