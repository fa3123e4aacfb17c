"""Small problem files in the formats of KernelBench and FlashInfer-Bench, and their judging."""

import json
import textwrap

import opconform
from opconform._problems.formats import load_problem
from opconform._problems.request import ProblemRequest

HEAD = "import torch\nimport torch.nn as nn\nimport torch.nn.functional as F\n"


def module(name, forward, layers="", takes="", inputs="x"):
    """`layers` and `forward` are statements, with `;` between them."""
    return (
        f"class {name}(nn.Module):\n"
        f"    def __init__(self, {takes}):\n"
        f"        super().__init__(); {layers}\n"
        f"    def forward(self, {inputs}):\n"
        f"        {forward}\n"
    )


def makers(constants, tensors, arguments=""):
    return (
        f"{constants}\n"
        f"def get_inputs():\n    return [{tensors}]\n"
        f"def get_init_inputs():\n    return [{arguments}]\n"
    )


def chain(constants, takes, layers, forward, shape, arguments=None):
    model = module("Model", forward, layers, takes)
    return HEAD + model + makers(constants, f"torch.rand({shape})", arguments or takes)


# Fused chains at sizes that do not fit, with each way of writing those sizes.
CHAINS = {
    "conv_relu_bias": chain(
        "batch_size = 128\nin_channels = 64\nout_channels = 128\nheight = width = 128\n"
        "kernel_size = 3\nbias_shape = (out_channels, 1, 1)",
        "in_channels, out_channels, kernel_size, bias_shape",
        "self.conv = nn.Conv2d(in_channels, out_channels, kernel_size); "
        "self.bias = nn.Parameter(torch.randn(bias_shape))",
        "return torch.relu(self.conv(x)) + self.bias",
        "batch_size, in_channels, height, width",
    ),
    "conv_group_norm_pool_clamp": chain(
        "batch_size = 128\nin_channels = 8\nout_channels = 64\nheight, width = 128, 128\n"
        "num_groups = 16\npool_kernel_size = 4\nscaling_factor = 20",
        "in_channels, out_channels, num_groups, pool_kernel_size, scaling_factor",
        "self.conv = nn.Conv2d(in_channels, out_channels, 3); self.by = scaling_factor; "
        "self.norm = nn.GroupNorm(num_groups, out_channels); "
        "self.pool = nn.MaxPool2d(pool_kernel_size)",
        "return self.pool(self.norm(self.conv(x)) / self.by).clamp(0.0, 1.0)",
        "batch_size, in_channels, height, width",
    ),
    "transposed_3d_norm_pools": chain(
        "batch_size = 64\nin_channels = 3\nout_channels = 16\ndepth, height, width = 16, 32, 32\n"
        "stride = 2\npadding = 1",
        "in_channels, out_channels, stride, padding",
        "self.conv = nn.ConvTranspose3d(in_channels, out_channels, 3, stride, padding); "
        "self.norm = nn.BatchNorm3d(out_channels); self.pool = nn.AvgPool3d(2)",
        "return self.pool(self.pool(self.norm(self.conv(x))))",
        "batch_size, in_channels, depth, height, width",
    ),
    "linear_group_norm_leaky": chain(
        "batch_size = 1024\ninput_size = 8192\nhidden_size = 8192\nnum_groups = 512",
        "input_size, hidden_size, num_groups",
        "self.fc = nn.Linear(input_size, hidden_size); "
        "self.norm = nn.GroupNorm(num_groups, hidden_size)",
        "x = F.leaky_relu(self.norm(self.fc(x))); return x + x",
        "batch_size, input_size",
    ),
    "linear_dropout_softmax": chain(
        "batch_size = 128\nin_features = 16384\nout_features = 16384\ndropout_p = 0.2",
        "in_features, out_features, dropout_p",
        "self.fc = nn.Linear(in_features, out_features); self.drop = nn.Dropout(dropout_p)",
        "return torch.softmax(self.drop(self.fc(x)), dim=1)",
        "batch_size, in_features",
    ),
    "linear_batch_norm_gelu": chain(
        "batch_size = 16384\nin_features = 4096\nout_features = in_features * 2",
        "in_features, out_features",
        "self.fc = nn.Linear(in_features, out_features); self.norm = nn.BatchNorm1d(out_features)",
        "return F.gelu(self.norm(self.fc(x)))",
        "batch_size, in_features",
    ),
    "conv_3d_logsumexp_sum": chain(
        "batch_size = 128\nchannels = 8\nD, H, W = 16, 64, 64\npool_size = (2, 2, 2)\nsum_dim = 1",
        "channels, pool_size, sum_dim",
        "self.conv = nn.Conv3d(channels, 16, 3); self.pool = nn.MaxPool3d(pool_size); "
        "self.dim = sum_dim",
        "return self.pool(F.hardswish(self.conv(x))).logsumexp(4).sum(self.dim)",
        "batch_size, channels, D, H, W",
    ),
    "literals_in_the_makers": chain(
        "",
        "features, hidden",
        "self.a = nn.Linear(features, hidden); self.b = nn.Linear(hidden, 10)",
        "return self.b(torch.sigmoid(self.a(x)))",
        "4096, 1024 * 8",
        "8192, 2048",
    ),
    "shape_in_a_tuple": chain(
        "batch_size = 256\nchannels = 32\ninput_shape = (channels, 256, 256)",
        "channels",
        "self.conv = nn.Conv2d(channels, channels, 3, groups=channels); "
        "self.norm = nn.InstanceNorm2d(channels, affine=True)",
        "return F.mish(self.norm(self.conv(x)))",
        "batch_size, *input_shape",
    ),
    "layer_norm_over_a_width_that_is_written_out": chain(
        "batch_size = 32\nin_channels = 32\nout_channels = 64\ndepth, height, width = 16, 32, 32\n"
        "norm_shape = (out_channels,)",
        "in_channels, out_channels, norm_shape",
        "self.conv = nn.ConvTranspose3d(in_channels, out_channels, 4, 2, 1); "
        "self.norm = nn.LayerNorm(norm_shape)",
        "return F.gelu(self.norm(self.conv(x)))",
        "batch_size, in_channels, depth, height, width",
    ),
    "conv_min_tanh_global_pool": chain(
        "batch_size: int = 128\nin_channels = 16\nout_channels = 64\nheight = width = 256",
        "in_channels, out_channels",
        "self.conv = nn.Conv2d(in_channels, out_channels, 5, stride=2, dilation=2)",
        "return F.adaptive_avg_pool2d(self.conv(x).min(1, keepdim=True)[0].tanh(), 1)",
        "batch_size, in_channels, height, width, device='cuda'",
    ),
    "heads_of_a_width": chain(
        "batch_size = 64\ntokens = 1024\nwidth = 768\nheads = 12",
        "width, heads",
        "self.fc = nn.Linear(width, width); self.heads = heads",
        "q = self.fc(x).unflatten(2, (self.heads, -1)).transpose(1, 2); "
        "return F.scaled_dot_product_attention(q, q, q)",
        "batch_size, tokens, width",
    ),
}


