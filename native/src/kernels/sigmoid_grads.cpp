#include "isa/math.h"
#include "kernels/gradient.h"

namespace opc::OPC_ISA {
namespace {

constexpr const char* kUnused = "The forward output, like x. Its values are not read.";

// The slope of x * sigmoid(t), where w is x * dt/dx. It never forms 1 - sigmoid(t), which cancels.
OPC_INLINE F32 gated_slope(F32 t, F32 w) {
  const F32 e = exp_nonpositive(-abs(t)), large = 1 / (1 + e), small = e * large;
  return mul_add(w, small * large, select(t < 0, small, large));
}

auto swish_grad(float scale) {
  return long_chain([=](F32 g, F32 x) { return g * gated_slope(scale * x, scale * x); });
}

constexpr auto kGeluTanhGrad = [](F32 g, F32 x) {
  x = min(16, max(-16, x));  // the slope is exactly 0 or 1 by then, and x^3 stays finite
  return g * gated_slope(gelu_logit(x), x * mul_add(x * x, 0.21406445f, 1.5957691f));
};

// For the operators whose third input is checked, but not read.
template <class F>
void map_first_two(Plan& p, const F& f, unsigned flags) {
  const std::vector<View> all = p.inputs();
  const DType dtype = same_dtype(all, kFloats);
  const Shape shape = flags & kBroadcast ? broadcast_shape(all) : same_shape(all);
  map_views<kFloats>(p, {all[0], all[1]}, {p.output(0, shape, dtype)}, f);
}

void plan_mish_grad(Plan& p) {
  if (p.has(2)) {
    return map<kFloats>(
        p, [](F32 g, F32 x, F32 t) { return g * mul_add(x * sigmoid(x), mul_add(-t, t, 1), t); });
  }
  // With e = exp(x) and n = e * (e + 2), tanh(softplus(x)) is n / (n + 2).
  map<kFloats>(p, [](F32 g, F32 x) {
    x = min(20, x);  // the slope is 1 by then, and n stays finite
    const F32 e = exp(x), n = e * (e + 2), r = 1 / (n + 2);
    return g * (r * mul_add(x * e, mul_add(e, 4, 4) * r, n));
  });
}

}  // namespace

OPC_KERNELS(ops) {
  add_gradient(ops, "silu_grad",
               "Scales the gradient by the slope of x * sigmoid(x).\n\nThe inputs may also have "
               "unlike float dtypes, which gives float32.",
               {"dy", "x", "dx"}, kBroadcast)
      .plan([](Plan& p) { map<kFloats>(p, swish_grad(1), kBroadcast | kMixedFloats); });

  add_gradient(ops, "swish_grad", "Scales the gradient by the slope of x * sigmoid(scale * x).",
               {"grad", "x", "grad_x"})
      .input("y", kUnused)
      .attr("scale", 1.0, "The factor on x inside the sigmoid.")
      .plan([](Plan& p) { map_first_two(p, swish_grad(p.f32("scale")), 0); });

  add_gradient(ops, "fast_gelu_grad", "Scales the gradient by the slope of x * sigmoid(1.702 * x).",
               {"dy", "x", "z"})
      .plan([](Plan& p) { map<kFloats>(p, swish_grad(1.702f)); });

  add_gradient(ops, "gelu_grad", "Scales the gradient by the slope of gelu, in its tanh form.",
               {"dy", "x", "z"}, kBroadcast)
      .input("y", kUnused)
      .plan([](Plan& p) { map_first_two(p, kGeluTanhGrad, kBroadcast); });

  add_gradient(ops, "gelu_grad_v2", "Scales the gradient by the slope of gelu_v2.",
               {"dy", "x", "z"}, kBroadcast)
      .attr("approximate", "none", "The form: none for erf, or tanh.", "none,tanh")
      .plan([](Plan& p) {
        if (p.is("approximate", "tanh")) return map<kFloats>(p, kGeluTanhGrad, kBroadcast);
        const auto f = [](F32 g, F32 x) {
          return g * mul_add(x * 0.39894228f, exp_nonpositive(-0.5f * x * x), normal_cdf(x));
        };
        map<kFloats>(p, long_chain(f), kBroadcast);
      });

  add_gradient(ops, "mish_grad", "Scales the gradient by the slope of mish.",
               {"grad", "x", "x_grad"})
      .input("tanhx", "tanh(softplus(x)), like x. If given, it is used as it is.",
             OPC_TENSOR_OPTIONAL)
      .plan(plan_mish_grad);

  add_gradient(ops, "log_sigmoid_grad", "Scales the gradient by sigmoid(-x).",
               {"grads", "features", "backprops"}, kBroadcast)
      .plan([](Plan& p) {
        map<kFloats>(p, long_chain([](F32 g, F32 x) { return g * sigmoid(-x); }), kBroadcast);
      });

  add_gradient(ops, "softplus_v2_grad",
               "Passes the gradient where beta * x > threshold, and scales it by "
               "sigmoid(beta * x) elsewhere.",
               {"input_gradients", "input_features", "output_backprops"}, kBroadcast)
      .attr("beta", 1.0, "The sharpness of the forward softplus.")
      .attr("threshold", 20.0, "Where the forward softplus turns linear.")
      .plan([](Plan& p) {
        const float beta = p.f32("beta"), threshold = p.f32("threshold");
        const auto f = [=](F32 g, F32 x) {
          return select(beta * x > threshold, g, g * sigmoid(beta * x));
        };
        map<kFloats>(p, f, kBroadcast);
      });
}

}  // namespace opc::OPC_ISA
