// The functions that CANN keeps in libopapi_math.so.
#include "api.h"
#include "opapi_math.h"

using namespace aclcpu;

namespace {

// self + sign * alpha * other
Call scaled_sum(int sign, const aclTensor* self, const aclTensor* other, const aclScalar* alpha,
                aclTensor* out) {
  if (value_of(alpha) == 1) return {sign > 0 ? "add" : "sub", {self, other}, {out}};
  return {"addcmul", {self, other, alpha, {Operand::kNumber, sign * 1.0L}}, {out}};
}

// A missing bound is no bound. Numbers saturate, so infinity serves for integers too.
template <class Bound>
Call clamp(const aclTensor* self, const Bound* low, const Bound* high, aclTensor* out) {
  if (!low && !high) fail(ACLNN_ERR_PARAM_NULLPTR, "both bounds are NULL");
  const Operand bottom(Operand::kNumber, -__builtin_infl()),
      top(Operand::kNumber, __builtin_infl());
  return {
      "clip_by_value_v2", {self, low ? Operand(low) : bottom, high ? Operand(high) : top}, {out}};
}

Call hardtanh(const aclTensor* self, const aclScalar* low, const aclScalar* high, aclTensor* out) {
  const aclDataType dtype = dtype_of(self);
  dtype_of(out);
  if (value_of(low) > value_of(high)) fail(ACLNN_ERR_PARAM_INVALID, "the bounds are reversed");
  if (dtype == ACL_INT32 || dtype == ACL_INT64) return clamp(self, low, high, out);
  return {"hardtanh", {self}, {out}, {{"min_val", low}, {"max_val", high}}};
}

// An empty list of axes means all of them.
Call reduce(const char* kernel, const aclTensor* self, const aclIntArray* dims, bool keep,
            aclTensor* out) {
  const Operand axes = values_of(dims).size ? Operand(dims) : Operand::kAllAxes;
  return {kernel, {self, axes}, {out}, {{"keep_dims", double(keep)}}};
}

// `out`, which must have the dtype that the caller asks to compute in.
aclTensor* as(aclDataType dtype, aclTensor* out) {
  if (dtype_of(out) != dtype) fail(ACLNN_ERR_PARAM_INVALID, "dtype is not that of out");
  return out;
}

}  // namespace

// ---- One tensor ----

ACLNN_UNARY(abs, Abs, "abs")
ACLNN_UNARY(exp, Exp, "exp")
ACLNN_UNARY(isfinite, IsFinite, "is_finite")
ACLNN_UNARY(log, Log, "log")
ACLNN_UNARY(neg, Neg, "neg")
ACLNN_UNARY(sqrt, Sqrt, "sqrt")
ACLNN_UNARY(tanh, Tanh, "tanh")

ACLNN_OP(is_inf, IsInf, const aclTensor* x, aclTensor* out) { PLAN({"is_inf", {x}, {out}}); }

ACLNN_OP(cast, Cast, const aclTensor* self, aclDataType dtype, aclTensor* out) {
  PLAN({"cast", {self}, {out}, {{"dst_type", double(dtype)}}});
}

ACLNN_OP(hardtanh, Hardtanh, const aclTensor* self, const aclScalar* clipValueMin,
         const aclScalar* clipValueMax, aclTensor* out) {
  PLAN(hardtanh(self, clipValueMin, clipValueMax, out));
}

ACLNN_OP(clamp, Clamp, const aclTensor* self, const aclScalar* clipValueMin,
         const aclScalar* clipValueMax, aclTensor* out) {
  PLAN(clamp(self, clipValueMin, clipValueMax, out));
}

// ---- Several tensors ----

ACLNN_BINARY(div, Div, dtype_of(self) == ACL_DOUBLE ? "div" : "real_div")
ACLNN_BINARY(mul, Mul, "mul")

ACLNN_OP(add, Add, const aclTensor* self, const aclTensor* other, const aclScalar* alpha,
         aclTensor* out) {
  PLAN(scaled_sum(1, self, other, alpha, out));
}

ACLNN_OP(sub, Sub, const aclTensor* self, const aclTensor* other, const aclScalar* alpha,
         aclTensor* out) {
  PLAN(scaled_sum(-1, self, other, alpha, out));
}

ACLNN_OP(clamp, ClampTensor, const aclTensor* self, const aclTensor* clipValueMin,
         const aclTensor* clipValueMax, aclTensor* out) {
  PLAN(clamp(self, clipValueMin, clipValueMax, out));
}

ACLNN_OP(tanh_backward, TanhBackward, const aclTensor* gradOutput, const aclTensor* output,
         aclTensor* gradInput) {
  PLAN({"tanh_grad", {output, gradOutput}, {gradInput}});
}

ACLNN_OP(cat, Cat, const aclTensorList* tensors, int64_t dim, aclTensor* out) {
  PLAN({"concat_d", {tensors}, {out}, {{"concat_dim", double(dim)}}});
}

// ---- Reductions ----

ACLNN_OP(reduce_sum, ReduceSum, const aclTensor* self, const aclIntArray* dims, bool keepDims,
         aclDataType dtype, aclTensor* out) {
  PLAN(reduce("reduce_sum", self, dims, keepDims, as(dtype, out)));
}

ACLNN_OP(mean, Mean, const aclTensor* self, const aclIntArray* dim, bool keepDim, aclDataType dtype,
         aclTensor* out) {
  PLAN(reduce("reduce_mean", self, dim, keepDim, as(dtype, out)));
}

ACLNN_OP(amax, Amax, const aclTensor* self, const aclIntArray* dim, bool keepDim, aclTensor* out) {
  PLAN(reduce("reduce_max", self, dim, keepDim, out));
}

ACLNN_OP(max, Max, const aclTensor* self, aclTensor* out) {
  PLAN({"reduce_max", {self, Operand::kAllAxes}, {out}});
}
