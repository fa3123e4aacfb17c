"""`torchfn:`: right kernels pass whatever their form, and faults in memory are seen."""

import collections
import math

import pytest

import opref
from opconform._backends import load_backend
from opconform._backends.base import ASSIGNED_DEVICE, Ability
from opconform._casefiles import read_cases
from opconform._judge.verdict import judge_case
from opconform._model.errors import UsageError
from opconform._model.result import Status
from opconform._model.settings import Settings
from opconform._probes import probes
from support.harness import ROOT, opconform

pytestmark = pytest.mark.peers
torch = pytest.importorskip("torch")
from opconform._backends.torch.aten import aten_spellings  # noqa: E402
from opconform._backends.torch.functions import TorchFunctionsBackend  # noqa: E402

F, aten = torch.nn.functional, torch.ops.aten


def judged(op, functions, *groups, by_copies=False, most=40, dtype=None, real=False):
    """By copies, the CPU takes the path of a device: each allocation goes up and down whole."""
    backend = TorchFunctionsBackend.of(
        functions if isinstance(functions, dict) else {op: functions}
    )
    if by_copies:
        backend.abilities = Ability(0)
    cases = list(probes(opref.get(op), groups or ["dtype"]))
    cases = [case for case in cases if dtype is None or _floats(case) == {dtype}]
    if real:  # PyTorch's complex sums and products have defects of their own
        cases = [case for case in cases if "complex" not in case.id]
    some = cases[:: -(-len(cases) // most)]
    return [judge_case(case, opref.get(op), backend, Settings()) for case in some]


def _floats(case):
    return {tensor.dtype for tensor in case.tensors if "float" in tensor.dtype}


def with_status(status, results):
    return [result for result in results if result.status is status]


def messages(status, results):
    return "\n".join(f.message for result in with_status(status, results) for f in result.findings)


def kinds(results):
    return {f.kind for result in with_status(Status.FAIL, results) for f in result.findings}


def assert_right(results):
    assert messages(Status.FAIL, results) + messages(Status.ERROR, results) == ""
    assert with_status(Status.PASS, results), messages(Status.UNSUPPORTED, results)


def everywhere(x, storage_offset):
    return x.as_strided(x.shape, torch.empty(x.shape).stride(), storage_offset)


def overrunning(x, out):
    torch.neg(x, out=out).as_strided((1,), (1,), out.storage_offset() + out.numel()).zero_()


def scribbling(x):
    y = -x
    x.zero_()
    return y


@pytest.mark.parametrize("by_copies", [False, True])
@pytest.mark.parametrize("kernel", [torch.neg, lambda x, out: torch.neg(x, out=out)])
def test_views_and_aliases_pass(kernel, by_copies):
    results = judged("neg", kernel, "layout", "alias", "empty", by_copies=by_copies)
    assert_right(results)
    (declined,) = {
        f for r in with_status(Status.UNSUPPORTED, results) for f in map(str, r.findings)
    }
    assert "PyTorch has no negative strides" in declined
    assert "abilities" in declined  # so that --require-supported does not ask for them


@pytest.mark.parametrize("by_copies", [False, True])
@pytest.mark.parametrize(
    ("kernel", "group", "kind"),
    [
        (lambda x: -everywhere(x, x.storage_offset()), "layout", "value"),
        (lambda x, out: everywhere(out, out.storage_offset()).copy_(-x), "layout", "out-of-view"),
        (overrunning, "dtype", "out-of-bounds"),
        (scribbling, "dtype", "input-modified"),
        (lambda x, out: None, "dtype", "unwritten"),
    ],
)
def test_a_fault_in_memory_is_caught(kernel, group, kind, by_copies):
    assert kind in kinds(judged("neg", kernel, group, by_copies=by_copies, most=20))


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (lambda x: -x.double(), "y is float64"),
        (lambda x: -x[None], "y is float32 (1, "),
        (lambda input: -input[None], "y is float32 (1, "),
        (lambda x: x.to("meta"), "a result is on meta, and the inputs on cpu"),
        (lambda x: -x.numpy(), "a result is of the type ndarray"),
        (lambda x: None, "must return y"),
        (lambda x: x.to_sparse(), "y is a Tensor that is no array"),
        (lambda x, out: out.resize_(1), "resized or moved output y"),
        (lambda input, out: out.resize_(1), "resized or moved output y"),
        (lambda input: -input.unsqueeze_(0), "y is float32 (1, "),
        (lambda x: x.view(-7), f"{__file__}:"),
        (lambda input: input.view(-7), f"{__file__}:"),
    ],
)
def test_a_wrong_result_is_a_clear_failure(kernel, cause):
    assert cause in messages(Status.FAIL, judged("neg", kernel, most=1))


