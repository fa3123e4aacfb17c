"""The aclnn functions that run the bundled contracts. `_aclnn_apis` reads this."""

# One entry a line: the API, the contract, then the C parameters up to workspaceSize.
#   name         an aclTensor*; with `:K`, the C type that `C_TYPES` gives for K
#   name=x       is the contract's input or attribute x; `/f` converts it by `CONVERSIONS[f]`
#   name=1       must be this constant for the contract to apply
#   name>0       is output 0, or for an aclDataType, that output's dtype
# After a semicolon come inputs that the API lacks, as `y~x` (a filler like x) or `axes~all`;
# attributes that make no difference, as `~N`; and `floats` if the entry is for floats alone.
# Invalid calls are passed on only where the API is known to refuse them. `?x` says that it accepts
# NULL for the input x; `strict`, that it refuses other dtypes where most APIs convert them; and
# `late`, that it finds a wrong output only while it plans, and then answers 561103.
# Any other attribute must have its default. Of several entries, the first that fits is used.
TABLE = """
Relu               relu                self=x out>0
Sigmoid            sigmoid             self=x out>0
Mish               mish                self=x out>0
Hardswish          hard_swish          self=x out>0
Tanh               tanh                self=x out>0
Abs                abs                 self=x out>0
Neg                neg                 self=x out>0
Sqrt               sqrt                self=x out>0
Exp                exp                 self=x out>0
Log                log                 self=x out>0
IsFinite           is_finite           self=x out>0
IsInf              is_inf              x=x out>0
Hardtanh           hardtanh            self=x clipValueMin:S=min_val clipValueMax:S=max_val out>0
HardtanhBackward   hardtanh_grad       gradOutput=grad self=result min:S=min_val max:S=max_val \
                                       out>0; strict late
Clamp              clip_by_value_v2    self=x clipValueMin:S=clip_value_min \
                                       clipValueMax:S=clip_value_max out>0; ?clip_value_min \
                                       ?clip_value_max
Hardtanh           clip_by_value_v2    self=x clipValueMin:S=clip_value_min \
                                       clipValueMax:S=clip_value_max out>0
ClampTensor        clip_by_value_v2    self=x clipValueMin=clip_value_min \
                                       clipValueMax=clip_value_max out>0; ?clip_value_min \
                                       ?clip_value_max
Threshold          threshold_v2        self=x threshold:S=threshold value:S=value out>0
ThresholdBackward  relu_grad           gradOutput=gradients self=features threshold:S=0 out>0
ThresholdBackward  threshold_grad_v2_d gradOutput=gradOutput self=self \
                                       threshold:S=threshold/nonzero out>0
LeakyRelu          leaky_relu          self=x negativeSlope:S=negative_slope out>0
LeakyReluBackward  leaky_relu_grad     gradOutput=gradients self=features \
                                       negativeSlope:S=negative_slope selfIsResult:b=0 out>0
Elu                elu                 self=x alpha:S=alpha scale:S=scale \
                                       inputScale:S=input_scale out>0
EluBackward        elu_grad_v2         gradOutput=grads alpha:S=alpha scale:S=scale \
                                       inputScale:S=input_scale isResult:b=is_result \
                                       selfOrResult=activations gradInput>0
EluBackward        elu_grad            gradOutput=grads alpha:S=1 scale:S=1 inputScale:S=1 \
                                       isResult:b=1 selfOrResult=activations gradInput>0
Gelu               gelu                self=x out>0
GeluBackward       gelu_grad           gradOutput=dy self=x gradInput>0; y~x
GeluV2             gelu_v2             x=x approximate:i=approximate/gelu y>0
GeluBackwardV2     gelu_grad_v2        gradOutput=dy self=x approximate:s=approximate gradInput>0
Silu               swish               self=x out>0
Swish              swish               self=x betaOptional:S=scale out>0
SiluBackward       silu_grad           gradOutput=dy self=x gradInput>0
SwishBackward      swish_grad          gradOutput=grad self=x betaOptional:S=scale gradInput>0; y~x
SigmoidBackward    sigmoid_grad        gradOutput=dy output=y gradInput>0
TanhBackward       tanh_grad           gradOutput=dy output=y gradInput>0
Softplus           softplus_v2         self=x beta:S=beta threshold:S=threshold out>0
SoftplusBackward   softplus_v2_grad    gradOutput=input_gradients self=input_features beta:S=beta \
                                       threshold:S=threshold gradInput>0
HardswishBackward  hard_swish_grad     gradOutput=grad_output self=self out>0
Hardsigmoid        hard_sigmoid        self=input_x out>0
HardsigmoidBackward hard_sigmoid_grad  gradOutput=grads self=input_x out>0
MishBackward       mish_grad           gradOutput=grad self=x gradInput>0
Hardshrink         hard_shrink         self=self lambd:S=lambd out>0
Softshrink         softshrink          self=x lambd:S=lambd out>0
HardshrinkBackward hard_shrink_grad    gradOutput=gradients self=features lambd:S=lambd gradInput>0
SoftshrinkBackward soft_shrink_grad    gradOutput=input_grad self=input_x lambda:S=lambd gradInput>0
Add                add                 self=x1 other=x2 alpha:S=1 out>0
Sub                sub                 self=x1 other=x2 alpha:S=1 out>0
Mul                mul                 self=x1 other=x2 out>0
Div                real_div            self=x1 other=x2 out>0
Div                div                 self=x1 other=x2 out>0; floats
Cast               cast                self=x dtype:T=dst_type out>0
Softmax            softmax_v2          self=x dim:i=axes/single out>0
SoftmaxBackward    softmax_grad        gradOutput=grad_softmax output=softmax \
                                       dim:i=axes/single out>0
LogSoftmax         log_softmax_v2      self=logits dim:i=axes/single out>0
LogSoftmaxBackward log_softmax_grad    gradOutput=grad output=x dim:i=axis/single out>0
LayerNorm          layer_norm_v4       input=x normalizedShape:A=normalized_shape/trailing \
                                       weightOptional=gamma biasOptional=beta eps:d=epsilon \
                                       out>0 meanOutOptional>1 rstdOutOptional>2
RmsNorm            rms_norm            x=x gamma=gamma epsilon:d=epsilon yOut>0 rstdOut>1
ReduceSum          reduce_sum          self=x dims:A=axes/axes keepDims:b=keep_dims dtype:T>0 \
                                       out>0; ~noop_with_empty_axes
Mean               reduce_mean         self=x dim:A=axes/axes keepDim:b=keep_dims dtype:T>0 \
                                       out>0; ~noop_with_empty_axes
Amax               reduce_max          self=x dim:A=axes/axes keepDim:b=keep_dims \
                                       out>0; ~noop_with_empty_axes
Max                reduce_max          self=x out>0; axes~all ~noop_with_empty_axes
Matmul             mat_mul_v3          self=x1 mat2=x2 out>0 cubeMathType:i8=0; ~offset_x
Mm                 mat_mul_v3          self=x1 mat2=x2 out>0 cubeMathType:i8=0; ~offset_x
Matmul             batch_mat_mul_v3    self=x1 mat2=x2 out>0 cubeMathType:i8=0; ~offset_x
Cat                concat_d            tensors:L=x dim:i=concat_dim out>0; ~N
ApplyAdamW         apply_adam_w        varRef=var>0 mRef=m>1 vRef=v>2 beta1Power=beta1_power \
                                       beta2Power=beta2_power lr=lr weightDecay=weight_decay \
                                       beta1=beta1 beta2=beta2 eps=epsilon grad=grad \
                                       maxGradNormOptional=max_grad_norm amsgrad:b=amsgrad \
                                       maximize:b=maximize
Acos               acos                input=x out>0
Asin               asin                self=x out>0
Atan               atan                input=x out>0
Atanh              atanh               input=x out>0
Sin                sin                 self=x out>0
Cos                cos                 input=x out>0
Ceil               ceil                self=x out>0
Floor              floor               self=x out>0
Trunc              trunc               self=input_x out>0
Round              round               self=x out>0
RoundDecimals      round               self=x decimals:i=decimals out>0
Erf                erf                 self=x out>0
Erfc               erfc                self=x out>0
Expm1              expm1               self=x out>0
Log1p              log1p               self=x out>0
Rsqrt              rsqrt               self=x out>0
Square             square              self=x out>0
Sign               sign                self=x result>0
Signbit            signbit             self=x out>0
IsPosInf           is_pos_inf          self=x out>0
IsNegInf           is_neg_inf          self=x out>0
LogicalNot         logical_not         self=x out>0
BitwiseNot         invert              self=x out>0
NanToNum           nan_to_num          self=x nan:f=nan posinf:f=posinf neginf:f=neginf out>0
Adds               adds                self=x other:S=value alpha:S=1 out>0; floats
Muls               muls                self=x other:S=value out>0; floats
LogSigmoid         log_sigmoid         self=x out>0
FastGelu           fast_gelu           self=x out>0
FastGeluBackward   fast_gelu_grad      gradOutput=dy self=x gradInput>0
SwiGlu             swi_glu             x=x dim:i=dim out>0
SwiGluGrad         swi_glu_grad        yGrad=y_grad x=x dim:i=dim out>0
FloorDivide        floor_div           self=x1 other=x2 out>0
RemainderTensorTensor floor_mod        self=x1 other=x2 out>0
FmodTensor         mod                 self=x1 other=x2 out>0
PowTensorTensor    pow                 self=x1 exponent=x2 out>0
Maximum            maximum             self=x1 other=x2 out>0
Minimum            minimum             self=x1 other=x2 out>0
EqTensor           equal               self=x1 other=x2 out>0
NeTensor           not_equal           self=x1 other=x2 out>0
GtTensor           greater             self=x1 other=x2 out>0
GeTensor           greater_equal       self=x1 other=x2 out>0
LtTensor           less                self=x1 other=x2 out>0
LeTensor           less_equal          self=x1 other=x2 out>0
LogicalAnd         logical_and         self=x1 other=x2 out>0
LogicalOr          logical_or          self=x1 other=x2 out>0
BitwiseAndTensor   bitwise_and         self=x1 other=x2 out>0
BitwiseOrTensor    bitwise_or          self=x1 other=x2 out>0
BitwiseXorTensor   bitwise_xor         self=x1 other=x2 out>0
Gcd                gcd                 self=x1 other=x2 out>0
SWhere             select_v2           condition=condition self=x1 other=x2 out>0
Lerp               lerp                self=start end=end weight=weight out>0
Addcmul            addcmul             self=input_data tensor1=x1 tensor2=x2 value:S=value out>0
Addcdiv            addcdiv             self=input_data tensor1=x1 tensor2=x2 value:S=value out>0
Sum                add_n               tensors:L=x out>0; ~N
Amin               reduce_min          self=x dim:A=axes/axes keepDim:b=keep_dims out>0; \
                                       ~noop_with_empty_axes
All                reduce_all          self=x dim:A=axes/axes keepdim:b=keep_dims out>0
Any                reduce_any          self=x dim:A=axes/axes keepdim:b=keep_dims out>0
LogSumExp          reduce_log_sum_exp  self=x dim:A=axes/axes keepDim:b=keep_dims out>0; \
                                       ~noop_with_empty_axes
ProdDim            reduce_prod         self=x dim:i=axes keepDim:b=keep_dims dtype:T>0 out>0; \
                                       ~noop_with_empty_axes
ArgMax             arg_max_v2          self=x dim:i=dimension keepdim:b=0 out>0; ~dtype
ArgMin             arg_min             self=x dim:i=dimension keepdim:b=0 out>0; ~dtype
Cumsum             cumsum              self=x dim:i=axis dtype:T>0 out>0
CumsumV2           cumsum              self=x dim:i=axis exclusive:b=exclusive reverse:b=reverse \
                                       out>0
Permute            transpose           self=x dims:A=perm out>0
GatherV2           gather_v2           self=x dim:i=axis index=indices out>0
MseLoss            mse_loss            self=predict target=label reduction:i=reduction/loss out>0
MseLossBackward    mse_loss_grad       gradOutput=dout self=predict target=label \
                                       reduction:i=reduction/loss out>0
AddRmsNorm         add_rms_norm        x1=x1 x2=x2 gamma=gamma epsilon:d=epsilon yOut>0 rstdOut>1 \
                                       xOut>2
RmsNormGrad        rms_norm_grad       dy=dy x=x rstd=rstd gamma=gamma dxOut>0 dgammaOut>1
"""

# Further functions for the same contracts. They run only for a row that names them.
NAMED_TABLE = """
BatchMatMul        batch_mat_mul_v3    self=x1 mat2=x2 out>0 cubeMathType:i8=0; ~offset_x
BitwiseAndTensorOut bitwise_and        self=x1 other=x2 out>0
BitwiseAndScalar   bitwise_and         self=x1 other:S=x2 out>0
BitwiseOrScalar    bitwise_or          self=x1 other:S=x2 out>0
BitwiseXorScalar   bitwise_xor         self=x1 other:S=x2 out>0
FastLayerNorm      layer_norm_v4       input=x normalizedShape:A=normalized_shape/trailing \
                                       weightOptional=gamma biasOptional=beta eps:d=epsilon \
                                       out>0 meanOutOptional>1 rstdOutOptional>2
MaxV2              reduce_max          self=x dims:A=axes keepDims:b=keep_dims \
                                       noopWithEmptyDims:b=noop_with_empty_axes out>0
"""
