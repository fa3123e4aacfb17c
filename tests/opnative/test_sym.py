import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from opnative import AttrScope, NameManager, NumpySymbol, Prefix, SymbolDoc, profiler_scope


@pytest.fixture
def S(toy):
    with NameManager():
        yield toy.sym


def test_names(S):
    x = S.var("x")
    assert [S.scale(x).name, S.Scale(x).name, S.contrib.scale(x).name] == [
        f"scale{i}" for i in range(3)
    ]
    assert S.scale(x, name="mine").name == "mine"
    with pytest.raises(TypeError):
        S.scale(x, facter=1)
    with NameManager():
        assert S.scale(x).name == "scale0"
    assert S.scale(x).name == "scale4"  # the rejected call used up a number


def test_prefixes_replace_each_other(S):
    with Prefix("a_"):
        with Prefix("b_"):
            assert S.flip(S.var("x"), name="n").list_arguments() == ["x"]
            assert S.flip(name="n").name == "b_n"
        assert S.flip().name == "a_flip0"


def test_omitted_inputs_become_variables_that_inherit_attributes(S):
    node = S.accumulate(S.var("x"), name="f", attr={"__tag__": 1})
    assert node.list_arguments() == ["x", "f_total"]
    assert node.attr_dict()["f_total"]["__tag__"] == "1"
    assert S.scale(name="f").list_arguments() == ["f_x"]  # bias is optional


def test_parameters(S):
    node = S.echo(i=np.int64(1), ints=(np.int64(0), 1), dtype="f2", out="ignored")
    assert [node.attr(key) for key in ("i", "ints", "dtype", "f")] == [
        "1",
        "(0, 1)",
        "float16",
        None,
    ]
    assert node.params["f"] == 0.5
    assert S.echo(i=1, dtype=None).params["dtype"] == "float32"
    with pytest.raises(TypeError, match="needs a value for i"):
        S.echo()
    with pytest.raises(ValueError, match="one of 'sum', 'mean', not 'max'"):
        S.echo(i=1, s="max")


def test_inputs_must_be_single_symbols(S):
    x = S.var("x")
    for call in (lambda: S.flip(np.ones(1)), lambda: S.total([x, x]), lambda: S.scale(x, 1.0)):
        with pytest.raises(AssertionError, match="must be a Symbol"):
            call()
    with pytest.raises(TypeError, match="no input 'y'"):
        S.flip(y=x)
    with pytest.raises(ValueError, match="has 2 outputs"):
        S.flip(S.spread(x))


def test_variadic_inputs(S):
    a, b = S.var("a"), S.var("b")
    assert S.total(a, b).attr("num_args") == "2"
    assert S.total(arg1=a, arg0=b).list_arguments() == ["b", "a"]
    assert S.total(a, num_args=2, name="t").list_arguments() == ["a", "t_arg1"]
    with pytest.raises(TypeError, match="takes 1 inputs here, not 2"):
        S.total(a, b, num_args=1)
    with pytest.raises(ValueError, match="num_args must be from 0 to"):
        S.total(a, num_args=10**12)
    with pytest.raises(TypeError, match="all by position or all by name"):
        S.total(a, arg1=b)


def test_several_outputs(S):
    both = S.spread(S.var("x", dtype="f8"), name="s")
    assert both.list_outputs() == ["s_output0", "s_output1"]
    assert both["s_output1"].eval(x=np.ones(1)) == [2]
    assert S.Group([S.flip(both[0]), S.var("y")]).list_outputs() == ["flip0_output", "y"]
    assert SymbolDoc.get_output_shape(both, x=(3,)) == {"s_output0": (3,), "s_output1": (3,)}


def test_numpy_and_legacy_symbols_do_not_mix(S):
    x = S.var("x")
    with pytest.raises(TypeError, match=r"_np_scale, .* as scale, .*as_np_ndarray\(\)"):
        S.numpy.scale(x)
    low, high = results = S.numpy.spread(x.as_np_ndarray())
    assert (type(results), type(low)) == (list, NumpySymbol)
    with pytest.raises(TypeError, match=r"_contrib_scale, .*as_nd_ndarray\(\)"):
        S.contrib.scale(high)
    assert S.scale(high.as_nd_ndarray()).eval(x=np.ones(1)) == [4]


