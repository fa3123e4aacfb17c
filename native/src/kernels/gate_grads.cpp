#include "kernels/gradient.h"

namespace opc::OPC_ISA {
namespace {

void plan_shrink_grad(Plan& p, float lambd) {
  map<kFloats>(p, [=](F32 g, F32 x) { return select(abs(x) <= lambd, 0, g); });
}

void plan_threshold_grad(Plan& p) {
  constexpr DTypes kSet = kFloats | kInt8 | kUInt8 | kInt32;
  const float threshold = p.f32("threshold");
  // Integers are compared exactly. None is at most a NaN, or a threshold below their range.
  const int32_t stops = threshold >= -0x1p31f ? -1 : 0;
  const auto last = stops ? int32_t(__builtin_floor(__builtin_fmin(threshold, 0x1p31 - 1))) : 0;
  const auto f = [=](auto g, auto x) {
    if constexpr (kIsFloat<decltype(x)>) {
      return select(x <= threshold, 0, g);
    } else {
      return g & ~((x <= last) & stops);
    }
  };
  map<kSet>(p, f, kBroadcast);
}

}  // namespace

OPC_KERNELS(ops) {
  constexpr GradientNames kUsual = {"gradients", "features", "backprops"};

  add_gradient(ops, "relu_grad",
               "Multiplies the gradient by 1 where x is positive, and by 0 elsewhere.", kUsual,
               kBroadcast,
               "The incoming gradient g: float16, bfloat16, float32, int8, uint8, int32 or int64.")
      .plan([](Plan& p) {
        const auto f = [](auto g, auto x) { return g * indicator<decltype(g)>(x > 0); };
        map<kFloats | kCommonIntegers>(p, f, kBroadcast);
      });

  add_gradient(ops, "leaky_relu_grad",
               "Passes the gradient where x is positive, and scales it elsewhere.", kUsual,
               kBroadcast)
      .attr("negative_slope", 0.0, "The factor where x is negative, zero or NaN.")
      .plan([](Plan& p) {
        const float slope = p.f32("negative_slope");
        map<kFloats>(p, [=](F32 g, F32 x) { return select(x > 0, g, slope * g); }, kBroadcast);
      });

  add_gradient(ops, "hard_swish_grad",
               "Scales the gradient by the slope of hard_swish.\n\nThat is 0 below -3, x / 3 + 0.5 "
               "from -3 to 3 inclusive, and 1 above or for NaN.",
               {"grad_output", "self", "grad_input"})
      .plan([](Plan& p) {
        map<kFloats>(p, [](F32 g, F32 x) {
          return g * select(abs(x) <= 3, mul_add(x, 1.0f / 3, 0.5f), indicator<F32>(~(x < 0)));
        });
      });

  add_gradient(
      ops, "hard_sigmoid_grad",
      "Scales the gradient by alpha where 0 < alpha * x + beta < 1, and gives 0 elsewhere.",
      {"grads", "input_x", "y"})
      .attr("alpha", 1.0 / 6, "The slope. It must be finite and not zero.")
      .attr("beta", 0.5, "The forward value at 0. It must be finite.")
      .plan([](Plan& p) {
        const float alpha = p.f32("alpha"), beta = p.f32("beta");
        if (alpha == 0 || !__builtin_isfinite(alpha) || !__builtin_isfinite(beta)) {
          refuse("alpha (%g) must be finite and not zero, and beta (%g) finite", alpha, beta);
        }
        map<kFloats>(p, [=](F32 g, F32 x) {
          const F32 t = alpha * x + beta;
          return select((t > 0) & (t < 1), alpha * g, 0);
        });
      });

  add_gradient(ops, "hard_shrink_grad",
               "Gives 0 where abs(x) <= lambd, and passes the gradient elsewhere.", kUsual)
      .attr("lambd", 0.5, "Half the width of the dead zone. A negative value counts as 0.")
      .plan([](Plan& p) { plan_shrink_grad(p, p.f32("lambd") < 0 ? 0 : p.f32("lambd")); });

  add_gradient(ops, "soft_shrink_grad",
               "Gives 0 where abs(x) <= lambd, and passes the gradient elsewhere.",
               {"input_grad", "input_x", "output_y"})
      .attr("lambd", 0.5, "Half the width of the dead zone. It must not be negative.")
      .plan([](Plan& p) {
        const float lambd = p.f32("lambd");
        if (lambd < 0) refuse("lambd (%g) must not be negative", lambd);
        plan_shrink_grad(p, lambd);
      });

  add_gradient(ops, "threshold_grad_v2_d",
               "Gives 0 where x <= threshold, and passes the gradient elsewhere.",
               {"gradOutput", "self", "out"}, kBroadcast,
               "The incoming gradient g: float16, bfloat16, float32, int8, uint8 or int32.")
      .attr("threshold", 1.0, "The largest x that stops the gradient.")
      .plan(plan_threshold_grad);
}

}  // namespace opc::OPC_ISA
