// The functions of libopapi_nn.so that have logic of their own. The others are generated.
#include "opapi_nn.h"

using namespace aclcpu;

namespace {

bool is_float(const aclTensor* tensor) {
  const aclDataType dtype = dtype_of(tensor);
  return dtype == ACL_FLOAT || dtype == ACL_FLOAT16 || dtype == ACL_BF16;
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

// The kernel answers for null pointers, dtypes, ranks and the inputs' shapes. Past those checks
// CANN succeeds if the inputs are empty, and otherwise finds a wrong `out` only while it plans.
Call by_hand::aclnnHardtanhBackward(const aclTensor* grad, const aclTensor* self,
                                    const aclScalar* min, const aclScalar* max, aclTensor* out) {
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

Call by_hand::aclnnThresholdBackward(const aclTensor* grad, const aclTensor* self,
                                     const aclScalar* threshold, aclTensor* out) {
  if (__builtin_fabsl(value_of(threshold)) <= 0x1p-23L) return {"relu_grad", {grad, self}, {out}};
  return {"threshold_grad_v2_d", {grad, self}, {out}, {{"threshold", threshold}}};
}

Call by_hand::aclnnHardshrink(const aclTensor* self, const aclScalar* lambd, aclTensor* out) {
  const double value = value_of(lambd);
  return {"hard_shrink", {self}, {out}, {{"lambd", value < 0 ? 0.0 : value}}};
}

Call by_hand::aclnnLeakyReluBackward(const aclTensor* grad, const aclTensor* self,
                                     const aclScalar* slope, bool is_result, aclTensor* out) {
  // The sign of the result is that of the input only if the slope is not negative.
  if (is_result && value_of(slope) < 0) {
    fail(ACLNN_ERR_PARAM_INVALID, "selfIsResult needs a negativeSlope of at least 0");
  }
  return {"leaky_relu_grad", {grad, self}, {out}, {{"negative_slope", slope}}};
}

Call by_hand::aclnnGeluV2(const aclTensor* x, int64_t approximate, aclTensor* y) {
  if (approximate != 0 && approximate != 1) {
    fail(ACLNN_ERR_PARAM_INVALID, "approximate must be 0 or 1");
  }
  return {"gelu_v2", {x}, {y}, {{"approximate", approximate ? "tanh" : "none"}}};
}

Call by_hand::aclnnSwish(const aclTensor* self, const aclScalar* beta, aclTensor* out) {
  return {"swish", {self}, {out}, {swish_scale(beta)}};
}

Call by_hand::aclnnSwishBackward(const aclTensor* grad, const aclTensor* self,
                                 const aclScalar* beta, aclTensor* out) {
  return {"swish_grad", {grad, self, self}, {out}, {swish_scale(beta)}};
}

Call by_hand::aclnnFusedCrossEntropyLossWithMaxSum(const aclTensor* top, const aclTensor* total,
                                                   const aclTensor* chosen, float smoothing,
                                                   const aclTensor* input, const aclTensor* weight,
                                                   const aclTensor* logits, aclTensor* loss,
                                                   aclTensor* softmax) {
  if (smoothing != 0) fail(ACLNN_ERR_PARAM_INVALID, "labelSmoothing must be 0");
  return {"fused_cross_entropy_loss_with_max_sum",
          {top, total, chosen, input, weight, logits},
          {loss, optional(softmax)}};
}

Call by_hand::aclnnLayerNorm(const aclTensor* input, const aclIntArray* normalized_shape,
                             const aclTensor* weight, const aclTensor* bias, double eps,
                             aclTensor* out, aclTensor* mean, aclTensor* rstd) {
  return {"layer_norm_v4",
          {input, trailing(normalized_shape, input), weight, bias},
          {out, optional(mean), optional(rstd)},
          {{"epsilon", eps}}};
}

Call by_hand::aclnnMseLoss(const aclTensor* self, const aclTensor* target, int64_t reduction,
                           aclTensor* out) {
  return {"mse_loss", {self, target}, {out}, {loss_reduction(reduction)}};
}

Call by_hand::aclnnMseLossBackward(const aclTensor* grad, const aclTensor* self,
                                   const aclTensor* target, int64_t reduction, aclTensor* out) {
  return {"mse_loss_grad", {self, target, grad}, {out}, {loss_reduction(reduction)}};
}

Call by_hand::aclnnMm(const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t mode) {
  return product(false, self, mat2, out, mode);
}

Call by_hand::aclnnMatmul(const aclTensor* self, const aclTensor* mat2, aclTensor* out,
                          int8_t mode) {
  return product(shape_of(self).size > 2 || shape_of(mat2).size > 2, self, mat2, out, mode);
}