def test_attribute_priority(S):
    with AttrScope(factor="3", __a__="outer", __b__="outer"), AttrScope(__a__="inner"):
        scoped, explicit = S.scale(factor=1), S.scale(factor=1, attr={"factor": 5})
    assert (scoped.params, explicit.params) == ({"factor": 3.0}, {"factor": 5.0})
    assert (scoped.attr("__a__"), scoped.attr("__b__")) == ("inner", "outer")
    with pytest.raises(ValueError, match="must be a string"):
        AttrScope(factor=3)


def test_custom_attributes(S):
    node = S.scale(lr_mult=2)
    assert node.attr("lr_mult") == node.attr("__lr_mult__") == "2"
    assert S.flip(colour="red").attr("colour") == "red"  # it has no parameters to confuse it with
    with pytest.raises(TypeError, match="no parameter 'colour'"):
        S.scale(attr={"colour": "red"})
    with pytest.raises(ValueError, match="on the variable"):
        S.scale(weight_lr_mult=2)


def test_a_reused_scope_does_not_leak(S):
    inner = AttrScope(__a__="1")
    with AttrScope(__b__="2"), inner:
        pass
    with inner:
        assert (S.var("x").attr("__a__"), S.var("x").attr("__b__")) == ("1", None)


def test_a_new_thread_has_no_scopes(S):
    with Prefix("p_"), AttrScope(__a__="1"), profiler_scope("a"), ThreadPoolExecutor(1) as pool:
        node = pool.submit(S.flip).result()
    assert (node.name, node.attr("__a__"), node.attr("profiler_scope")) == ("flip0", None, "<unk>:")


def test_profiler_scope(S):
    with profiler_scope("a"), profiler_scope("b:") as scope:
        assert scope == S.scale().attr("profiler_scope") == "a:b:"
        assert S.scale(profiler_scope="mine").attr("profiler_scope") == "mine"
        with profiler_scope("c", append_mode=False) as replaced:
            assert replaced == "c:"
    with pytest.raises(KeyError), profiler_scope("lost"):
        raise KeyError
    assert S.scale().attr("profiler_scope") == "<unk>:"


def test_composition_leaves_the_original_alone(S):
    net = S.scale(S.var("x"), S.var("b"))
    composed = net(x=S.flip(S.var("z")))
    assert (net.list_arguments(), composed.list_arguments()) == (["x", "b"], ["z", "b"])
    assert composed.eval(z=np.arange(2.0), b=np.ones(2))[0].tolist() == [3, 1]


def test_const_inputs_take_numbers(S):
    x = S.var("x", dtype="f8")
    assert S.head(x, 2).infer_shape(x=(5,)) == ([(5,)], [(2,)], [])
    assert S.head(x, [1]).eval(x=np.arange(3.0))[0].tolist() == [0]
    open_ended = S.head(x, S.var("n", dtype="i8"))
    assert open_ended.infer_shape(x=(5,), n=np.array(3))[1] == [(3,)]
    with pytest.raises(ValueError, match="depend on the values of count"):
        open_ended.infer_shape(x=(5,), n=())


def test_inference_says_which_dtype_it_assumed(S):
    with pytest.raises(RuntimeError, match="took x as float32"):
        S.flip(S.var("x")).infer_shape(x=(2,))


def test_evaluation_checks_its_arguments(S):
    node = S.flip(S.var("x", shape=(2,)), name="here")
    with pytest.raises(TypeError, match="needs a value for x"):
        node.eval()
    with pytest.raises(TypeError, match="no argument 'y'"):
        node.eval(x=np.ones(2), y=np.ones(2))
    with pytest.raises(ValueError, match="declared with shape"):
        node.eval(x=np.ones(3))
    with pytest.raises(RuntimeError, match=r"float64 vector.*\n.*graph node 'here'"):
        node.eval(x=np.ones(2, "f4"))
    with pytest.raises(LookupError, match="the reference has no operator 'spread'"):
        S.spread(S.var("x")).eval_reference(x=np.ones(2))


def test_a_long_chain_needs_no_recursion(S):
    y = S.var("x", dtype="f8")
    for _ in range(3001):
        y = S.scale(y, factor=-1)
    assert copy.deepcopy(y)(x=S.var("z")).eval(z=np.ones(1)) == [-1]
    assert y.infer_shape((4,))[1] == [(4,)]
