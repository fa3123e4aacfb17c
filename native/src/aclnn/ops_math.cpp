// The functions that CANN keeps in libopapi_math.so.
#include "api.h"
#include "opapi_math.h"

using namespace aclcpu;

namespace {

Operand factor(const aclScalar* value) { return {Operand::kFactor, value_of(value)}; }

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

Call locate(const char* kernel, const aclTensor* self, int64_t dim, bool keep, aclTensor* out) {
  Operand result = axis(dim);
  result.form = keep ? Operand::kSqueezed : Operand::kTensor;
  result.handle = out;
  return {kernel, {self, axis(dim)}, {result}, {{"dtype", double(dtype_of(out))}}};
}

}  // namespace

// ---- One tensor ----

ACLNN_UNARY(abs, Abs, "abs")
ACLNN_UNARY(asin, Asin, "asin")
ACLNN_UNARY(bitwise_not, BitwiseNot, "invert")
ACLNN_UNARY(ceil, Ceil, "ceil")
ACLNN_UNARY(erf, Erf, "erf")
ACLNN_UNARY(erfc, Erfc, "erfc")
ACLNN_UNARY(exp, Exp, "exp")
ACLNN_UNARY(expm1, Expm1, "expm1")
ACLNN_UNARY(floor, Floor, "floor")
ACLNN_UNARY(isfinite, IsFinite, "is_finite")
ACLNN_UNARY(isneginf, IsNegInf, "is_neg_inf")
ACLNN_UNARY(isposinf, IsPosInf, "is_pos_inf")
ACLNN_UNARY(log, Log, "log")
ACLNN_UNARY(log1p, Log1p, "log1p")
ACLNN_UNARY(logical_not, LogicalNot, "logical_not")
ACLNN_UNARY(neg, Neg, "neg")
ACLNN_UNARY(round, Round, "round")
ACLNN_UNARY(rsqrt, Rsqrt, "rsqrt")
ACLNN_UNARY(signbit, Signbit, "signbit")
ACLNN_UNARY(sin, Sin, "sin")
ACLNN_UNARY(sqrt, Sqrt, "sqrt")
ACLNN_UNARY(square, Square, "square")
ACLNN_UNARY(tanh, Tanh, "tanh")
ACLNN_UNARY(trunc, Trunc, "trunc")

ACLNN_OP(acos, Acos, const aclTensor* input, aclTensor* out) { PLAN({"acos", {input}, {out}}); }
ACLNN_OP(atan, Atan, const aclTensor* input, aclTensor* out) { PLAN({"atan", {input}, {out}}); }
ACLNN_OP(atanh, Atanh, const aclTensor* input, aclTensor* out) { PLAN({"atanh", {input}, {out}}); }
ACLNN_OP(cos, Cos, const aclTensor* input, aclTensor* out) { PLAN({"cos", {input}, {out}}); }
ACLNN_OP(sign, Sign, const aclTensor* self, aclTensor* result) { PLAN({"sign", {self}, {result}}); }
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

ACLNN_OP(round, RoundDecimals, const aclTensor* self, int64_t decimals, aclTensor* out) {
  PLAN({"round", {self}, {out}, {{"decimals", double(decimals)}}});
}

ACLNN_OP(nan_to_num, NanToNum, const aclTensor* self, float nan, float posinf, float neginf,
         aclTensor* out) {
  PLAN({"nan_to_num", {self}, {out}, {{"nan", nan}, {"posinf", posinf}, {"neginf", neginf}}});
}

ACLNN_OP(add, Adds, const aclTensor* self, const aclScalar* other, const aclScalar* alpha,
         aclTensor* out) {
  PLAN({"adds", {self}, {out}, {{"value", double(value_of(other) * value_of(alpha))}}});
}

ACLNN_OP(mul, Muls, const aclTensor* self, const aclScalar* other, aclTensor* out) {
  PLAN({"muls", {self}, {out}, {{"value", other}}});
}

ACLNN_OP(permute, Permute, const aclTensor* self, const aclIntArray* dims, aclTensor* out) {
  PLAN({"transpose", {self, dims}, {out}});
}

// ---- Several tensors ----

