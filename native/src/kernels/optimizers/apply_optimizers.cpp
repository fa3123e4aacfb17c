// CANN's optimiser steps, whose hyperparameters arrive as tensors.
#include <array>

#include "isa/elementwise.h"

namespace opc::OPC_ISA {
namespace {

void plan_gradient_descent(Plan& p) {
  const View var = p.input(0), alpha = p.input(1).first(), delta = p.input(2);
  const DType dtype = same_dtype({var, alpha, delta}, kFloats);
  const View out = p.output(0, same_shape({var, delta}), dtype);
  map_views_with<kFloats>(p, {var, delta}, {out}, [=](const Run& run) {
    const float rate = scalar<float>(run, alpha);
    return [=](auto w, auto g) { return mul_add(-rate, g, w); };
  });
}

// The slots of apply_adam_w.
enum { kVar, kM, kV, kPower1, kPower2, kLr, kDecay, kBeta1, kBeta2, kEpsilon, kGrad, kPeak };

template <bool kAmsgrad>
struct AdamW {
  float beta1, beta2, gain1, gain2, keep, rate, unbias, epsilon;

  template <class V, class... Peak, class = std::enable_if_t<sizeof...(Peak) == kAmsgrad>>
  auto operator()(V w, V m, V v, V g, Peak... old_peak) const {
    m = mul_add(beta1, m, gain1 * g);
    v = mul_add(beta2, v, gain2 * (g * g));
    V peak = v;
    if constexpr (kAmsgrad) peak = maximum(v, old_peak...);
    return results(keep * w - rate * (m / (sqrt(peak * unbias) + epsilon)), m, v);
  }
};

template <bool kAmsgrad>
void add_adam_w(Plan& p, Span<View> inputs, Span<View> outputs) {
  std::array<View, kGrad - kPower1> scalars;
  for (int slot = kPower1; slot < kGrad; ++slot) scalars[slot - kPower1] = p.input(slot).first();
  const double sign = p.flag("maximize") ? -1 : 1;
  map_views_with<kFloats>(p, inputs, outputs, [=](const Run& run) {
    const auto get = [&](int slot) { return scalar<double>(run, scalars[slot - kPower1]); };
    const double beta1 = get(kBeta1), beta2 = get(kBeta2), lr = get(kLr);
    return AdamW<kAmsgrad>{float(beta1),
                           float(beta2),
                           float(sign * (1 - beta1)),
                           float(1 - beta2),
                           float(1 - lr * get(kDecay)),
                           float(lr / (1 - get(kPower1) * beta1)),
                           float(1 / (1 - get(kPower2) * beta2)),
                           float(get(kEpsilon))};
  });
}

void plan_adam_w(Plan& p) {
  const bool amsgrad = p.flag("amsgrad");
  if (amsgrad && !p.has(kPeak)) refuse("amsgrad needs the input max_grad_norm");
  const DType dtype = same_dtype(p.inputs(), kFloats);
  std::vector<View> inputs = {p.input(kVar), p.input(kM), p.input(kV), p.input(kGrad)};
  if (p.has(kPeak)) inputs.push_back(p.input(kPeak));
  const Shape shape = same_shape(inputs);
  const View outputs[] = {p.output(kVar, shape, dtype), p.output(kM, shape, dtype),
                          p.output(kV, shape, dtype)};
  if (amsgrad) return add_adam_w<true>(p, inputs, {outputs, 3});
  add_adam_w<false>(p, {inputs.data(), 4}, {outputs, 3});
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("apply_gradient_descent", "Takes one step of gradient descent: var - alpha * delta.")
      .input("var", "The parameter: float16, bfloat16 or float32.")
      .input("alpha", "The learning rate: one element, in the dtype of var.")
      .input("delta", "The gradient, with the shape and dtype of var.")
      .output("var", "The new parameter.", 0, "var")
      .elementwise()
      .plan(plan_gradient_descent);

  ops.add("apply_adam_w",
          "Takes one AdamW step, with bias correction and decoupled weight decay.\n\n"
          "All tensors have one dtype. beta1_power to epsilon hold one element each.")
      .input("var", "The parameter: float16, bfloat16 or float32.")
      .input("m", "The running mean of the gradient.")
      .input("v", "The running mean of its square.")
      .input("beta1_power", "beta1 to the number of earlier steps.")
      .input("beta2_power", "beta2 to the number of earlier steps.")
      .input("lr", "The learning rate.")
      .input("weight_decay", "The decay, which lr scales.")
      .input("beta1", "The decay rate of m.")
      .input("beta2", "The decay rate of v.")
      .input("epsilon", "Added to the denominator.")
      .input("grad", "The gradient.")
      .input("max_grad_norm", "The running maximum of v, for amsgrad. It is never written.",
             OPC_TENSOR_OPTIONAL)
      .output("var", "The new parameter.", 0, "var")
      .output("m", "The new m.", 0, "m")
      .output("v", "The new v.", 0, "v")
      .attr("amsgrad", false, "Divide by the larger of max_grad_norm and v.")
      .attr("maximize", false, "Climb the gradient.")
      .elementwise()
      .plan(plan_adam_w);
}

}  // namespace opc::OPC_ISA
