"""Plain references in PyTorch: its own kernels, modules, gradients, marks and rules."""

import numpy as np
import pytest

import opconform
from opref.bounds import margin, rejected
from opref.derived import Untraceable, _extending, estimates
from support import llm
from support.harness import IN_FULL

pytestmark = pytest.mark.peers
torch = pytest.importorskip("torch")
from opref._propagation.torch_front import USER_RULES  # noqa: E402
from support import llm_torch  # noqa: E402

nn, F = torch.nn, torch.nn.functional
FEW = ["probe/*/dtype/*", "probe/*/value/*"]


def verdict(kernel, op, cases=FEW, **options):
    return opconform.verify(kernel, op, arrays="torch", cases=cases, isolate=False, **options)


@pytest.mark.parametrize(
    ("kernel", "op"),
    [
        pytest.param(llm_torch.rope_kernel, llm.rope, id="rope"),
        pytest.param(llm_torch.norm_quant_kernel, llm.norm_quant, id="norm_quant"),
        pytest.param(llm_torch.attention_kernel, llm.attention, id="attention"),
        pytest.param(llm_torch.attention_kernel, llm_torch.attention, id="attention-in-torch"),
    ],
)
def test_pytorchs_kernels_pass_in_three_dtypes(kernel, op):
    report = opconform.verify(kernel, op, arrays="torch") if IN_FULL else verdict(kernel, op)
    report.assert_ok()


def test_attention_fails_without_the_mark():
    def unmarked(q, k, v):
        return llm_torch.attention(q.float(), k.float(), v.float())

    form = llm.attention.pattern
    op = opconform.reference(unmarked, shapes=form.shapes, where=form.where, arrays="torch")
    assert verdict(llm_torch.attention_kernel, op, "*/dtype/float32/*").ok
    assert not verdict(llm_torch.attention_kernel, op, "*/dtype/bfloat16/*").ok


def causal(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (causal, "B H S D, B H S D, B H S D"),
        (lambda x: F.layer_norm(x, x.shape[1:]), "M N"),
        (lambda x: x.softmax(-1), "... N"),
    ],
    ids=["attention", "layer_norm", "softmax"],
)
def test_the_gradients_of_a_fused_kernel_pass_in_three_dtypes(function, shapes):
    op = opconform.reference(function, shapes=shapes, arrays="torch")
    verdict(function, op, ["*/dtype/*", "*/accumulate/*=67,*"], backward=True).assert_ok()


def test_pytorch_adds_the_gradient_of_a_layer_norms_bias_in_16_bits():
    def shifted(x, bias):
        return F.layer_norm(x, bias.shape, torch.ones_like(bias), bias)

    x, bias = torch.rand(600, 4).bfloat16(), torch.zeros(4).bfloat16().requires_grad_()
    shifted(x, bias).sum().backward()
    assert bias.grad[0] < 600
    op = opconform.reference(shifted, shapes="M N, N", arrays="torch")
    report = verdict(shifted, op, "*/accumulate/*=67,*", backward=True)
    assert {failure.cause for failure in report.failures} == {"narrow-acc"}


def test_an_infinite_gradient_may_be_factored_either_way():
    op = opconform.reference(lambda x: x * x.sigmoid(), shapes="N", arrays="torch")
    verdict(F.silu, op, "*/tail/*", backward=True).assert_ok()


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Hardswish(), nn.MaxPool2d(2))


def test_a_module_is_judged_on_its_example_and_is_left_as_it_was():
    module = network()
    op = opconform.reference(module, example=[torch.rand(2, 3, 10, 10)])
    assert module[1].num_batches_tracked == op.module[1].num_batches_tracked == 0
    assert verdict(module, op).ok
    assert not verdict(lambda x: module(x) * 1.001, op).ok
    assert not verdict(network().eval(), op).ok


def test_called_with_tensors_it_returns_tensors():
    module, x = nn.Linear(4, 3).bfloat16(), torch.rand(2, 4).bfloat16()
    op = opconform.reference(module, example=[x])
    torch.testing.assert_close(op(x), module(x).detach())


def test_a_transformer_layer_is_traced_through_its_parts():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    with pytest.raises(Untraceable, match=r"draws random numbers.*\.eval\(\)"):
        opconform.reference(layer, example=[torch.rand(2, 5, 8)])
    op = opconform.reference(layer.eval(), example=[torch.rand(2, 5, 8)])
    assert verdict(layer, op, "*/dtype/*").counts == {"pass": 2}


def test_class_labels_are_found_by_trial():
    op = opconform.reference(lambda x, y: F.cross_entropy(x, y), shapes="T V, T", arrays="torch")
    assert (op.signatures[0].inputs[1], op.inputs[1].holds.into) == ("int64", "V")
    assert op.sentinels == {"y": (-100,)}


def test_a_kernel_for_tensors_that_is_given_arrays_is_told_so():
    for kernel in (lambda x: torch.exp(x), lambda x: x.float().exp()):
        report = opconform.verify(kernel, "exp", cases="*/dtype/*", isolate=False)
        assert 'use arrays="torch"' in str(report)


def test_a_cast_to_the_dtype_that_a_tensor_has_is_a_mark():
    x = [np.full((4, 4), 0.3, np.float16)]
    plain, cast = (
        estimates(f, x, ["float32"], arrays="torch")[0]
        for f in (lambda x: x.exp() * x, lambda x: x.exp().type_as(x) * x)
    )
    assert (margin(cast, "float32") > 100 * margin(plain, "float32")).all()


@pytest.fixture
def own_rules():
    yield
    USER_RULES.clear()
    _extending.registered.clear()


@torch.library.custom_op("opconform_tests::cube", mutates_args=())
def cube(x: torch.Tensor) -> torch.Tensor:
    return x**3


def special(x):
    return torch.special.i0e(x + 1) + cube(x)


@pytest.mark.usefixtures("own_rules")
def test_an_operator_without_a_rule_is_named_and_can_be_given_one():
    x, line = np.linspace(0, 2, 40, dtype=np.float32), special.__code__.co_firstlineno + 1
    with pytest.raises(Untraceable, match=f"references.py:{line}: aten.special_i0e has no rule"):
        estimates(special, [x], ["float32"], arrays="torch")
    opconform.register_rule(torch.special.i0e, ulps=8)
    with pytest.raises(Untraceable, match=r"opconform_tests\.cube has no rule"):
        estimates(special, [x], ["float32"], arrays="torch")
    opconform.register_rule(cube, lambda x: x * x * x)
    (estimate,) = estimates(special, [x], ["float32"], arrays="torch")
    got = special(torch.from_numpy(x)).numpy()
    assert not rejected(estimate, got).any()
    assert rejected(estimate, got * np.float32(1.0001)).all()
