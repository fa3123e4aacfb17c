"""`verify` with PyTorch's tensors, and with gradients."""

import copy

import pytest

import opconform
from opconform import verify

pytestmark = pytest.mark.peers
torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def weigh():
    @opconform.reference(shapes="T N, N, N", arrays="torch")
    def weigh(x, w, unused, alpha=2.0):
        return x * x * w * alpha

    return weigh


def backward(kernel, op, groups=("dtype",), **options):
    cases = [f"probe/*/{group}/float32*" for group in groups]
    return verify(kernel, op, backward=True, cases=cases, isolate=False, **options)


def weighing(factor):
    class Weigh(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w, unused):
            ctx.save_for_backward(x, w)
            return x * x * w * 2

        @staticmethod
        def backward(ctx, grad):
            x, w = ctx.saved_tensors
            return grad * x * w * factor, (grad * x * x * 2).sum(0), None

    return Weigh.apply


def test_right_gradients_pass_with_attributes_and_an_unused_input(weigh):
    def kernel(x, w, unused, alpha=2.0):
        return alpha * w * x.square()

    report = backward(kernel, weigh, ("dtype", "attribute"))
    assert report.counts.keys() == {"pass"}
    assert all(op.groups.ran for op in report.coverage.operators.values())
    assert list(report.coverage.operators) == ["weigh", "weigh_backward"]


def test_a_wrong_backward_fails_alone_and_can_be_rerun(weigh):
    assert backward(weighing(4), weigh).ok
    kernel = weighing(2)
    failures = backward(kernel, weigh).failures
    assert {failure.id.split("/")[1] for failure in failures} == {"weigh_backward"}
    assert failures[0].findings[0].detail["output"] == "grad_x"
    assert failures[0].rerun.endswith("backward=True)")
    assert verify(weighing(4), weigh, backward=True, cases=failures[0], isolate=False).ok


@pytest.mark.parametrize("name", ["elu", "hardtanh"])
def test_the_gradient_at_nan_may_take_either_branch(name):
    def activation(x):
        return getattr(torch.nn.functional, name)(x)

    op = opconform.reference(activation, shapes="N", arrays="torch")
    assert backward(activation, op, ("value",)).ok


def test_a_result_without_a_grad_fn_is_a_clear_failure(weigh):
    report = backward(lambda x, w, unused: (x * x * w * 2).detach(), weigh)
    assert "has no grad_fn" in report.failures[0].findings[0].message


class Doubling(torch.nn.Linear):
    """Its bias gets twice its gradient."""

    def forward(self, x):
        return torch.nn.functional.linear(x, self.weight, 2 * self.bias - self.bias.detach())


def test_the_parameters_of_a_module_are_checked_and_left_alone():
    module = torch.nn.Linear(8, 4)
    op = opconform.reference(module, example=[torch.randn(3, 8)])
    right, wrong = copy.deepcopy(module), Doubling(8, 4)
    wrong.load_state_dict(module.state_dict())
    assert backward(right, op).ok
    assert right.weight.grad is None
    outputs = {failure.findings[0].detail["output"] for failure in backward(wrong, op).failures}
    assert outputs == {"grad_bias"}


def test_a_registered_operator_runs_in_a_fork_after_the_caller_has_used_threads():
    @torch.library.custom_op("verified::neg", mutates_args=())
    def neg(x: torch.Tensor) -> torch.Tensor:
        return -x

    def kernel(x):
        torch.ones(1 << 20).sum()  # on several threads
        return torch.ops.verified.neg(x)

    kernel(torch.ones(1))
    cases = "probe/neg/dtype/*"
    report = verify(kernel, "neg", arrays="torch", dtypes=torch.bfloat16, cases=cases, timeout=20)
    assert report.counts.keys() == {"pass"}


def test_a_missing_device_is_an_error_and_no_failure():
    with pytest.raises(ValueError, match="cannot load the kernel"):
        verify(torch.neg, "neg", arrays="torch", device="cuda:99", isolate=False)
