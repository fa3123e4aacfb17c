// The functions of libopapi_math.so that have logic of their own. The others are generated.
#include "opapi_math.h"

using namespace aclcpu;

namespace {

Operand factor(const aclScalar* value) { return {Operand::kFactor, value_of(value)}; }

Operand rounded_factor(const aclScalar* value, const aclTensor* self) {
  return {Operand::kFactor, rounded_on_chip(value_of(value), self)};
}

// self + sign * alpha * other
Call scaled_sum(int sign, const aclTensor* self, const aclTensor* other, const aclScalar* alpha,
                aclTensor* out) {
  if (value_of(alpha) == 1) return {sign > 0 ? "add" : "sub", {self, other}, {out}};
  return {"addcmul", {self, other, {Operand::kNumber, sign * 1.0L}, factor(alpha)}, {out}};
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

Call locate(const char* kernel, const aclTensor* self, int64_t dim, bool keep, aclTensor* out) {
  Operand result = axis(dim);
  result.form = keep ? Operand::kSqueezed : Operand::kTensor;
  result.handle = out;
  return {kernel, {self, axis(dim)}, {result}, {{"dtype", double(dtype_of(out))}}};
}

}  // namespace

Call by_hand::aclnnAdd(const aclTensor* self, const aclTensor* other, const aclScalar* alpha,
                       aclTensor* out) {
  return scaled_sum(1, self, other, alpha, out);
}

Call by_hand::aclnnSub(const aclTensor* self, const aclTensor* other, const aclScalar* alpha,
                       aclTensor* out) {
  return scaled_sum(-1, self, other, alpha, out);
}

Call by_hand::aclnnAdds(const aclTensor* self, const aclScalar* other, const aclScalar* alpha,
                        aclTensor* out) {
  const long double value = rounded_on_chip(value_of(other), self) * value_of(alpha);
  return {"adds", {self}, {out}, {{"value", double(value)}}};
}

Call by_hand::aclnnMuls(const aclTensor* self, const aclScalar* other, aclTensor* out) {
  const bool kept = dtype_of(self) == ACL_BF16 && dtype_of(other) == ACL_DOUBLE;
  const long double value = kept ? value_of(other) : rounded_on_chip(value_of(other), self);
  return {"muls", {self}, {out}, {{"value", double(value)}}};
}

Call by_hand::aclnnDiv(const aclTensor* self, const aclTensor* other, aclTensor* out) {
  return {dtype_of(self) == ACL_DOUBLE ? "div" : "real_div", {self, other}, {out}};
}

Call by_hand::aclnnAddcmul(const aclTensor* self, const aclTensor* tensor1,
                           const aclTensor* tensor2, const aclScalar* value, aclTensor* out) {
  return {"addcmul", {self, tensor1, tensor2, rounded_factor(value, self)}, {out}};
}

Call by_hand::aclnnAddcdiv(const aclTensor* self, const aclTensor* tensor1,
                           const aclTensor* tensor2, const aclScalar* value, const aclTensor* out) {
  return {"addcdiv", {self, tensor1, tensor2, rounded_factor(value, self)}, {out}};
}

Call by_hand::aclnnClamp(const aclTensor* self, const aclScalar* low, const aclScalar* high,
                         aclTensor* out) {
  return clamp(self, low, high, out);
}

Call by_hand::aclnnClampTensor(const aclTensor* self, const aclTensor* low, const aclTensor* high,
                               aclTensor* out) {
  return clamp(self, low, high, out);
}

Call by_hand::aclnnHardtanh(const aclTensor* self, const aclScalar* low, const aclScalar* high,
                            aclTensor* out) {
  const aclDataType dtype = dtype_of(self);
  dtype_of(out);  // NULL is reported before reversed bounds
  if (value_of(low) > value_of(high)) fail(ACLNN_ERR_PARAM_INVALID, "the bounds are reversed");
  if (dtype == ACL_INT32 || dtype == ACL_INT64) return clamp(self, low, high, out);
  return {"hardtanh", {self}, {out}, {{"min_val", low}, {"max_val", high}}};
}

Call by_hand::aclnnArgMax(const aclTensor* self, int64_t dim, bool keepdim, aclTensor* out) {
  return locate("arg_max_v2", self, dim, keepdim, out);
}

Call by_hand::aclnnArgMin(const aclTensor* self, int64_t dim, bool keepdim, aclTensor* out) {
  return locate("arg_min", self, dim, keepdim, out);
}