def test_narrow_floats_arrive_as_they_are():
    seen = set()

    def cast(x, dst_type):
        seen.add(x.dtype)
        return x.to(getattr(torch, dst_type))

    passed = with_status(Status.PASS, judged("cast", cast, most=1000))
    assert {torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2} <= seen
    assert {"bfloat16", "float8_e4m3fn", "float8_e5m2"} <= {result.dtype for result in passed}


def test_a_kernel_may_decline():
    def neg(x):
        raise NotImplementedError("no such luck")

    assert "no such luck" in messages(Status.UNSUPPORTED, judged("neg", neg, most=1))


def by_autograd(dy, x):
    dy, x = torch.broadcast_tensors(dy, x)
    x = x.clone().requires_grad_()
    return torch.autograd.grad(F.silu(x), x, dy, create_graph=True)[0]


@torch.library.custom_op("opconform_tests::leaky", mutates_args=())
def leaky(x: torch.Tensor, negative_slope: float) -> torch.Tensor:
    return F.leaky_relu(x, negative_slope)


def named_results(x, normalized_shape, weight, bias, eps):
    results = torch.native_layer_norm(x, normalized_shape, weight, bias, eps)
    return collections.namedtuple("Results", "y mean rstd")(*results)


@pytest.mark.parametrize(
    ("op", "kernel"),
    [
        ("swish", F.silu),
        ("swish", torch.nn.SiLU()),
        ("swish", aten.silu),
        ("swish", aten.silu.default),
        ("swish", aten.silu.out),
        ("swish", {"silu": lambda x: F.silu(x)}),
        ("silu_grad", by_autograd),
        ("leaky_relu", leaky),
        ("leaky_relu", torch.ops.opconform_tests.leaky),
        ("elu", F.elu),  # whose third parameter is `inplace`, where ATen has `scale`
        ("gelu", F.gelu),
        ("gelu_v2", {"gelu": lambda x, approximate="none": F.gelu(x, approximate=approximate)}),
        ("softmax_v2", torch.softmax),
        ("softmax_v2", F.softmax),
        ("softmax_v2", lambda x, dim, block=1024: torch.softmax(x, dim)),
        ("softmax_v2", lambda x, dim, half_to_float: torch._softmax(x, dim, half_to_float)),
        ("softmax_v2", {"_softmax": lambda a, axis, wide: torch._softmax(a, axis, wide)}),
        ("add", lambda x, other, alpha=1: x + alpha * other),
        ("add", lambda x1, x2: x1 + x2),
        ("mat_mul_v3", lambda a, b: (b.T @ a.T).T),
        ("mat_mul_v3", {"mm": torch.mm, "addmm": torch.addmm}),
        ("reduce_sum", {"sum": lambda x, dim, keepdim: x.sum(dim, keepdim)}),
        ("layer_norm_v4", named_results),
        ("mse_loss", F.mse_loss),
        ("concat_d", torch.cat),
        ("concat_d", lambda x, concat_dim: torch.cat(x, concat_dim)),
    ],
)
@pytest.mark.filterwarnings("ignore:Using a target size")
def test_a_right_kernel_passes_in_any_form(op, kernel):
    """In float32, since PyTorch's 16-bit softmax and loss have defects of their own."""
    assert_right(judged(op, kernel, "dtype", "attribute", "axis", most=12, dtype="float32"))


# The names that no call reaches, and how the reason goes.
UNUSABLE = {
    **dict.fromkeys(("layer_norm", "rms_norm", "log_sigmoid_forward"), "does not return"),
    "native_batch_norm": "; batch_norm does",
    "rand_like": "not aten.rand_like",
    "_fused_rms_norm_backward": "Could not run",
    **dict.fromkeys(("quantize_per_tensor", "quantize_per_channel", "dequantize"), "plain codes"),
}
# ATen has an operator for each rank or mode of these, and their rows reach every one.
BY_ROWS = {"grid_sample", "max_pool_with_indices", "max_unpool", "resize"}


def cases_of(op):
    if op.name in BY_ROWS:
        rows = read_cases([ROOT / f"csv_cases/{op.name}.csv"], opref.operators(), note=print)
        # That row shows a known defect of PyTorch's, whatever the arguments mean.
        usable = (row for row in rows if not row.id.startswith("resize_same_length"))
        return sorted(usable, key=lambda case: math.prod(case.inputs[0].shape))
    return probes(op, ["dtype", "attribute", "axis", "rank"])