ACLNN_BINARY(bitwise_and_tensor, BitwiseAndTensor, "bitwise_and")
ACLNN_BINARY(bitwise_or_tensor, BitwiseOrTensor, "bitwise_or")
ACLNN_BINARY(bitwise_xor_tensor, BitwiseXorTensor, "bitwise_xor")
ACLNN_BINARY(div, Div, dtype_of(self) == ACL_DOUBLE ? "div" : "real_div")
ACLNN_BINARY(eq_tensor, EqTensor, "equal")
ACLNN_BINARY(floor_divide, FloorDivide, "floor_div")
ACLNN_BINARY(fmod_tensor, FmodTensor, "mod")
ACLNN_BINARY(gcd, Gcd, "gcd")
ACLNN_BINARY(ge_tensor, GeTensor, "greater_equal")
ACLNN_BINARY(gt_tensor, GtTensor, "greater")
ACLNN_BINARY(le_tensor, LeTensor, "less_equal")
ACLNN_BINARY(logical_and, LogicalAnd, "logical_and")
ACLNN_BINARY(logical_or, LogicalOr, "logical_or")
ACLNN_BINARY(lt_tensor, LtTensor, "less")
ACLNN_BINARY(maximum, Maximum, "maximum")
ACLNN_BINARY(minimum, Minimum, "minimum")
ACLNN_BINARY(mul, Mul, "mul")
ACLNN_BINARY(ne_tensor, NeTensor, "not_equal")
ACLNN_BINARY(remainder, RemainderTensorTensor, "floor_mod")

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

ACLNN_OP(sum, Sum, const aclTensorList* tensors, aclTensor* out) {
  PLAN({"add_n", {tensors}, {out}});
}

ACLNN_OP(pow_tensor_tensor, PowTensorTensor, const aclTensor* self, const aclTensor* exponent,
         aclTensor* out) {
  PLAN({"pow", {self, exponent}, {out}});
}

ACLNN_OP(s_where, SWhere, const aclTensor* condition, const aclTensor* self, const aclTensor* other,
         aclTensor* out) {
  PLAN({"select_v2", {condition, self, other}, {out}});
}

ACLNN_OP(lerp_tensor, Lerp, const aclTensor* self, const aclTensor* end, const aclTensor* weight,
         aclTensor* out) {
  PLAN({"lerp", {self, end, weight}, {out}});
}

ACLNN_OP(addcmul, Addcmul, const aclTensor* self, const aclTensor* tensor1,
         const aclTensor* tensor2, const aclScalar* value, aclTensor* out) {
  PLAN({"addcmul", {self, tensor1, tensor2, factor(value)}, {out}});
}

ACLNN_OP(addcdiv, Addcdiv, const aclTensor* self, const aclTensor* tensor1,
         const aclTensor* tensor2, const aclScalar* value, const aclTensor* out) {
  PLAN({"addcdiv", {self, tensor1, tensor2, factor(value)}, {out}});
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

ACLNN_OP(amin, Amin, const aclTensor* self, const aclIntArray* dim, bool keepDim, aclTensor* out) {
  PLAN(reduce("reduce_min", self, dim, keepDim, out));
}

ACLNN_OP(all, All, const aclTensor* self, const aclIntArray* dim, bool keepdim, aclTensor* out) {
  PLAN(reduce("reduce_all", self, dim, keepdim, out));
}

ACLNN_OP(any, Any, const aclTensor* self, const aclIntArray* dim, bool keepdim, aclTensor* out) {
  PLAN(reduce("reduce_any", self, dim, keepdim, out));
}

ACLNN_OP(logsumexp, LogSumExp, const aclTensor* self, const aclIntArray* dim, bool keepDim,
         aclTensor* out) {
  PLAN(reduce("reduce_log_sum_exp", self, dim, keepDim, out));
}

ACLNN_OP(prod, ProdDim, const aclTensor* self, int64_t dim, bool keepDim, aclDataType dtype,
         aclTensor* out) {
  PLAN({"reduce_prod", {self, axis(dim)}, {as(dtype, out)}, {{"keep_dims", double(keepDim)}}});
}

ACLNN_OP(argmax, ArgMax, const aclTensor* self, int64_t dim, bool keepdim, aclTensor* out) {
  PLAN(locate("arg_max_v2", self, dim, keepdim, out));
}

ACLNN_OP(argmin, ArgMin, const aclTensor* self, int64_t dim, bool keepdim, aclTensor* out) {
  PLAN(locate("arg_min", self, dim, keepdim, out));
}

ACLNN_OP(cumsum, Cumsum, const aclTensor* self, int64_t dim, aclDataType dtype, aclTensor* out) {
  PLAN({"cumsum", {self, axis(dim)}, {as(dtype, out)}});
}

ACLNN_OP(cumsum, CumsumV2, const aclTensor* self, int64_t dim, bool exclusive, bool reverse,
         aclTensor* out) {
  PLAN({"cumsum",
        {self, axis(dim)},
        {out},
        {{"exclusive", double(exclusive)}, {"reverse", double(reverse)}}});
}
