// The functions that CANN keeps in libopapi_nn.so.
#include "api.h"
#include "opapi_nn.h"

using namespace aclcpu;

namespace {

bool is_float(const aclTensor* tensor) {
  const aclDataType dtype = dtype_of(tensor);
  return dtype == ACL_FLOAT || dtype == ACL_FLOAT16 || dtype == ACL_BF16;
}

// The kernel answers for null pointers, dtypes, ranks and the inputs' shapes. Past those checks
// CANN succeeds if the inputs are empty, and otherwise finds a wrong `out` only while it plans.
Call hardtanh_backward(const aclTensor* grad, const aclTensor* self, const aclScalar* min,
                       const aclScalar* max, aclTensor* out) {
  Call call{"hardtanh_grad", {self, grad}, {out}, {{"min_val", min}, {"max_val", max}}};
  if (!grad || !self || !out || !is_float(self) || !is_float(out)) return call;
  const Dims shape = shape_of(self);
  if (dtype_of(grad) != dtype_of(self) || shape.size > 8 || !(shape_of(grad) == shape)) return call;
  if (dtype_of(out) == dtype_of(self) && shape_of(out) == shape) return call;
  for (int axis = 0; axis < shape.size; ++axis) {
    if (shape.data[axis] == 0) return {nullptr, {}, {}};
  }
  call.refusal = ACLNN_ERR_INNER_NULLPTR;
  return call;
}

Call threshold_backward(const aclTensor* grad, const aclTensor* self, const aclScalar* threshold,
                        aclTensor* out) {
  if (value_of(threshold) == 0) return {"relu_grad", {grad, self}, {out}};
  return {"threshold_grad_v2_d", {grad, self}, {out}, {{"threshold", threshold}}};
}

// The sign of the result is that of the input only if the slope is not negative.
const aclTensor* leaky_input(const aclTensor* self, const aclScalar* slope, bool is_result) {
  if (is_result && value_of(slope) < 0) {
    fail(ACLNN_ERR_PARAM_INVALID, "selfIsResult needs a negativeSlope of at least 0");
  }
  return self;
}

const char* gelu_form(int64_t code) {
  if (code != 0 && code != 1) fail(ACLNN_ERR_PARAM_INVALID, "approximate must be 0 or 1");
  return code ? "tanh" : "none";
}

Attr loss_reduction(int64_t code) {
  if (code < 0 || code > 2) fail(ACLNN_ERR_PARAM_INVALID, "reduction must be 0, 1 or 2");
  return {"reduction", code == 0 ? "none" : code == 1 ? "mean" : "sum"};
}

Attr swish_scale(const aclScalar* beta) { return {"scale", beta ? double(value_of(beta)) : 1.0}; }

Operand trailing(const aclIntArray* dims, const aclTensor* input) {
  const Dims given = values_of(dims), shape = shape_of(input);
  const int64_t skip = shape.size - given.size;
  if (skip < 0 || !(given == Dims{shape.data + skip, given.size})) {
    fail(ACLNN_ERR_PARAM_INVALID, "normalizedShape is not the end of the input's shape");
  }
  return dims;
}

Operand optional(aclTensor* out) { return out ? Operand(out) : Operand::kScratch; }

// Every cubeMathType permits full precision, which is what the kernels have.
Call product(bool batched, const aclTensor* self, const aclTensor* mat2, aclTensor* out,
             int8_t mode) {
  if (mode < 0 || mode > 4) fail(ACLNN_ERR_PARAM_INVALID, "cubeMathType must be 0 to 4");
  return {batched ? "batch_mat_mul_v3" : "mat_mul_v3", {self, mat2}, {out}};
}

}  // namespace

// ---- Activations ----

ACLNN_UNARY(fast_gelu, FastGelu, "fast_gelu")
ACLNN_UNARY(gelu, Gelu, "gelu")
ACLNN_UNARY(hardsigmoid, Hardsigmoid, "hard_sigmoid")
ACLNN_UNARY(hardswish, Hardswish, "hard_swish")
ACLNN_UNARY(log_sigmoid, LogSigmoid, "log_sigmoid")
ACLNN_UNARY(mish, Mish, "mish")
ACLNN_UNARY(relu, Relu, "relu")
ACLNN_UNARY(sigmoid, Sigmoid, "sigmoid")
ACLNN_UNARY(silu, Silu, "swish")