def tensor(dtype, *shape):
    return {"shape": list(shape), "dtype": dtype}


def axes(**sizes):
    return {x: {"type": "const", "value": n} if n else {"type": "var"} for x, n in sizes.items()}


SCALED_ROWS = {
    "name": "scaled_rows",
    "axes": axes(rows=None, width=24),
    "inputs": {
        "x": tensor("float16", "rows", "width"),
        "gain": tensor("float32", "width"),
        "shift": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"y": tensor("float16", "rows", "width")},
    "reference": "def run(x, gain, shift):\n    return (x.float() * gain + shift).half()\n",
}

PAGED_SUMS = {
    "name": "paged_sums",
    "axes": axes(batch=None, pages=None, page_size=4, ends=None, used=None, width=8),
    "constraints": ["ends == batch + 1", "used == indptr[-1].item()", "cache.shape[-1] == width"],
    "inputs": {
        "q": tensor("bfloat16", "batch", "width"),
        "cache": tensor("bfloat16", "pages", "page_size", "width"),
        "indptr": tensor("int32", "ends"),
        "indices": tensor("int32", "used"),
        "last_page_len": tensor("int32", "batch"),
    },
    "outputs": {"y": tensor("float32", "batch", "width")},
    "reference": textwrap.dedent("""
        import torch
        def run(q, cache, indptr, indices, last_page_len):
            assert len(indptr) == len(q) + 1 and indptr[-1].item() == len(indices)
            y = q.float()
            for b in range(len(q)):
                rows = cache[indices[indptr[b] : indptr[b + 1]].long()].flatten(0, 1).float()
                y[b] += rows[: len(rows) - 4 + int(last_page_len[b])].sum(0)
            return y
    """),
}


def solution(sources, entry="main.py::run", language="python", **spec):
    return {
        "spec": {"language": language, "entry_point": entry, **spec},
        "sources": [{"path": path, "content": text} for path, text in sources.items()],
    }


def written(folder, name, content):
    text = content if isinstance(content, str) else json.dumps(content, indent=1)
    (folder / name).write_text(text)
    return folder / name


class Loaded:
    """A problem with its kernel, in this process."""

    def __init__(self, folder, problem, candidate=None, **options):
        files = [
            written(folder, f"{name}.{'py' if isinstance(content, str) else 'json'}", content)
            for name, content in (("problem", problem), ("candidate", candidate))
            if content is not None
        ]
        self.problem = load_problem(ProblemRequest(*files, **options))
        (work := folder / "work").mkdir(exist_ok=True)
        self.kernel, pairing = self.problem.kernel(work)
        self.op = self.problem.operator(pairing)
        self.notes = "\n".join([*self.problem.notes, *pairing.notes])

    def verify(self, *groups, kernel=None, cases=None):
        cases = cases or [f"probe/*/{group}/*" for group in groups or ["dtype"]]
        return opconform.verify(kernel or self.kernel, self.op, cases=cases, isolate=False)
