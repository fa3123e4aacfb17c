"""The functions that rows could name in release 0.1.0. A golden judged the rows of any other."""

# A star marks those that also had a form that works in place.
_ACLNN = """
Abs* Acos* Add* AddRmsNorm Addcdiv* Addcmul* Adds* All* Amax* Amin* Any* ApplyAdamW ArgMax* ArgMin*
Asin* Atan* Atanh* BatchMatMul BitwiseAndScalar* BitwiseAndTensor* BitwiseAndTensorOut* BitwiseNot*
BitwiseOrScalar* BitwiseOrTensor* BitwiseXorScalar* BitwiseXorTensor* Cast* Cat Ceil* Clamp*
ClampTensor* Cos* Cumsum* CumsumV2* Div* Elu* EluBackward EqTensor* Erf* Erfc* Exp* Expm1* FastGelu*
FastGeluBackward FastLayerNorm Floor* FloorDivide* FmodTensor* GatherV2* Gcd* GeTensor* Gelu*
GeluBackward GeluBackwardV2 GeluV2 GtTensor* Hardshrink* HardshrinkBackward Hardsigmoid*
HardsigmoidBackward Hardswish* HardswishBackward Hardtanh* HardtanhBackward IsFinite* IsInf
IsNegInf* IsPosInf* LayerNorm LeTensor* LeakyRelu* LeakyReluBackward Lerp* Log* Log1p* LogSigmoid*
LogSoftmax* LogSoftmaxBackward LogSumExp* LogicalAnd* LogicalNot* LogicalOr* LtTensor* Matmul Max*
MaxV2* Maximum* Mean* Minimum* Mish* MishBackward Mm MseLoss* MseLossBackward Mul* Muls* NanToNum*
NeTensor* Neg* Permute* PowTensorTensor* ProdDim* ReduceSum* Relu* RemainderTensorTensor* RmsNorm
RmsNormGrad Round* RoundDecimals* Rsqrt* SWhere Sigmoid* SigmoidBackward Sign* Signbit* Silu*
SiluBackward Sin* Softmax* SoftmaxBackward Softplus* SoftplusBackward Softshrink* SoftshrinkBackward
Sqrt* Square* Sub* Sum SwiGlu SwiGluGrad Swish* SwishBackward Tanh* TanhBackward Threshold*
ThresholdBackward Trunc*
"""
_TORCH_METHODS = """
abs* absolute* acos* add* addcdiv* addcmul* amax amin argmax argmin asin* atan* atanh* bitwise_and*
bitwise_not* bitwise_or* bitwise_xor* bmm ceil* clamp* clip* cos* cumsum* diagonal div* eq* erf*
erfc* exp* expm1* floor* floor_divide* fmod* gcd* ge* greater* greater_equal* gt* index_select
isfinite isinf isnan isneginf isposinf le* lerp* less* less_equal* log* log1p* log_softmax
logical_and* logical_not* logical_or* logsumexp lt* matmul maximum mean minimum mm mul* multiply*
ne* neg* negative* not_equal* permute pow* prod relu* remainder* round* rsqrt* sigmoid* sign*
signbit sin* softmax sqrt* square* sub* sum tanh* trunc*
"""
_TORCH_FUNCTIONAL = """
elu gelu hardshrink hardsigmoid hardswish hardtanh layer_norm leaky_relu log_softmax logsigmoid mish
mse_loss prelu relu rms_norm sigmoid silu softmax softplus softshrink tanh threshold
"""


def _spelled(words: str, plain: str, in_place: str | None = None) -> set[str]:
    names = {plain.format(word.rstrip("*")) for word in words.split()}
    starred = (word[:-1] for word in words.split() if word.endswith("*"))
    return names | set(map(in_place.format, starred)) if in_place else names


FIRST_FUNCTIONS = frozenset(
    _spelled(_ACLNN, "aclnn{}", "aclnnInplace{}")
    | _spelled(_TORCH_METHODS, "torch.Tensor.{}", "torch.Tensor.{}_")
    | _spelled(f"{_TORCH_METHODS} cat where", "torch.{}")
    | _spelled(_TORCH_FUNCTIONAL, "torch.nn.functional.{}")
)
