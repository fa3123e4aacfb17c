// Exponentials, logarithms and error functions.
#include "isa/math.h"
#include "kernels/unary/unary.h"

namespace opc::OPC_ISA {
namespace {

Op& with_base(Registry& ops, const char* name, const char* summary, const char* base) {
  return unary(ops, name, summary)
      .attr("base", -1.0, base)
      .attr("scale", 1.0, "Multiplies x.")
      .attr("shift", 0.0, "Is added to scale * x.");
}

double ln_of_base(float base) { return base == -1 ? 1 : __builtin_log(base); }

}  // namespace

OPC_KERNELS(ops) {
  with_base(ops, "exp", "Raises a base to the power scale * x + shift.",
            "-1, which stands for e, or a number above 1e-6.")
      .plan([](Plan& p) {
        const float base = p.f32("base"), scale = p.f32("scale"), shift = p.f32("shift");
        if (base != -1 && !(base > 1e-6)) refuse("base (%g) must be -1 or exceed 1e-6", base);
        const float ln = ln_of_base(base);
        map<kFloats>(p, long_chain([=](F32 x) { return exp(mul_add(x, scale, shift) * ln); }));
      });
  with_base(ops, "log", "Takes the logarithm of scale * x + shift.",
            "-1, which stands for e, or a positive number other than 1.")
      .plan([](Plan& p) {
        const float base = p.f32("base"), scale = p.f32("scale"), shift = p.f32("shift");
        if (base == 1 || (base != -1 && !(base > 0))) {
          refuse("base (%g) must be -1, or positive and not 1", base);
        }
        const float per_ln = 1 / ln_of_base(base);
        map<kFloats>(p, [=](F32 x) { return log(mul_add(x, scale, shift)) * per_ln; });
      });
  unary(ops, "expm1", "Computes exp(x) - 1, precisely near zero too.").plan(apply<expm1>);
  unary(ops, "log1p", "Computes ln(1 + x), precisely near zero too.").plan(apply<log1p>);
  unary(ops, "tanh", "Takes the hyperbolic tangent of each element.").plan(apply<tanh>);
  unary(ops, "erf", "Evaluates the error function.").plan(apply_long<erf>);
  unary(ops, "erfc", "Computes 1 - erf(x), precisely in the right tail too.").plan(apply<erfc>);
}

}  // namespace opc::OPC_ISA