ACLNN_OP(elu, Elu, const aclTensor* self, const aclScalar* alpha, const aclScalar* scale,
         const aclScalar* inputScale, aclTensor* out) {
  PLAN({"elu", {self}, {out}, {{"alpha", alpha}, {"scale", scale}, {"input_scale", inputScale}}});
}

ACLNN_OP(gelu_v2, GeluV2, const aclTensor* x, int64_t approximate, aclTensor* y) {
  PLAN({"gelu_v2", {x}, {y}, {{"approximate", gelu_form(approximate)}}});
}

ACLNN_OP(hardshrink, Hardshrink, const aclTensor* self, const aclScalar* lambd, aclTensor* out) {
  PLAN({"hard_shrink", {self}, {out}, {{"lambd", lambd}}});
}

ACLNN_OP(leaky_relu, LeakyRelu, const aclTensor* self, const aclScalar* negativeSlope,
         aclTensor* out) {
  PLAN({"leaky_relu", {self}, {out}, {{"negative_slope", negativeSlope}}});
}

ACLNN_OP(softplus, Softplus, const aclTensor* self, const aclScalar* beta,
         const aclScalar* threshold, aclTensor* out) {
  PLAN({"softplus_v2", {self}, {out}, {{"beta", beta}, {"threshold", threshold}}});
}

ACLNN_OP(softshrink, Softshrink, const aclTensor* self, const aclScalar* lambd, aclTensor* out) {
  PLAN({"softshrink", {self}, {out}, {{"lambd", lambd}}});
}

ACLNN_OP(swish, Swish, const aclTensor* self, const aclScalar* betaOptional, aclTensor* out) {
  PLAN({"swish", {self}, {out}, {swish_scale(betaOptional)}});
}

ACLNN_OP(threshold, Threshold, const aclTensor* self, const aclScalar* threshold,
         const aclScalar* value, aclTensor* out) {
  PLAN({"threshold_v2", {self, threshold, value}, {out}});
}

ACLNN_OP(swi_glu, SwiGlu, const aclTensor* x, int64_t dim, const aclTensor* out) {
  PLAN({"swi_glu", {x}, {out}, {{"dim", double(dim)}}});
}

// ---- Their gradients ----

ACLNN_OP(fast_gelu_backward, FastGeluBackward, const aclTensor* gradOutput, const aclTensor* self,
         aclTensor* gradInput) {
  PLAN({"fast_gelu_grad", {gradOutput, self}, {gradInput}});
}

ACLNN_OP(swi_glu_grad, SwiGluGrad, const aclTensor* yGrad, const aclTensor* x, int64_t dim,
         const aclTensor* out) {
  PLAN({"swi_glu_grad", {yGrad, x}, {out}, {{"dim", double(dim)}}});
}

ACLNN_OP(elu_backward, EluBackward, const aclTensor* gradOutput, const aclScalar* alpha,
         const aclScalar* scale, const aclScalar* inputScale, bool isResult,
         const aclTensor* selfOrResult, aclTensor* gradInput) {
  PLAN({"elu_grad_v2",
        {gradOutput, selfOrResult},
        {gradInput},
        {{"alpha", alpha},
         {"scale", scale},
         {"input_scale", inputScale},
         {"is_result", double(isResult)}}});
}

ACLNN_OP(gelu_backward, GeluBackward, const aclTensor* gradOutput, const aclTensor* self,
         aclTensor* gradInput) {
  PLAN({"gelu_grad", {gradOutput, self, self}, {gradInput}});
}

ACLNN_OP(gelu_backward_v2, GeluBackwardV2, const aclTensor* gradOutput, const aclTensor* self,
         char* approximate, aclTensor* gradInput) {
  PLAN({"gelu_grad_v2", {gradOutput, self}, {gradInput}, {{"approximate", approximate}}});
}

