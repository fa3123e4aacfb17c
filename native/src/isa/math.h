// Exponentials, logarithms and their kin on float32 vectors. All are right on subnormals,
// infinities and NaN, unless a comment narrows their domain. Errors are relative, in units of
// u = 2^-24, with or without FMA. native/tools/fit_polynomials.py prints the coefficients.
#pragma once

#include "isa/simd.h"

namespace opc::OPC_ISA {

// (c[0] + c[1] * x + c[2] * x^2 + ...) * scale, where `scale` is a constant power of two.
template <int N>
OPC_INLINE F32 polynomial(F32 x, const float (&c)[N], float scale = 1) {
  F32 sum = splat<F32>(c[N - 1] * scale);
#pragma GCC unroll 16
  for (int i = N - 2; i >= 0; --i) sum = mul_add(sum, x, c[i] * scale);
  return sum;
}

// Adding this to a float below 2^22 rounds it to an integer, which the sum's low bits then hold.
constexpr float kRounder = 0x1.8p23f;
constexpr float kLn2 = 0.69314718f;

namespace detail {

constexpr float kExpm1[] = {0.49999997f, 0.16666542f, 0.04166743f, 0.0083668735f, 0.0013871859f};
constexpr float kLog1p[] = {-0.4999999f,  0.33333948f, -0.25001782f, 0.19962151f,
                            -0.16570109f, 0.14916925f, -0.1430936f,  0.087394305f};
constexpr float kLog1pUnit[] = {-0.49999648f, 0.3332133f,  -0.24857217f, 0.19153848f,
                                -0.13754188f, 0.07920883f, -0.0300683f,  0.0053654225f};
constexpr float kErf[] = {1.1283792f,    0.63661516f,  0.10282924f,     -0.019379932f,
                          0.0003092205f, 0.001161454f, -0.00034351376f, 3.481962e-05f};
constexpr float kErfc[] = {0.22564064f, 0.22633415f, 0.20266233f,  0.19037789f, 0.08680061f,
                           0.07782069f, 0.0928063f,  -0.14456384f, 0.042121284f};

constexpr float kExpOverflow = 89, kExpUnderflow = -104.5f;
constexpr int32_t kSqrtHalfBits = 0x3f3504f3;

// For |r| <= 0.35.
OPC_INLINE F32 expm1_reduced(F32 r) { return mul_add(r * r, polynomial(r, kExpm1), r); }

OPC_INLINE F32 exp_reduced(F32 r) {
  if constexpr (!kHasFma) return 1 + expm1_reduced(r);
  return mul_add(mul_add(polynomial(r, kExpm1), r, 1), r, 1);
}

// For 1 + f between sqrt(1/2) and sqrt(2).
OPC_INLINE F32 log1p_reduced(F32 f) { return mul_add(f * f, polynomial(f, kLog1p), f); }

// ln(2) in two parts, the first so short that its multiples are exact.
constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;

OPC_INLINE F32 minus_ln2s(F32 x, F32 n) { return mul_add(n, -kLn2Low, mul_add(n, -kLn2High, x)); }

// The integer n nearest to x / ln(2), and 2^(n + kShift), which means nothing unless it is normal.
struct Octave {
  F32 n, power;
};
template <int kShift>
OPC_INLINE Octave octave_of(F32 x) {
  constexpr float bias = kRounder + 127 + kShift;
  const F32 sum = mul_add(x, 1.44269504f, bias);
  return {sum - bias, (F32)((U32)sum << 23)};
}

// value * 2^n, rounded once.
OPC_INLINE F32 scale_by_octaves(F32 value, F32 n) {
#if OPC_REAL_AVX512
  return _mm512_scalef_ps(value, n);
#else
  // In two steps, so that it overflows or turns subnormal only in the last.
  const U32 both = (U32)(n + (kRounder + 254)) & 0x3ff, first = both >> 1;
  return value * (F32)(first << 23) * (F32)((both - first) << 23);
#endif
}

// The same for n <= 0, given 2^(n + 64), whose factor keeps it from turning subnormal.
OPC_INLINE F32 scale_down(F32 value, [[maybe_unused]] F32 n, [[maybe_unused]] F32 raised) {
#if OPC_REAL_AVX512
  return scale_by_octaves(value, n);
#else
  return value * raised * 0x1p-64f;
#endif
}

// For -87 <= x <= 0.
OPC_INLINE F32 expm1_nonpositive(F32 x) {
  const auto [n, power] = octave_of<0>(x);
  return mul_add(power, expm1_reduced(minus_ln2s(x, n)), power - 1);
}

// A positive finite x is m * 2^k with m between sqrt(1/2) and sqrt(2).
struct Binade {
  F32 m, k;
};
OPC_INLINE Binade binade_of(F32 x) {
  const I32 subnormal = x < 0x1p-126f;
  const I32 normal = bits(select(subnormal, x * 0x1p23f, x));
  const I32 k = (normal - kSqrtHalfBits) >> 23;
  return {(F32)(normal - (k << 23)), convert_lanes<float>(k - (subnormal & 23))};
}

// `usual` where x is positive and finite, and what a logarithm of x gives elsewhere.
OPC_INLINE F32 with_log_limits(F32 x, F32 usual) {
  const F32 result = select(x < kInfinity, usual, x);
  return select(x == 0, -kInfinity, (F32)(bits(result) | (x < 0)));  // all ones is a NaN
}

// scale * erfc(sqrt(square) * a) for a >= 0, where `square` is a power of two.
OPC_INLINE F32 scaled_erfc(F32 a, float square, float root, float scale) {
  a = min(10.2f / root, a);
  const F32 factor = a * -square;
  const auto [n, raised] = octave_of<64>(a * factor);
  // The exponent reaches -104, so rounding it before the reduction would cost 104u.
  F32 r;
  if constexpr (kHasFma) {
    r = fma(n, -kLn2Low, fma(a, factor, n * -kLn2High));
  } else {
    const F32 leading = (F32)(bits(a) & ~0xfff);  // squares exactly
    r = minus_ln2s(leading * leading * -square, n) - (a - leading) * (a + leading) * square;
  }
  const F32 t = 1 / mul_add(a, 0.4f * root, 1);
  return scale_down(exp_reduced(r) * (t * polynomial(t, kErfc, scale)), n, raised);
}

}  // namespace detail

// Within 2u.
OPC_INLINE F32 exp(F32 x) {
  using namespace detail;
  x = min(kExpOverflow, max(kExpUnderflow, x));
  const F32 n = octave_of<0>(x).n;
  return scale_by_octaves(exp_reduced(minus_ln2s(x, n)), n);
}

// A cheaper exp for x <= 0 or NaN, as in softmax. Within 2u.
OPC_INLINE F32 exp_nonpositive(F32 x) {
  using namespace detail;
  x = max(kExpUnderflow, x);
  const auto [n, raised] = octave_of<64>(x);
  return scale_down(exp_reduced(minus_ln2s(x, n)), n, raised);
}

// Within 4u.
OPC_INLINE F32 expm1(F32 x) {
  using namespace detail;
  const F32 limited = min(kExpOverflow, max(-30, x));
  const auto [n, half] = octave_of<-1>(limited);  // half, since n may be 128
  const F32 result = 2 * mul_add(half, expm1_reduced(minus_ln2s(limited, n)), half - 0.5f);
  return select(abs(x) < 0x1p-25f, x, result);
}

// Within 3u.
OPC_INLINE F32 log(F32 x) {
  const auto [m, k] = detail::binade_of(x);
  return detail::with_log_limits(x, mul_add(k, kLn2, detail::log1p_reduced(m - 1)));
}

// Within 4u.
OPC_INLINE F32 log1p(F32 x) {
  using namespace detail;
  const F32 sum = 1 + x;
  const I32 k = (bits(sum) - kSqrtHalfBits) >> 23;
  // (1 + x) / 2^k - 1, without rounding 1 + x. The factor 4 keeps 2^-128 normal.
  const F32 four_scaled = (F32)(bits(splat<F32>(4)) - (k << 23));
  const F32 f = (F32)(bits(x) - (k << 23)) + mul_add(four_scaled, 0.25f, -1);
  const F32 usual = mul_add(convert_lanes<float>(k), kLn2, log1p_reduced(f));
  return with_log_limits(sum, copysign(usual, x));
}

// A cheaper log1p for 0 <= x <= 1 or NaN. Within 3u.
OPC_INLINE F32 log1p_unit(F32 x) { return mul_add(x * x, polynomial(x, detail::kLog1pUnit), x); }

// Within 5u.
OPC_INLINE F32 tanh(F32 x) {
  const F32 e = detail::expm1_nonpositive(-2 * min(10, abs(x)));
  return copysign(e / (2 + e), x);
}

// Within 4u, in the left tail too.
OPC_INLINE F32 sigmoid(F32 x) {
  using namespace detail;
  // The result is 1 from x = 18 on. Scaled by 2^-64, e^-x stays finite until the result is 0.
  const F32 minus_x = -max(kExpUnderflow, min(18, x));
  const auto [n, lowered] = octave_of<-64>(minus_x);
  return 0x1p-64f / mul_add(exp_reduced(minus_ln2s(minus_x, n)), lowered, 0x1p-64f);
}

// ln(1 + e^x), within 4u.
OPC_INLINE F32 softplus(F32 x) { return max(0, x) + log1p_unit(exp_nonpositive(-abs(x))); }

// Within 5u.
OPC_INLINE F32 erf(F32 x) {
  const F32 a = min(4, abs(x));
  return copysign(detail::expm1_nonpositive(-a * polynomial(a, detail::kErf)), x);
}

// Within 10u, in the right tail too.
OPC_INLINE F32 erfc(F32 x) {
  const F32 tail = detail::scaled_erfc(abs(x), 1, 1, 1);
  return select(x < 0, 2 - tail, tail);
}

// (1 + erf(x / sqrt(2))) / 2, within 10u, in the left tail too.
OPC_INLINE F32 normal_cdf(F32 x) {
  const F32 tail = detail::scaled_erfc(abs(x), 0.5f, 0.70710678f, 0.5f);
  return select(x < 0, tail, 1 - tail);
}

// The t for which the tanh form of gelu is x * sigmoid(t).
OPC_INLINE F32 gelu_logit(F32 x) { return x * mul_add(x * x, 0.071354816f, 1.5957691f); }

// C's powf, special cases included. Within 3u.
OPC_INLINE F32 pow(F32 x, F32 y) {
  using namespace detail;
  // y * log2|x| reaches 150, and its absolute error is the result's relative one: it needs double.
  using Wide = Vec<double, kLanes<float>>;
  const F32 a = abs(x);
  const auto [m, k] = binade_of(a);
  const Wide wide_m = __builtin_convertvector(m, Wide);
  const Wide s = (wide_m - 1) / (wide_m + 1), z = s * s;
  const Wide series = 1 + z * (1. / 3 + z * (1. / 5 + z * (1. / 7 + z * (1. / 9 + z * (1. / 11)))));
  const Wide log2 =
      __builtin_convertvector(with_log_limits(a, k), Wide) + s * series * 2.8853900817779268;
  const Wide w = log2 * __builtin_convertvector(y, Wide);
  const F32 n = (min(130, max(-152, __builtin_convertvector(w, F32))) + kRounder) - kRounder;
  const F32 r =
      __builtin_convertvector((w - __builtin_convertvector(n, Wide)) * 0.6931471805599453, F32);
  const F32 size = scale_by_octaves(1 + expm1_reduced(min(0.35f, max(-0.35f, r))), n);

  const I32 whole = rint(y) == y, odd = whole & (rint(y * 0.5f) != y * 0.5f);
  const I32 undefined = (x < 0) & (x > -kInfinity) & ~whole;
  const I32 one = (y == 0) | (x == 1) | ((a == 1) & (abs(y) == kInfinity));
  return select(one, 1, select(undefined, kNaN, select(odd, copysign(size, x), size)));
}

}  // namespace opc::OPC_ISA
