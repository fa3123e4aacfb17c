#include "isa/math.h"
#include "kernels/gradient.h"

namespace opc::OPC_ISA {
namespace {

constexpr const char* kOutput = "The forward output: float16, bfloat16 or float32.";
constexpr const char* kGradient = "The incoming gradient, with the shape and dtype of y.";

Op& add_output_gradient(Registry& ops, const char* name, const char* summary,
                        const char* y = kOutput, const char* dy = kGradient) {
  return ops.add(name, summary)
      .input("y", y)
      .input("dy", dy)
      .output("z", "The gradient of the forward input, with the inputs' dtype.")
      .elementwise();
}

Op& add_elu_gradient(Registry& ops, const char* name, const char* summary, const char* a) {
  return ops.add(name, summary)
      .input("grads", "The incoming gradient: float16, bfloat16 or float32.")
      .input("activations", a)
      .output("y", "The gradient of the forward input, with the inputs' shape and dtype.")
      .elementwise();
}

void plan_rsqrt_grad(Plan& p) {
  const bool bytes = p.input(0).dtype == kInt8;
  map<kFloats | kInt8 | kInt32>(p, [=](auto y, auto dy) {
    if constexpr (kIsFloat<decltype(y)>) {
      return dy * y * -0.5f * y * y;
    } else if (bytes) {
      return convert_lanes<int32_t>(convert_lanes<float>(dy * y * y * y) * -0.5f);
    } else {
      return dy * y / -2 * y * y;
    }
  });
}

void plan_elu_grad_v2(Plan& p) {
  const float alpha = p.f32("alpha"), scale = p.f32("scale"), inner = p.f32("input_scale");
  if (p.flag("is_result")) {
    if (alpha < 0) refuse("alpha (%g) must not be negative with is_result", alpha);
    return map<kFloats>(
        p, [=](F32 g, F32 a) { return g * select(a <= 0, inner * (a + alpha * scale), scale); });
  }
  const float factor = inner * alpha * scale;
  map<kFloats>(p, [=](F32 g, F32 x) { return g * select(x > 0, scale, factor * exp(inner * x)); });
}

}  // namespace

OPC_KERNELS(ops) {
  add_output_gradient(ops, "sigmoid_grad", "Computes dy * y * (1 - y).").plan([](Plan& p) {
    map<kFloats>(p, [](F32 y, F32 dy) { return dy * (y * (1 - y)); });
  });

  add_output_gradient(ops, "tanh_grad", "Computes dy * (1 - y * y).", kOutput,
                      "The incoming gradient. It broadcasts with y; unlike dtypes give float32.")
      .plan([](Plan& p) {
        const auto f = [](F32 y, F32 dy) { return dy * mul_add(-y, y, 1); };
        map<kFloats>(p, f, kBroadcast | kMixedFloats);
      });

  add_output_gradient(ops, "sqrt_grad", "Computes dy / (2 * y).").plan([](Plan& p) {
    map<kFloats>(p, [](F32 y, F32 dy) { return dy / y * 0.5f; });
  });

  add_output_gradient(ops, "rsqrt_grad",
                      "Computes -0.5 * dy * y * y * y.\n\nint32 gives trunc(dy * y / -2) * y * y. "
                      "int8 is rounded to float32 and truncated. Both wrap.",
                      "The forward output: float16, bfloat16, float32, int8 or int32.")
      .plan(plan_rsqrt_grad);

  add_elu_gradient(ops, "elu_grad",
                   "Scales the gradient by activations + 1 where that input is negative.",
                   "The output of elu with alpha 1, with the shape and dtype of grads.")
      .plan([](Plan& p) {
        map<kFloats>(p, [](F32 g, F32 a) { return select(a < 0, g * (a + 1), g); });
      });

  add_elu_gradient(ops, "elu_grad_v2",
                   "Scales the gradient by the slope of elu.\n\n0 belongs to the negative side.",
                   "The forward output if is_result, else its input; shaped and typed like grads.")
      .attr("alpha", 1.0, "Scales the negative side. With is_result it must not be negative.")
      .attr("scale", 1.0, "Scales both sides.")
      .attr("input_scale", 1.0, "Scales the exponent.")
      .attr("is_result", false, "Whether activations holds the forward output.")
      .plan(plan_elu_grad_v2);
}

}  // namespace opc::OPC_ISA