ACLNN_OP(hardshrink_backward, HardshrinkBackward, const aclTensor* gradOutput,
         const aclTensor* self, const aclScalar* lambd, aclTensor* gradInput) {
  PLAN({"hard_shrink_grad", {gradOutput, self}, {gradInput}, {{"lambd", lambd}}});
}

ACLNN_OP(hardsigmoid_backward, HardsigmoidBackward, const aclTensor* gradOutput,
         const aclTensor* self, aclTensor* out) {
  PLAN({"hard_sigmoid_grad", {gradOutput, self}, {out}});
}

ACLNN_OP(hardswish_backward, HardswishBackward, const aclTensor* gradOutput, const aclTensor* self,
         aclTensor* out) {
  PLAN({"hard_swish_grad", {gradOutput, self}, {out}});
}

ACLNN_OP(hardtanh_backward, HardtanhBackward, const aclTensor* gradOutput, const aclTensor* self,
         const aclScalar* min, const aclScalar* max, aclTensor* out) {
  PLAN(hardtanh_backward(gradOutput, self, min, max, out));
}

ACLNN_OP(leaky_relu_backward, LeakyReluBackward, const aclTensor* gradOutput, const aclTensor* self,
         const aclScalar* negativeSlope, bool selfIsResult, aclTensor* out) {
  PLAN({"leaky_relu_grad",
        {gradOutput, leaky_input(self, negativeSlope, selfIsResult)},
        {out},
        {{"negative_slope", negativeSlope}}});
}

ACLNN_OP(mish_backward, MishBackward, const aclTensor* gradOutput, const aclTensor* self,
         aclTensor* gradInput) {
  PLAN({"mish_grad", {gradOutput, self}, {gradInput}});
}

ACLNN_OP(sigmoid_backward, SigmoidBackward, const aclTensor* gradOutput, const aclTensor* output,
         aclTensor* gradInput) {
  PLAN({"sigmoid_grad", {output, gradOutput}, {gradInput}});
}

ACLNN_OP(silu_backward, SiluBackward, const aclTensor* gradOutput, const aclTensor* self,
         aclTensor* gradInput) {
  PLAN({"silu_grad", {gradOutput, self}, {gradInput}});
}

ACLNN_OP(softplus_backward, SoftplusBackward, const aclTensor* gradOutput, const aclTensor* self,
         const aclScalar* beta, const aclScalar* threshold, aclTensor* gradInput) {
  PLAN({"softplus_v2_grad",
        {gradOutput, self},
        {gradInput},
        {{"beta", beta}, {"threshold", threshold}}});
}

ACLNN_OP(softshrink_backward, SoftshrinkBackward, const aclTensor* gradOutput,
         const aclTensor* self, const aclScalar* lambda, aclTensor* gradInput) {
  PLAN({"soft_shrink_grad", {gradOutput, self}, {gradInput}, {{"lambd", lambda}}});
}

ACLNN_OP(swish_backward, SwishBackward, const aclTensor* gradOutput, const aclTensor* self,
         const aclScalar* betaOptional, aclTensor* gradInput) {
  PLAN({"swish_grad", {gradOutput, self, self}, {gradInput}, {swish_scale(betaOptional)}});
}

ACLNN_OP(threshold_backward, ThresholdBackward, const aclTensor* gradOutput, const aclTensor* self,
         const aclScalar* threshold, aclTensor* out) {
  PLAN(threshold_backward(gradOutput, self, threshold, out));
}

// ---- Softmax and normalisations ----

ACLNN_OP(softmax, Softmax, const aclTensor* self, int64_t dim, aclTensor* out) {
  PLAN({"softmax_v2", {self}, {out}, {{"axes", double(dim)}}});
}

ACLNN_OP(softmax_backward, SoftmaxBackward, const aclTensor* gradOutput, const aclTensor* output,
         int64_t dim, aclTensor* out) {
  PLAN({"softmax_grad", {output, gradOutput}, {out}, {{"axes", double(dim)}}});
}

ACLNN_OP(logsoftmax, LogSoftmax, const aclTensor* self, int64_t dim, aclTensor* out) {
  PLAN({"log_softmax_v2", {self}, {out}, {{"axes", double(dim)}}});
}

