// Circular functions and their inverses on float32 vectors, on the terms of isa/math.h.
#pragma once

#include "isa/math.h"

namespace opc::OPC_ISA {

constexpr float kPi = 3.14159265f;

namespace detail {

constexpr float kSin[] = {-0.16666658f, 0.00833303f, -0.00019806842f, 2.5994661e-06f};
constexpr float kAsin[] = {0.16666752f, 0.074953094f, 0.04546915f, 0.024184778f, 0.042158306f};
constexpr float kAtan[] = {-0.33333153f,  0.19993769f,  -0.14211024f, 0.10665893f,
                           -0.075519934f, 0.043209426f, -0.01636652f, 0.0029203598f};

// s + s^3 * P(s^2), given the square.
template <int N>
OPC_INLINE F32 odd_polynomial(F32 s, F32 square, const float (&c)[N]) {
  return mul_add(s * square, polynomial(square, c), s);
}

// a - n * pi for a below 2^17, keeping its relative precision where it cancels.
OPC_INLINE F32 minus_half_turns(F32 a, F32 n) {
  if constexpr (kHasFma) {
    return fma(n, 0x1.ee59dap-49f, fma(n, 0x1.777a5cp-24f, fma(n, -0x1.921fb6p+1f, a)));
  } else {
    return each_lane(
        [](double angle, double count) {
          return float(angle - count * 0x1.921fb544p+1 - count * 0x1.0b4611a626331p-33);
        },
        a, n);
  }
}

// For a >= 0: sin(a), or with a phase of 1/2, sin(a + pi / 2).
template <class Scalar>
OPC_INLINE F32 sine_with_phase(F32 a, float phase, Scalar scalar) {
  const F32 sum = mul_add(a, 0.31830989f, phase) + kRounder;
  const F32 r = minus_half_turns(a, (sum - kRounder) - phase);
  F32 result = (F32)((U32)odd_polynomial(r, r * r, kSin) ^ ((U32)sum << 31));
  // Larger angles need hundreds of bits of pi. They are rare, and the C library has those bits.
  if (const I32 large = a >= 0x1p17f; __builtin_expect(any(large), 0)) {
    result = select(large, each_lane(scalar, a), result);
  }
  return result;
}

// asin(a) for a <= 1/2, and acos(a) / 2 above, where the series of asin converges too slowly.
OPC_INLINE F32 asin_folded(F32 a) {
  const F32 square = select(a > 0.5f, mul_add(a, -0.5f, 0.5f), a * a);
  return odd_polynomial(select(a > 0.5f, sqrt(square), a), square, kAsin);
}

}  // namespace detail

// Within 4u, for every x.
OPC_INLINE F32 sin(F32 x) {
  const F32 y = detail::sine_with_phase(abs(x), 0, [](float a) { return __builtin_sinf(a); });
  return (F32)(bits(y) ^ (bits(x) & INT32_MIN));
}

// Within 4u, for every x.
OPC_INLINE F32 cos(F32 x) {
  return detail::sine_with_phase(abs(x), 0.5f, [](float a) { return __builtin_cosf(a); });
}

// Within 5u.
OPC_INLINE F32 asin(F32 x) {
  const F32 folded = detail::asin_folded(abs(x));
  return copysign(select(abs(x) > 0.5f, mul_add(folded, -2, kPi / 2), folded), x);
}

// Within 3u.
OPC_INLINE F32 acos(F32 x) {
  const F32 folded = copysign(detail::asin_folded(abs(x)), x);
  const F32 outer = mul_add(folded, 2, select(x < 0, splat<F32>(kPi), 0));
  return select(abs(x) > 0.5f, outer, kPi / 2 - folded);
}

// Within 4u.
OPC_INLINE F32 atan(F32 x) {
  const F32 a = abs(x), s = min(1, a) / max(1, a);
  const F32 angle = detail::odd_polynomial(s, s * s, detail::kAtan);
  return copysign(select(a > 1, kPi / 2 - angle, angle), x);
}

// Within 6u.
OPC_INLINE F32 atanh(F32 x) { return copysign(0.5f * log1p(2 * abs(x) / (1 - abs(x))), x); }

}  // namespace opc::OPC_ISA
