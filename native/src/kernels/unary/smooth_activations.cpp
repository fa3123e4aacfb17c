// Activations built on the exponential.
#include "isa/math.h"
#include "kernels/unary/unary.h"

namespace opc::OPC_ISA {
namespace {

OPC_INLINE F32 gelu_tanh(F32 x) { return x * sigmoid(gelu_logit(x)); }
OPC_INLINE F32 gelu_erf(F32 x) { return x * normal_cdf(x); }
OPC_INLINE F32 log_sigmoid(F32 x) { return -softplus(-x); }

// tanh(ln(1 + e)) is n / (n + 2) with n = e * (e + 2). From x = 20 on that is 1.
OPC_INLINE F32 mish(F32 x) {
  const F32 e = exp(min(20, x)), n = e * (e + 2);
  return x * (n / (n + 2));
}

void swish(Plan& p, float scale) {
  map<kFloats>(p, long_chain([=](F32 x) { return x * sigmoid(scale * x); }));
}

}  // namespace

OPC_KERNELS(ops) {
  unary(ops, "sigmoid", "Computes 1 / (1 + exp(-x)).").plan(apply_long<sigmoid>);
  unary(ops, "log_sigmoid", "Computes -ln(1 + exp(-x)).").plan(apply<log_sigmoid>);
  unary(ops, "softplus", "Computes ln(1 + exp(x)).").plan(apply<softplus>);
  unary(ops, "mish", "Computes x * tanh(ln(1 + exp(x))). -inf gives NaN.").plan(apply<mish>);
  unary(ops, "gelu", "Applies the tanh form of the Gaussian error linear unit. -inf gives NaN.")
      .plan(apply<gelu_tanh>);

  unary(ops, "gelu_v2", "Applies the Gaussian error linear unit. -inf gives NaN.")
      .attr("approximate", "none", "none for the exact form, or tanh for that of gelu.",
            "none,tanh")
      .plan([](Plan& p) {
        p.is("approximate", "tanh") ? apply<gelu_tanh>(p) : apply_long<gelu_erf>(p);
      });

  unary(ops, "fast_gelu", "Computes x * sigmoid(1.702 * x). -inf gives NaN.").plan([](Plan& p) {
    swish(p, 1.702f);
  });

  unary(ops, "swish", "Computes x * sigmoid(scale * x), which at scale 1 is SiLU.")
      .attr("scale", 1.0, "Scales x inside the sigmoid.")
      .plan([](Plan& p) { swish(p, p.f32("scale")); });

  unary(ops, "elu", "Gives scale * x if x > 0, else scale * alpha * (exp(input_scale * x) - 1).")
      .attr("alpha", 1.0, "Scales the negative side.")
      .attr("scale", 1.0, "Scales both sides.")
      .attr("input_scale", 1.0, "Scales x in the exponent.")
      .plan([](Plan& p) {
        const float scale = p.f32("scale"), depth = scale * p.f32("alpha"),
                    rate = p.f32("input_scale");
        map<kFloats>(p, [=](F32 x) { return select(x > 0, scale * x, depth * expm1(rate * x)); });
      });

  unary(ops, "softplus_v2", "Gives x if beta * x > threshold, else ln(1 + exp(beta * x)) / beta.")
      .attr("beta", 1.0, "The sharpness. 0 gives infinity.")
      .attr("threshold", 20.0, "The value of beta * x above which the result is x.")
      .plan([](Plan& p) {
        const float beta = p.f32("beta"), threshold = p.f32("threshold");
        map<kFloats>(p, [=](F32 x) {
          // max(t, 0) / beta is written as x, which stays finite where t overflows.
          const F32 t = beta * x, bend = log1p_unit(exp_nonpositive(-abs(t))) / beta;
          return select(t > threshold, x, select(t > 0, x, 0) + bend);
        });
      });
}

}  // namespace opc::OPC_ISA