ACLNN_OP(logsoftmax_backward, LogSoftmaxBackward, const aclTensor* gradOutput,
         const aclTensor* output, int64_t dim, aclTensor* out) {
  PLAN({"log_softmax_grad", {gradOutput, output}, {out}, {{"axis", double(dim)}}});
}

ACLNN_OP(layer_norm, LayerNorm, const aclTensor* input, const aclIntArray* normalizedShape,
         const aclTensor* weightOptional, const aclTensor* biasOptional, double eps, aclTensor* out,
         aclTensor* meanOutOptional, aclTensor* rstdOutOptional) {
  PLAN({"layer_norm_v4",
        {input, trailing(normalizedShape, input), weightOptional, biasOptional},
        {out, optional(meanOutOptional), optional(rstdOutOptional)},
        {{"epsilon", eps}}});
}

ACLNN_OP(rms_norm, RmsNorm, const aclTensor* x, const aclTensor* gamma, double epsilon,
         aclTensor* yOut, aclTensor* rstdOut) {
  PLAN({"rms_norm", {x, gamma}, {yOut, rstdOut}, {{"epsilon", epsilon}}});
}

ACLNN_OP(add_rms_norm, AddRmsNorm, const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma,
         double epsilon, const aclTensor* yOut, const aclTensor* rstdOut, const aclTensor* xOut) {
  PLAN({"add_rms_norm", {x1, x2, gamma}, {yOut, rstdOut, xOut}, {{"epsilon", epsilon}}});
}

ACLNN_OP(rms_norm_grad, RmsNormGrad, const aclTensor* dy, const aclTensor* x, const aclTensor* rstd,
         const aclTensor* gamma, const aclTensor* dxOut, const aclTensor* dgammaOut) {
  PLAN({"rms_norm_grad", {dy, x, rstd, gamma}, {dxOut, dgammaOut}});
}

// ---- Indexing, losses, matrix products and optimisers ----

ACLNN_OP(gather_v2, GatherV2, const aclTensor* self, int64_t dim, const aclTensor* index,
         aclTensor* out) {
  PLAN({"gather_v2", {self, index, axis(dim)}, {out}});
}

ACLNN_OP(mse_loss, MseLoss, const aclTensor* self, const aclTensor* target, int64_t reduction,
         aclTensor* out) {
  PLAN({"mse_loss", {self, target}, {out}, {loss_reduction(reduction)}});
}

ACLNN_OP(mse_loss_backward, MseLossBackward, const aclTensor* gradOutput, const aclTensor* self,
         const aclTensor* target, int64_t reduction, aclTensor* out) {
  PLAN({"mse_loss_grad", {self, target, gradOutput}, {out}, {loss_reduction(reduction)}});
}

ACLNN_OP(mm, Mm, const aclTensor* self, const aclTensor* mat2, aclTensor* out,
         int8_t cubeMathType) {
  PLAN(product(false, self, mat2, out, cubeMathType));
}

ACLNN_OP(matmul, Matmul, const aclTensor* self, const aclTensor* mat2, aclTensor* out,
         int8_t cubeMathType) {
  PLAN(product(shape_of(self).size > 2 || shape_of(mat2).size > 2, self, mat2, out, cubeMathType));
}

ACLNN_OP(apply_adam_w, ApplyAdamW, aclTensor* varRef, aclTensor* mRef, aclTensor* vRef,
         const aclTensor* beta1Power, const aclTensor* beta2Power, const aclTensor* lr,
         const aclTensor* weightDecay, const aclTensor* beta1, const aclTensor* beta2,
         const aclTensor* eps, const aclTensor* grad, const aclTensor* maxGradNormOptional,
         bool amsgrad, bool maximize) {
  PLAN({"apply_adam_w",
        {varRef, mRef, vRef, beta1Power, beta2Power, lr, weightDecay, beta1, beta2, eps, grad,
         maxGradNormOptional},
        {varRef, mRef, vRef},
        {{"amsgrad", double(amsgrad)}, {"maximize", double(maximize)}}});
}