@pytest.mark.parametrize(
    "op", [op for op in opref.operators().values() if aten_spellings(op)], ids=lambda op: op.name
)
def test_every_name_in_the_records_gets_its_own_arguments(op, monkeypatch):
    """ATen's own operator passes under each name, so the arguments mean what the contract does."""
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # whose integer products saturate
    for name, operator in {each.name: each.operator for each in aten_spellings(op)}.items():
        backend = TorchFunctionsBackend.of({name: getattr(aten, operator)})
        results = (judge_case(case, op, backend, Settings()) for case in cases_of(op))
        if name in UNUSABLE:
            assert UNUSABLE[name] in messages(Status.UNSUPPORTED, [next(results)]), name
        else:
            first = next((r for r in results if r.status is not Status.UNSUPPORTED), None)
            assert (first and first.status) is Status.PASS, (name, first and first.findings)


def test_a_function_without_the_optional_outputs_is_judged_on_the_rest():
    assert_right(judged("group_norm", F.group_norm, most=3, dtype="float32"))

    def group_norm(input, num_groups, weight, bias, eps):
        return F.group_norm(input, num_groups, weight, None, eps)

    assert "value" in kinds(judged("group_norm", group_norm, most=3, dtype="float32"))


@pytest.mark.parametrize(
    ("op", "functions"),
    [
        ("softmax_v2", {"_softmax": lambda x, dim, half_to_float: torch.softmax(x, -1)}),
        ("softmax_v2", {"softmax": torch.softmax, "_softmax": lambda x, dim: x}),
        ("reduce_sum", {"sum": lambda x, dim, keepdim: x.sum(dim)}),
        ("gelu_v2", {"gelu": lambda x, approximate: F.gelu(x)}),
        ("pow", {"pow": lambda x, exponent: x.abs() ** float(exponent)}),
    ],
)
def test_a_function_with_atens_signature_fails_for_its_own_faults(op, functions):
    assert with_status(Status.FAIL, judged(op, functions, "dtype", "attribute", "axis", "value"))


def power(x, exponent):
    """By a tensor, since PyTorch's short cuts for numbers such as 0.5 are wrong at the edges."""
    assert isinstance(exponent, int | float)
    return x ** torch.full_like(x, exponent)


def annotated_power(x, exponent: float):
    return power(x, exponent)


@pytest.mark.parametrize("kernel", [power, annotated_power])
def test_an_exponent_goes_as_a_number_to_a_function_that_takes_no_other(kernel):
    results = judged("pow", kernel, "dtype", "axis", "value", dtype="float32")
    assert_right(results)
    assert "takes exponent as a number" in messages(Status.UNSUPPORTED, results)


def test_a_function_for_two_tensors_is_not_given_a_number():
    def add(x, other, alpha=1):
        return x + other.contiguous()

    assert_right(judged("add", add, real=True))
    reasons = messages(Status.UNSUPPORTED, judged("adds", {"add": add}))
    assert "takes other as a tensor, not as a number" in reasons
    assert_right(judged("adds", {"add": lambda x, other, alpha=1: x + other}))


@pytest.mark.parametrize(
    ("op", "functions", "reason"),
    [
        ("swish", {}, "there is no function swish or silu"),
        ("swish", {"silu": F.silu}, "aten.silu cannot set scale"),
        ("adds", {"add": lambda x1, x2: x1 + x2}, "no function adds"),
        ("isnan", {"isnan": torch.isnan}, "PyTorch's isnan is the contract is_nan"),
        ("layer_norm_v4", F.layer_norm, "(y, mean, rstd); native_layer_norm does"),
        ("reduce_sum", {"sum": lambda x, dim, keepdim: x.sum(dim, keepdim)}, "gives torch.int64"),
        ("reduce_sum", {"sum": lambda x: x.sum()}, "has no parameter dim"),
        ("softmax_v2", {"softmax": lambda x, dim, dtype, more: x}, "the function needs more"),
    ],
)
def test_what_is_not_run_says_why(op, functions, reason):
    assert reason in messages(Status.UNSUPPORTED, judged(op, functions, "dtype", "attribute"))


