"""The contracts of release 0.1.0.

Any other name may be one that a user's plug-in had first, and the plug-in keeps it.
"""

import opref
from opref import Operator

_NAMES = """
abs acos adamw_update add add_n add_rms_norm addcdiv addcmul adds apply_adam_w
apply_gradient_descent arg_max_v2 arg_min asin atan atanh batch_mat_mul_v3 bias_add bitwise_and
bitwise_or bitwise_xor cast ceil clip_by_value clip_by_value_v2 concat_d cos cumsum diagonal div
div_no_nan elu elu_grad elu_grad_v2 equal erf erfc exp expm1 fast_gelu fast_gelu_grad floor
floor_div floor_mod gather_v2 gcd gelu gelu_grad gelu_grad_v2 gelu_v2 greater greater_equal
hard_shrink hard_shrink_grad hard_sigmoid hard_sigmoid_grad hard_swish hard_swish_grad hardtanh
hardtanh_grad invert is_finite is_inf is_nan is_neg_inf is_pos_inf isfinite isinf isnan l2_loss
layer_norm_v3 layer_norm_v4 leaky_relu leaky_relu_grad lerp less less_equal log log1p log_sigmoid
log_sigmoid_grad log_softmax_grad log_softmax_v2 logical_and logical_not logical_or mat_mul_v3
maximum minimum mish mish_grad mod mp_adamw_update mse_loss mse_loss_grad mul muls
multi_adamw_update multi_mp_adamw_update nan_to_num neg not_equal pow prelu rand_zipfian real_div
reduce_all reduce_any reduce_log_sum_exp reduce_max reduce_mean reduce_min reduce_prod reduce_sum
relu relu_grad rms_norm rms_norm_grad round rsqrt rsqrt_grad select select_v2 sigmoid sigmoid_grad
sign signbit silu_grad sin soft_shrink_grad softmax_grad softmax_v2 softplus softplus_v2
softplus_v2_grad softshrink sqrt sqrt_grad square square_sum_all squared_difference sub swi_glu
swi_glu_grad swish swish_grad tanh tanh_grad threshold_grad_v2_d threshold_v2 transpose trunc
uniform_like
"""
FIRST_CONTRACTS = frozenset(_NAMES.split())


def name_clash(op: Operator) -> str | None:
    """Why the functions and kernels of the later contract with this name are not for `op`."""
    bundled = opref.operators().get(op.name)
    if bundled is None or op.name in FIRST_CONTRACTS or _meaning(op) == _meaning(bundled):
        return None
    return f"this {op.name} is a plug-in's own, and the backend's is the bundled contract"


def _meaning(op: Operator) -> object:
    """What is the same in the copies that a profile or a pickle makes."""
    return op.formula, [part.name for part in op.inputs]
