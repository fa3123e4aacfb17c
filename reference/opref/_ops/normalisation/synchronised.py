"""The steps of a batch normalisation whose batch is spread over several devices."""

from typing import Any

from opref._families.derived_bound import DERIVED, derived_bound
from opref._families.plain import plain
from opref._ops.normalisation import _channels as channels
from opref._ops.normalisation._standardising import inverse_root
from opref.declare import FLOATS, Attr, Example, Input, Output, elementwise, signatures

_RSTD = "The reciprocal of the standard deviation."


@plain(
    # These domains keep the variance positive, however many devices there are.
    Input("total_sum", "Each device's sum over each channel.", domain=(-1, 1)),
    Input("total_square_sum", "Likewise, of the squares.", domain=(2, 50)),
    Input("sample_count", "How many elements of a channel each device has.", domain=(2, 50)),
    Input("mean", "The running mean."),
    Input("variance", "The running variance.", domain=(0.1, 2)),
    outputs=(
        Output("batch_mean"),
        Output("batch_invstd"),
        Output("running_mean", updates="mean"),
        Output("running_variance", updates="variance"),
    ),
    signatures=signatures("T T int32 T T -> T T T T", T=FLOATS),
    shapes="W C, W C, W, C, C -> C, C, C, C",
    where="W >= 1",
    largest={"W": 4100},
    family="normalisation",
    attrs=(
        Attr("momentum", "float", 0.1, "The batch's share in the running statistics.", (), (0.7,)),
        channels.epsilon("eps"),
    ),
    formula=(
        "K = sum(sample_count)\n"
        "batch_mean = sum(total_sum) / K, v = sum(total_square_sum) / K - batch_mean ** 2\n"
        "batch_invstd = (v + eps) ** -0.5\n"
        "running_mean = (1 - momentum) * mean + momentum * batch_mean\n"
        "running_variance = (1 - momentum) * variance + momentum * v * K / (K - 1)"
    ),
    example=Example(([[4], [12]], [[10], [74]], [2, 2], [0], [1])),
    traits=(),
)
def sync_batch_norm_gather_stats(
    sums: Any, squares: Any, counts: Any, mean: Any, variance: Any, *, momentum: float, eps: float
) -> Any:
    """Join the sums of all devices into the batch's statistics, and move the running ones."""
    k = (counts * 1.0).sum()
    batch_mean = sums.sum(0) / k
    biased = squares.sum(0) / k - batch_mean * batch_mean
    return (
        batch_mean,
        inverse_root(biased, eps),
        (1 - momentum) * mean + momentum * batch_mean,
        (1 - momentum) * variance + momentum * (biased * (k / (k - 1))),
    )


@elementwise(
    Input("sum_dy", "The sum of the incoming gradient over a channel."),
    Input("sum_dy_dx_pad", "The sum of its products with the forward input."),
    Input("mean", "The forward mean."),
    Input("invert_std", _RSTD, domain=(0.5, 2)),
    outputs=("sum_dy_xmu", Output("y", "The gradient of the weight.")),
    family="normalisation",
    formula="sum_dy_xmu = sum_dy_dx_pad - sum_dy * mean\ny = sum_dy_xmu * invert_std",
    bound=DERIVED,
    example=Example(([1, 2], [5, 5], [3, 1], [2, 0.5])),
    traits=(),
)
@derived_bound
def sync_batch_norm_backward_reduce(sum_dy: Any, products: Any, mean: Any, rstd: Any) -> Any:
    """Centre the sum of a gradient's products with the input, and scale it for the weight."""
    centred = products - sum_dy * mean
    return centred, centred * rstd


@elementwise(
    Input("grad_output", "The incoming gradient."),
    Input("save_input", "The forward input."),
    Input("mean", "The forward mean."),
    Input("invstd", _RSTD, domain=(0.5, 2)),
    Input("weight", "The forward scale."),
    Input("mean_dy", "The mean of grad_output over the channel."),
    Input("mean_dy_xmu", "The mean of its products with the centred input."),
    outputs=("grad_input",),
    signatures=signatures("T T F F F F F -> T", T=FLOATS[1:], F=("float32",)),
    family="normalisation",
    formula=(
        "t = grad_output - mean_dy - (save_input - mean) * invstd * invstd * mean_dy_xmu\n"
        "grad_input = t * invstd * weight"
    ),
    bound=DERIVED,
    example=Example(([1, 0], [-1, 1], [0, 0], [1, 1], [2, 2], [0.25, 0.25], [-0.25, -0.25])),
    traits=(),
)
@derived_bound
def sync_batch_norm_backward_elemt(
    dy: Any, x: Any, mean: Any, rstd: Any, weight: Any, mean_dy: Any, mean_dy_xmu: Any
) -> Any:
    """Carry a gradient back through batch normalisation, given its means over all devices.

    The caller has spread the values of each channel to the shape of the gradient.
    """
    return (dy - mean_dy - (x - mean) * (rstd * rstd * mean_dy_xmu)) * rstd * weight
