// Activations made of straight pieces.
#include "kernels/unary/unary.h"

namespace opc::OPC_ISA {
namespace {

template <DTypes kSet>
void threshold_in(Plan& p, Span<View> given) {
  using T = Storage<DType(compute_types(kSet))>;
  const View x = given[0], limit = given[1].first(), fill = given[given.size - 1].first();
  map_views_with<kSet>(
      p, {x}, {p.output(0, x.shape, x.dtype)}, [=, has_value = p.has(2)](const Run& run) {
        const T threshold = scalar<T>(run, limit), value = has_value ? scalar<T>(run, fill) : 0;
        return [=](Vec<T> v) { return select(v <= threshold, value, v); };
      });
}

void plan_threshold(Plan& p) {
  const std::vector<View> given = p.inputs();
  const DType dtype = same_dtype(given, kFloats | kSigned | kUInt8);
  if (dtype & kFloats) return threshold_in<kFloats>(p, given);
  dtype == kInt64 ? threshold_in<kInt64>(p, given) : threshold_in<kInt32>(p, given);
}

}  // namespace

OPC_KERNELS(ops) {
  unary(ops, "relu", "Replaces negative elements with zero. NaN stays NaN, and -0 becomes +0.",
        "The values: float16, bfloat16, float32, int8, int32 or int64.")
      .plan([](Plan& p) {
        map<kFloats | kInt8 | kInt32 | kInt64>(p, [](auto x) { return select(x <= 0, 0, x); });
      });

  unary(ops, "leaky_relu", "Scales the elements that are not positive.")
      .attr("negative_slope", 0.0, "The factor on elements that are not positive.")
      .plan([](Plan& p) {
        const float slope = p.f32("negative_slope");
        map<kFloats>(p, [=](F32 x) { return select(x > 0, x, slope * x); });
      });

  unary(ops, "shrink", "Zeroes NaN and the values near 0, and moves the others towards 0.",
        kFloatInput, "input_x", "output_y")
      .attr("lambd", 0.5, "The half-width of the gap.")
      .attr("bias", 0.0, "How far the other values move.")
      .plan([](Plan& p) {
        const float gap = p.f32("lambd"), bias = p.f32("bias");
        if (!(gap >= 0)) refuse("lambd (%g) must not be negative or NaN", gap);
        map<kFloats>(
            p, [=](F32 x) { return select(x < -gap, x + bias, select(x > gap, x - bias, 0)); });
      });

  unary(ops, "hard_sigmoid", "Limits alpha * input_x + beta to the range from 0 to 1.",
        "The values: float16, bfloat16, float32, or int32, whose result is truncated to 0 or 1.",
        "input_x", "output_y")
      .attr("alpha", 1.0 / 6, "The slope.")
      .attr("beta", 0.5, "The value at zero.")
      .plan([](Plan& p) {
        const float alpha = p.f32("alpha"), beta = p.f32("beta");
        map<kFloats | kInt32>(p, [=](auto x) {
          const F32 t = mul_add(convert_lanes<float>(x), alpha, beta);
          if constexpr (kIsFloat<decltype(x)>) {
            return min(1, max(0, t));
          } else {
            return indicator<I32>(t >= 1);
          }
        });
      });

  unary(ops, "hard_swish", "Gives 0 up to -3, x from 3 on, and x * (x + 3) / 6 between.")
      .plan([](Plan& p) {
        map<kFloats>(p, [](F32 x) { return max(-3, x) * min(1, max(0, x + 3) * (1.0f / 6)); });
      });

  unary(ops, "hard_shrink", "Replaces elements within lambd of zero with zero. NaN stays NaN.",
        kFloatInput, "self", "out")
      .attr("lambd", 0.5, "The half-width of the gap, compared in float32.")
      .plan([](Plan& p) {
        const float lambd = p.f32("lambd");
        map<kFloats>(p, [=](F32 x) { return select(abs(x) <= lambd, 0, x); });
      });

  unary(ops, "softshrink",
        "Moves each element toward zero by lambd, stopping at zero. NaN gives 0.")
      .attr("lambd", 0.5, "The half-width of the gap, compared in float32.")
      .plan([](Plan& p) {
        const float lambd = p.f32("lambd");
        map<kFloats>(p, [=](F32 x) {
          return select(x < -lambd, x + lambd, select(x > lambd, x - lambd, 0));
        });
      });

  unary(ops, "threshold_v2", "Replaces the elements at or below a threshold. NaN stays NaN.",
        "The values: float16, bfloat16, float32, uint8 or a signed integer type.")
      .input("threshold", "Its first element is the threshold. It has the dtype of x.")
      .input("value",
             "Its first element is the replacement, or 0 if it is absent. It has the dtype of x.",
             OPC_TENSOR_OPTIONAL)
      .plan(plan_threshold);
}

}  // namespace opc::OPC_ISA