def test_a_module_is_copied_for_each_dtype_and_keeps_its_mode():
    seen = set()

    class Negating(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.factor = torch.nn.Parameter(-torch.ones(1))

        def forward(self, x):
            seen.add((id(self), self.factor.dtype, self.training))
            return x * self.factor if x.is_floating_point() else -x

    module = Negating()
    assert_right(judged("neg", module, real=True))
    assert {dtype for _, dtype, _ in seen} >= {torch.float32, torch.float16, torch.bfloat16}
    assert all(training and copy != id(module) for copy, _, training in seen)
    assert len(seen) <= 5  # one for each float, and one for all integers
    assert module.factor.dtype == torch.float32


def test_a_compiled_function_never_falls_back_to_the_plain_one():
    def wrong_from_the_tenth(graph, _):
        graphs.append(graph)
        return graph if len(graphs) < 10 else lambda *inputs: [y + 1 for y in graph(*inputs)]

    graphs = []
    kernel = torch.compile(lambda x: -x, backend=wrong_from_the_tenth, dynamic=False)
    results = judged("neg", kernel, "dtype", "rank", most=16)
    assert with_status(Status.PASS, results)
    assert kinds(results) - {"cause"} == {"value"}


def test_a_devices_late_error_is_a_failure(monkeypatch):
    def faulted(_):
        raise RuntimeError("illegal memory access. Compile with more flags")

    monkeypatch.setattr("opconform._backends.torch.device._download", faulted)
    failures = messages(Status.FAIL, judged("neg", torch.neg, by_copies=True, most=1))
    assert failures.endswith("PyTorch: illegal memory access")


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (torch.OutOfMemoryError("Tried to allocate 2 GiB"), Status.SKIPPED),
        (RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)"), Status.SKIPPED),
        (TypeError("the MPS framework doesn't support float64. Use float32"), Status.UNSUPPORTED),
        (RuntimeError("the kernel ran out of memory"), Status.FAIL),
    ],
)
def test_what_a_device_lacks_is_not_held_against_the_kernel(error, status):
    def kernel(x):
        raise error

    assert with_status(status, judged("neg", kernel, by_copies=True, most=1))


def test_a_device_adds_in_float32_and_repeats_itself_until_it_is_closed(monkeypatch):
    def switches():
        matmul = torch.backends.cuda.matmul
        narrow = matmul.allow_fp16_reduced_precision_reduction, torch.backends.cudnn.allow_tf32
        return (*narrow, torch.are_deterministic_algorithms_enabled())

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    backend = load_backend("torch:cuda")
    assert switches() == (False, False, True)
    backend.close()
    assert switches() == (True, True, False)


def test_a_file_is_imported_on_the_device_of_its_worker(monkeypatch, tmp_path):
    current = [0]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current[-1])
    (tmp_path / "weights.py").write_text("import torch\nassert torch.cuda.current_device() == 2")
    token = ASSIGNED_DEVICE.set(2)
    try:
        backend = load_backend(f"torchfn:{tmp_path}/weights.py:cuda")
    finally:
        ASSIGNED_DEVICE.reset(token)
    backend.close()
    assert (str(backend.device), backend.device_count) == ("cuda:2", 3)


def test_a_device_is_chosen_by_name_or_by_number(monkeypatch, tmp_path):
    current = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    (tmp_path / "kernels.py").touch()
    named, any_one = (
        load_backend(f"torchfn:{tmp_path}/kernels.py:{d}") for d in ("cuda:1", "cuda")
    )
    assert (named.device_count, any_one.device_count) == (0, 3)
    any_one.use_device(2)
    assert (str(named.device), str(any_one.device), current) == ("cuda:1", "cuda:2", [1, 2])
    assert Ability.HOST_MEMORY not in named.abilities
    any_one.close()
    named.close()


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("torchfn", r"write this backend as torchfn:FILE.py\[:DEVICE\]"),
        ("torchfn:absent.py", "no such file"),
        ("torchfn:absent.py:tpu", "must be one of cpu, cuda, mps, npu"),
        ("torchfn:absent.py:cuda:99", "finds no cuda:99 device"),
    ],
)
def test_what_cannot_be_loaded_says_why(spec, cause):
    with pytest.raises(UsageError, match=cause):
        load_backend(spec)


def test_a_file_runs_by_atens_names(tmp_path):
    (tmp_path / "kernels.py").write_text(
        "import torch\n"
        "silu = torch.nn.SiLU()\n"
        "def _softmax(x, dim, half_to_float):\n"
        "    return x.no_such_method()\n"
    )
    words = ["--op=silu", "--op=_softmax", "--case=probe/*/dtype/float32*", "--jobs=1"]
    run = opconform(tmp_path, "run", "--backend", "torchfn:kernels.py:cpu", *words)
    found = {(result["op"], result["status"]) for result in run.results.values()}
    assert found == {("swish", "pass"), ("softmax_v2", "fail")}
    assert "kernels.py:4: AttributeError" in run.out
