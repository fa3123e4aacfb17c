#include "kernels/binary.h"

namespace opc::OPC_ISA {
namespace {

constexpr const char* kResult = "The result, in the broadcast shape and the first input's dtype.";

// A weight or a scale has the dtype of the data, or float32 if that is a float.
void require_scale(const View& scale, DType data) {
  require_dtype(scale, data & kFloats ? data | kFloat32 : data);
}

Op& add_clip(Registry& ops, const char* name, const char* summary) {
  return ops.add(name, summary)
      .input("x", "The values: float16, bfloat16, float32, int32 or int64.")
      .input("clip_value_min", "The lower bounds, with the dtype of x. All inputs broadcast.")
      .input("clip_value_max", "The upper bounds, with the dtype of x.")
      .output("y", kResult)
      .elementwise();
}

Op& add_scaled_sum(Registry& ops, const char* name, const char* summary, const char* input_data) {
  return ops.add(name, summary)
      .input("input_data", input_data)
      .input("x1", "The first operand, with the dtype of input_data. The three broadcast.")
      .input("x2", "The second operand, with the dtype of input_data.")
      .input("value", "Its first element is the scale. It has that dtype, or float32 for floats.")
      .output("y", kResult)
      .elementwise();
}

// `term(value, x1, x2)` is added to input_data. T is the compute type of the dtypes in kSet.
template <DTypes kSet, class T, class Term>
void plan_scaled_sum(Plan& p, DTypes allowed, Term term) {
  const std::vector<View> data = {p.input(0), p.input(1), p.input(2)};
  const View value = p.input(3).first();
  const DType dtype = same_dtype(data, allowed);
  require_scale(value, dtype);
  map_views_with<kSet>(p, data, {p.output(0, broadcast_shape(data), dtype)}, [=](const Run& run) {
    return [term, scale = scalar<T>(run, value)](Vec<T> sum, Vec<T> a, Vec<T> b) {
      return sum + term(scale, a, b);
    };
  });
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("select_v2", "Picks each element from x1 or x2.")
      .input("condition", "Bools: true picks x1. All inputs broadcast as in numpy.")
      .input("x1", "Values: float16, bfloat16, float32, int8, uint8, int32 or int64.")
      .input("x2", "Values, with the dtype of x1.")
      .output("y", "The picked values, in the broadcast shape and the dtype of x1.")
      .elementwise()
      .plan([](Plan& p) {
        constexpr DTypes kSet = kFloats | kCommonIntegers;
        require_dtype(p.input(0), kBool);
        const DType dtype = same_dtype({p.input(1), p.input(2)}, kSet);
        const View y = p.output(0, broadcast_shape(p.inputs()), dtype);
        const auto f = [](auto condition, auto a, auto b) { return select(condition != 0, a, b); };
        map_views<compute_types(kSet)>(p, p.inputs(), {y}, f);
      });

  add_clip(ops, "clip_by_value",
           "Limits x to a range.\n\nIf the bounds are reversed, the lower one wins. A NaN in any "
           "input gives NaN.")
      .plan([](Plan& p) {
        const auto f = [](auto x, auto low, auto high) { return maximum(minimum(x, high), low); };
        map<kFloats | kInt32 | kInt64>(p, f, kBroadcast);
      });

  add_clip(ops, "clip_by_value_v2",
           "Limits x to a range.\n\nIf the bounds are reversed, the upper one wins. A NaN in any "
           "input gives NaN.")
      .plan([](Plan& p) {
        const auto f = [](auto x, auto low, auto high) { return minimum(maximum(x, low), high); };
        map<kFloats | kInt32 | kInt64>(p, f, kBroadcast);
      });

  ops.add("lerp",
          "Interpolates linearly from start to end.\n\nIt steps from the nearer of the two, so "
          "the weights 0 and 1 give finite ends exactly.")
      .input("start", "The values at weight 0: float16, bfloat16 or float32.")
      .input("end", "The values at weight 1, with the dtype of start. All inputs broadcast.")
      .input("weight", "The share of end, in the dtype of start or float32. It is not clamped.")
      .output("y", kResult)
      .elementwise()
      .plan([](Plan& p) {
        const DType dtype = same_dtype({p.input(0), p.input(1)}, kFloats);
        require_scale(p.input(2), dtype);
        const View y = p.output(0, broadcast_shape(p.inputs()), dtype);
        map_views<kFloats>(p, p.inputs(), {y}, [](F32 start, F32 end, F32 w) {
          const auto low = w < 0.5f;
          return mul_add(select(low, w, w - 1), end - start, select(low, start, end));
        });
      });

  add_scaled_sum(ops, "addcmul", "Computes input_data + value * x1 * x2.\n\nIntegers wrap.",
                 "The values to add to: float16, bfloat16, float32 or int32.")
      .plan([](Plan& p) {
        const auto term = [](auto value, auto a, auto b) { return value * a * b; };
        if (p.input(0).dtype == kInt32) return plan_scaled_sum<kInt32, int32_t>(p, kInt32, term);
        plan_scaled_sum<kFloats, float>(p, kFloats | kInt32, term);
      });

  add_scaled_sum(ops, "addcdiv", "Computes input_data + value * (x1 / x2).",
                 "The values to add to: float16, bfloat16 or float32.")
      .plan([](Plan& p) {
        const auto term = [](float value, F32 a, F32 b) { return value * (a / b); };
        plan_scaled_sum<kFloats, float>(p, kFloats, term);
      });
}

}  // namespace opc::OPC_ISA
