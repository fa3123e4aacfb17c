// The gradient of layer normalisation, from either the variance or rstd.
#include "isa/slices.h"
#include "kernels/reduce/shared.h"

namespace opc::OPC_ISA {
namespace {

// A statistic of each slice, in float32 and with the axes of x.
View statistic(Plan& p, const View& given, const Shape& shape) {
  if (given.count() != shape.count()) refuse("%s must have one element for each slice", given.name);
  return dense_input(p, given, kFloat32).reshape(shape);
}

// The functors' inputs are dy, x, the mean, rstd and gamma.
auto normalised(FloatSlice s) {
  return [x = s.input(1), mean = s.input(2), rstd = s.input(3)](int64_t i) {
    return (load(x + i) - load(mean + i)) * load(rstd + i);
  };
}

F32 gradient_of_gamma(FloatSlice s) {
  return s.fold(Sum(),
                [dy = s.input(0), h = normalised(s)](int64_t i) { return load(dy + i) * h(i); });
}

void gradient_of_x(FloatSlice s) {
  const float *dy = s.input(0), *rstd = s.input(3), *gamma = s.input(4);
  const auto h = normalised(s);
  const auto t = [=](int64_t i) { return load(dy + i) * load(gamma + i); };
  const F32 level = s.fold(Sum(), t) / float(s.length());
  const F32 tilt = s.fold(Sum(), [=](int64_t i) { return t(i) * h(i); }) / float(s.length());
  s.each([=, dx = s.output(0)](int64_t i) {
    store(dx + i, (t(i) - level - h(i) * tilt) * load(rstd + i));
  });
}

void plan_gradient(Plan& p, bool from_variance) {
  const View dy = p.input(0), x = p.input(1), gamma = p.input(4);
  const DType dtype = same_dtype({dy, x}, kFloats);
  const DType kept = same_dtype({p.input(2), p.input(3)}, dtype | kFloat32);
  require_dtype(gamma, dtype | kept);
  if (gamma.rank() < 1 || gamma.rank() > x.rank()) refuse("gamma must have the last axes of x");
  const Axes across = all_axes(x.rank() - gamma.rank()), axes = all_axes(x.rank()) & ~across;
  require_shape(gamma, reduced_shape(same_shape({dy, x}), across, false));
  const Shape slices = reduced_shape(x.shape, axes, true);
  const View mean = statistic(p, p.input(3), slices), spread = statistic(p, p.input(2), slices);
  const View rstd = from_variance ? p.scratch(slices, kFloat32) : spread;
  if (from_variance) {
    map_views<kFloat32>(p, {spread}, {rstd},
                        [epsilon = p.f32("epsilon")](F32 v) { return 1 / sqrt(v + epsilon); });
  }
  const DType summed = kept == kFloat32 && p.given_dtype(1) == kFloat32 ? kFloat32 : gamma.dtype;
  const View dx = p.output(0, x.shape, dtype);
  const View dgamma = with_reduced_axes(p.output(1, gamma.shape, summed), across);
  add_sum(p, across, dy, with_reduced_axes(p.output(2, gamma.shape, summed), across));
  reduce<kFloat32>(
      p, across, {dy, x, mean, rstd}, dgamma, [](FloatSlice s) { return gradient_of_gamma(s); },
      Fold<Sum>());
  map_slices<kFloat32>(p, {axes, {dy, x, mean, rstd, gamma}, {dx}, {}},
                       [](FloatSlice s) { gradient_of_x(s); });
}

Op& add_gradient(Registry& ops, const char* name, const char* summary, const char* spread) {
  return ops.add(name, summary)
      .input("dy", "The gradient of the forward output: float16, bfloat16 or float32.")
      .input("x", "The forward input, with the shape and dtype of dy.")
      .input(spread, "One element for each slice, in any shape: the dtype of x, or float32.")
      .input("mean", "Likewise, in the same dtype.")
      .input("gamma", "The scale, with the last dimensions of x, which a slice spans.")
      .output("dx", "The gradient of x, with its shape and dtype.")
      .output("dgamma", "The gradient of gamma: in its dtype, or in that of mean if given so.")
      .output("dbeta", "The gradient of beta, with the shape and dtype of dgamma.");
}

}  // namespace

OPC_KERNELS(ops) {
  add_gradient(ops, "layer_norm_grad",
               "Carries a gradient back through layer normalisation, given the variance.",
               "variance")
      .attr("epsilon", 1e-5, "Added to the variance.")
      .plan([](Plan& p) { plan_gradient(p, true); });
  add_gradient(ops, "layer_norm_grad_v3",
               "Carries a gradient back through layer normalisation, given rstd.", "rstd")
      .plan([](Plan& p) { plan_gradient(p, false); });
}

}  // namespace opc::OPC_ISA
