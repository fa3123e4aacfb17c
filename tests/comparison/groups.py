"""The rows of the page's table: like operators, and why they keep a stated bound."""

from comparison.formulas import FORMULAS

_REASONS = {
    "acos asin atan atanh cos erf erfc expm1 log1p sin sqrt tanh sigmoid": (
        "The same bound, which also holds where a result overflows or is a zero"
    ),
    "exp log pow": "Tighter on purpose, and it holds where a result overflows",
    "rsqrt rsqrt_grad": "Tighter: one root, and no general power",
    "div div_no_nan real_div sqrt_grad round": "Rules on overflow and on zeros",
    "hard_sigmoid_grad leaky_relu_grad": "Wider on purpose: more than one rounding",
    "log_sigmoid_grad softplus_v2_grad": "Wider on purpose: the slope's error is absolute",
    "elu log_sigmoid mish softplus softplus_v2": "Tighter in places, and it may not overflow",
    "fast_gelu gelu gelu_v2 hard_sigmoid hard_swish swish swi_glu": (
        "A gate saturates, and its product may not overflow"
    ),
    "fast_gelu_grad gelu_grad gelu_grad_v2 mish_grad silu_grad swish_grad swi_glu_grad": (
        "Tighter on purpose where the sigmoid saturates"
    ),
    "elu_grad elu_grad_v2 hard_swish_grad sigmoid_grad tanh_grad": (
        "Tighter on purpose, and an overflow must be an infinity"
    ),
    "addcdiv addcmul apply_gradient_descent": "An overflow must be an infinity",
    "lerp": "It admits the infinities of three forms",
    "mse_loss mse_loss_grad squared_difference": "Tighter on purpose: a difference rounds once",
    "add_n cumsum l2_loss reduce_prod reduce_sum square_sum_all": (
        "Only the overflows that some order reaches pass"
    ),
    "reduce_mean": "It may not overflow",
    "batch_mat_mul_v3 mat_mul_v3": "Only the overflows that some order reaches pass; HF32",
    "log_softmax_v2 reduce_log_sum_exp softmax_v2": "Tighter on purpose for large logits",
    "layer_norm_v3 layer_norm_v4": "Tighter on purpose for a large mean",
    "log_softmax_grad rms_norm_grad": "Tighter, and an infinite input must give NaN",
    "add_rms_norm apply_adam_w rms_norm softmax_grad": "Replaced: the contract's bound is derived",
    "adamw_update mp_adamw_update multi_adamw_update multi_mp_adamw_update": (
        "Close, but slower on long lists, and it leaves more open on purpose"
    ),
}
GROUPS = {tuple(names.split()): reason for names, reason in _REASONS.items()}
_OTHERS = sorted(FORMULAS.keys() - {name for names in GROUPS for name in names})
GROUPS[tuple(_OTHERS)] = "Exact already, with rules on zeros, ties and overflow"
