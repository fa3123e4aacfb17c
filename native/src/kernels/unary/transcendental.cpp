// The reciprocal, tangents, hyperbolic functions, the bases 2 and 10, and saturating activations.
// The functions keep to the terms of isa/math.h.
#include "isa/trigonometry.h"
#include "kernels/binary.h"
#include "kernels/unary/unary.h"

namespace opc::OPC_ISA {
namespace {

using namespace detail;

// Taylor's series, in the square of an angle of up to pi / 4.
constexpr float kCos[] = {1, -1.f / 2, 1.f / 24, -1.f / 720, 1.f / 40320, -1.f / 3628800};
// Where sinh and cosh have overflowed, and a quarter of e^x has not.
constexpr float kHyperbolicOverflow = 89.5f;
// From here on, asinh and acosh are ln(2 * x), and so is ln(1 + x) + ln(2).
constexpr float kAsymptotic = 0x1p26f;

OPC_INLINE F32 reciprocal(F32 x) { return 1 / x; }

OPC_INLINE F32 tan(F32 x) {
  const F32 a = abs(x), sum = mul_add(a, 0.63661977f, kRounder);
  const F32 r = minus_half_turns(a, (sum - kRounder) * 0.5f), square = r * r;
  const F32 sine = odd_polynomial(r, square, kSin), cosine = polynomial(square, kCos);
  const I32 odd = (bits(sum) & 1) != 0;
  F32 result = select(odd, -cosine, sine) / select(odd, sine, cosine);
  if (const I32 large = a >= 0x1p17f; __builtin_expect(any(large), 0)) {  // as in sin
    result = select(large, each_lane([](float angle) { return __builtin_tanf(angle); }, a), result);
  }
  return (F32)(bits(result) ^ (bits(x) & INT32_MIN));
}

OPC_INLINE F32 atan2(F32 y, F32 x) {
  const F32 width = abs(x), height = abs(y);
  // The order of the arguments brings a NaN in either to the quotient.
  const F32 slope = min(width, height) / max(height, width);
  const F32 s = select(width == height, indicator<F32>(width != 0), slope);
  F32 angle = odd_polynomial(s, s * s, kAtan);
  angle = select(height > width, kPi / 2 - angle, angle);
  return copysign(select(bits(x) < 0, kPi - angle, angle), y);
}

// (e^|x| - less) / 4, where `less` is 0 or 1.
OPC_INLINE F32 quarter_exp(F32 x, float less) {
  const F32 a = min(kHyperbolicOverflow, abs(x));
  const auto [n, quarter] = octave_of<-2>(a);
  return mul_add(quarter, expm1_reduced(minus_ln2s(a, n)), quarter - less / 4);
}

OPC_INLINE F32 sinh(F32 x) {
  const F32 q = quarter_exp(x, 1);
  return select(abs(x) < 0x1p-13f, x, copysign(mul_add(q, 2, 0.5f * (q / (q + 0.25f))), x));
}

OPC_INLINE F32 cosh(F32 x) {
  const F32 q = quarter_exp(x, 0);
  return mul_add(q, 2, 0.125f / q);
}

// ln(1 + excess), or the asymptote if a is so large that `excess` may have overflowed.
OPC_INLINE F32 area(F32 a, F32 excess) {
  const I32 large = a > kAsymptotic;
  return log1p(select(large, a, excess)) + select(large, splat<F32>(kLn2), 0);
}

OPC_INLINE F32 asinh(F32 x) {
  const F32 a = abs(x);
  return copysign(area(a, a + a * a / (1 + sqrt(mul_add(a, a, 1)))), x);
}

OPC_INLINE F32 acosh(F32 x) {
  return select(x < 1, kNaN, area(x, (x - 1) + sqrt((x - 1) * (x + 1))));
}

OPC_INLINE F32 exp2(F32 x) {
  x = min(129, max(-151, x));
  const F32 n = (x + kRounder) - kRounder;
  return scale_by_octaves(exp_reduced((x - n) * kLn2), n);
}

OPC_INLINE F32 log2(F32 x) {
  const auto [m, k] = binade_of(x);
  return with_log_limits(x, mul_add(log1p_reduced(m - 1), 1.44269504f, k));
}

OPC_INLINE F32 log10(F32 x) {
  const auto [m, k] = binade_of(x);
  return with_log_limits(x, mul_add(k, 0.30103f, log1p_reduced(m - 1) * 0.43429448f));
}

OPC_INLINE F32 softsign(F32 x) { return x / (1 + abs(x)); }

// What celu and selu both are.
void map_exponential_unit(Plan& p, float slope, float depth, float width) {
  map<kFloats>(p, [=](F32 x) { return select(x > 0, slope * x, depth * expm1(x / width)); });
}

void plan_celu(Plan& p) {
  const float alpha = p.f32("alpha"), alpha2 = p.f32("alpha2");
  if (!(alpha > 0 && alpha < kInfinity && alpha2 > 0 && alpha2 < kInfinity)) {
    refuse("alpha (%g) and alpha2 (%g) must be positive and finite", alpha, alpha2);
  }
  map_exponential_unit(p, p.f32("alpha3"), alpha * p.f32("alpha1"), alpha * alpha2);
}

}  // namespace

OPC_KERNELS(ops) {
  unary(ops, "reciprocal", "Takes the reciprocal of each element.").plan(apply<reciprocal>);
  unary(ops, "tan", "Takes the tangent of each element, in radians.").plan(apply<tan>);
  unary(ops, "sinh", "Takes the hyperbolic sine of each element.").plan(apply<sinh>);
  unary(ops, "cosh", "Takes the hyperbolic cosine of each element.").plan(apply<cosh>);
  unary(ops, "asinh", "Takes the inverse hyperbolic sine of each element.").plan(apply<asinh>);
  unary(ops, "acosh", "Takes the inverse hyperbolic cosine, which is NaN below 1.")
      .plan(apply<acosh>);
  unary(ops, "exp2", "Raises 2 to the power of each element.").plan(apply_long<exp2>);
  unary(ops, "log2", "Takes the binary logarithm of each element.").plan(apply<log2>);
  unary(ops, "log10", "Takes the decimal logarithm of each element.").plan(apply<log10>);
  unary(ops, "softsign", "Computes x / (1 + abs(x)).").plan(apply<softsign>);

  add_binary(ops, "atan2", "Takes the angle of the point (x2, x1), from -pi to pi.",
             "The heights: float16, bfloat16 or float32.")
      .plan([](Plan& p) { map<kFloats>(p, [](F32 y, F32 x) { return atan2(y, x); }, kBroadcast); });

  unary(ops, "celu",
        "Gives alpha3 * x if x > 0, else alpha * alpha1 * (exp(x / (alpha * alpha2)) - 1).")
      .attr("alpha", 1.0, "The depth of the negative side.")
      .attr("alpha1", 1.0, "Scales the negative side.")
      .attr("alpha2", 1.0, "Divides x in the exponent.")
      .attr("alpha3", 1.0, "Scales the positive side.")
      .plan(plan_celu);

  unary(ops, "selu", "Gives gamma * x if x > 0, else gamma * alpha * (exp(x) - 1).")
      .attr("alpha", 1.6732632423543772, "Scales the negative side.")
      .attr("gamma", 1.0507009873554805, "Scales both sides.")
      .plan([](Plan& p) {
        map_exponential_unit(p, p.f32("gamma"), p.f32("gamma") * p.f32("alpha"), 1);
      });
}

}  // namespace opc::OPC_ISA
