// Vectors of the widest size that the instruction set has. They are the compiler's own vector
// types: arithmetic, comparisons, shifts and `v[i]` work on them, a scalar operand is repeated, and
// a comparison gives a mask with all bits set in the lanes where it holds. Integers wrap.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "isa/target.h"

namespace opc::OPC_ISA {

constexpr int kVectorBytes = OPC_VECTOR_BYTES;

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int N>
struct VectorOf {
  typedef T Type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, int N = kLanes<T>>
using Vec = typename VectorOf<T, N>::Type;

template <class V>
using Lane = std::decay_t<decltype(V{}[0])>;
template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(Lane<V>);
template <class V>
constexpr bool kIsFloat = std::is_floating_point_v<Lane<V>>;
// The signed integer vector with lanes of the same width.
template <class V>
using Bits = Vec<std::conditional_t<sizeof(Lane<V>) == 4, int32_t, int64_t>, kLanesOf<V>>;

using F32 = Vec<float>;
using F64 = Vec<double>;
using I32 = Vec<int32_t>;
using U32 = Vec<uint32_t>;
using I64 = Vec<int64_t>;
using U64 = Vec<uint64_t>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

template <class To, class From>
OPC_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

template <class V>
OPC_INLINE Bits<V> bits(V v) {
  return (Bits<V>)v;
}

// Converts each lane's value, as a C cast does. A float must fit the integer type.
template <class T, class V>
OPC_INLINE Vec<T, kLanesOf<V>> convert_lanes(V v) {
  return __builtin_convertvector(v, Vec<T, kLanesOf<V>>);
}

// Repeats a scalar in every lane, and leaves a vector as it is.
template <class V, class T>
OPC_INLINE V splat(T value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return Lane<V>(value) - V{};  // a sum would turn -0 into +0
  } else {
    return value;
  }
}

// Below, arguments named a, b and c may be scalars, provided that one is a vector.
template <class A, class B>
using Either = std::conditional_t<std::is_arithmetic_v<A>, B, A>;

template <class Mask, class A, class B>
OPC_INLINE Either<A, B> select(Mask mask, A a, B b) {
  return mask ? splat<Either<A, B>>(a) : splat<Either<A, B>>(b);
}

// 1 where the mask is set and 0 elsewhere, as a V.
template <class V, class Mask>
OPC_INLINE V indicator(Mask mask) {
  return (V)(bits(splat<V>(1)) & (Bits<V>)mask);
}

// One instruction each. They return b if either is NaN, or if the two are equal. Given a constant,
// GCC would compare and blend instead, so the instruction is named where it matters most.
template <class A, class B, class V = Either<A, B>>
OPC_INLINE V min(A a, B b) {
  const V x = splat<V>(a), y = splat<V>(b);
#if OPC_VECTOR_BYTES == 32
  if constexpr (std::is_same_v<V, F32>) return _mm256_min_ps(x, y);
#elif OPC_REAL_AVX512
  if constexpr (std::is_same_v<V, F32>) return _mm512_min_ps(x, y);
#endif
  return x < y ? x : y;
}
template <class A, class B, class V = Either<A, B>>
OPC_INLINE V max(A a, B b) {
  const V x = splat<V>(a), y = splat<V>(b);
#if OPC_VECTOR_BYTES == 32
  if constexpr (std::is_same_v<V, F32>) return _mm256_max_ps(x, y);
#elif OPC_REAL_AVX512
  if constexpr (std::is_same_v<V, F32>) return _mm512_max_ps(x, y);
#endif
  return x > y ? x : y;
}

// These return NaN if either is NaN.
template <class V>
OPC_INLINE V minimum(V x, V y) {
  return x != x ? x : min(x, y);
}
template <class V>
OPC_INLINE V maximum(V x, V y) {
  return x != x ? x : max(x, y);
}

template <class V>
OPC_INLINE V abs(V v) {
  if constexpr (kIsFloat<V>) {
    return (V)(bits(v) & std::numeric_limits<Lane<Bits<V>>>::max());
  } else {
    return max(v, -v * std::is_signed_v<Lane<V>>);
  }
}

template <class A, class V>
OPC_INLINE V copysign(A a, V sign) {
  return (V)(bits(abs(splat<V>(a))) | (bits(sign) & std::numeric_limits<Lane<Bits<V>>>::min()));
}

// Applies a scalar function to each lane, for what no instruction does.
template <class F, class V, class... Rest>
OPC_INLINE V each_lane(F f, V v, Rest... rest) {
  V result = {};
  for (int i = 0; i < kLanesOf<V>; ++i) result[i] = f(v[i], rest[i]...);
  return result;
}

// Combines the lanes with `f(a, b)`, as a tree.
template <class V, class F>
OPC_INLINE Lane<V> fold_lanes(V v, F f) {
  if constexpr (kLanesOf<V> == 2) {
    return f(v[0], v[1]);
  } else {
    Vec<Lane<V>, kLanesOf<V> / 2> halves[2];
    __builtin_memcpy(halves, &v, sizeof v);
    return fold_lanes(f(halves[0], halves[1]), f);
  }
}
template <class V>
OPC_INLINE Lane<V> sum_lanes(V v) {
  return fold_lanes(v, [](auto a, auto b) { return a + b; });
}
template <class Mask>
OPC_INLINE bool any(Mask mask) {
#if OPC_VECTOR_BYTES == 32
  if constexpr (sizeof mask == 32) return _mm256_movemask_epi8((__m256i)mask) != 0;
#endif
  return fold_lanes(mask, [](auto a, auto b) { return a | b; }) != 0;
}
template <class Mask>
OPC_INLINE bool all(Mask mask) {
  return !any(~mask);
}

// sqrt, fma (one rounding on every CPU) and rint (ties to even), floor, ceil and trunc.
#define OPC_UNARY(name, for_float, for_double)     \
  OPC_INLINE F32 name(F32 v) { return for_float; } \
  OPC_INLINE F64 name(F64 v) { return for_double; }
#define OPC_FUSED(for_float, for_double)                          \
  OPC_INLINE F32 fused(F32 a, F32 b, F32 c) { return for_float; } \
  OPC_INLINE F64 fused(F64 a, F64 b, F64 c) { return for_double; }

#if OPC_VECTOR_BYTES > 16
#if OPC_VECTOR_BYTES == 64
OPC_UNARY(sqrt, _mm512_sqrt_ps(v), _mm512_sqrt_pd(v))
OPC_FUSED(_mm512_fmadd_ps(a, b, c), _mm512_fmadd_pd(a, b, c))
#define OPC_ROUND(name, mode) \
  OPC_UNARY(name, _mm512_roundscale_ps(v, mode), _mm512_roundscale_pd(v, mode))
#else
OPC_UNARY(sqrt, _mm256_sqrt_ps(v), _mm256_sqrt_pd(v))
OPC_FUSED(_mm256_fmadd_ps(a, b, c), _mm256_fmadd_pd(a, b, c))
#define OPC_ROUND(name, mode) OPC_UNARY(name, _mm256_round_ps(v, mode), _mm256_round_pd(v, mode))
#endif
OPC_ROUND(rint, _MM_FROUND_TO_NEAREST_INT)
OPC_ROUND(floor, _MM_FROUND_TO_NEG_INF)
OPC_ROUND(ceil, _MM_FROUND_TO_POS_INF)
OPC_ROUND(trunc, _MM_FROUND_TO_ZERO)
#undef OPC_ROUND
constexpr bool kHasFma = true;

#elif defined(__aarch64__)
OPC_UNARY(sqrt, vsqrtq_f32(v), vsqrtq_f64(v))
OPC_FUSED(vfmaq_f32(c, a, b), vfmaq_f64(c, a, b))
OPC_UNARY(rint, vrndnq_f32(v), vrndnq_f64(v))
OPC_UNARY(floor, vrndmq_f32(v), vrndmq_f64(v))
OPC_UNARY(ceil, vrndpq_f32(v), vrndpq_f64(v))
OPC_UNARY(trunc, vrndq_f32(v), vrndq_f64(v))
constexpr bool kHasFma = true;

#else
#if defined(__SSE2__)
OPC_UNARY(sqrt, _mm_sqrt_ps(v), _mm_sqrt_pd(v))
#else
OPC_UNARY(sqrt, each_lane([](float x) { return __builtin_sqrtf(x); }, v),
          each_lane([](double x) { return __builtin_sqrt(x); }, v))
#endif
OPC_FUSED(each_lane([](auto... x) { return __builtin_fmaf(x...); }, a, b, c),
          each_lane([](auto... x) { return __builtin_fma(x...); }, a, b, c))

// Adding the first power of two that has no fraction bits rounds the fraction away.
template <class V>
OPC_INLINE V rint(V v) {
  constexpr Lane<V> whole = 1 / std::numeric_limits<Lane<V>>::epsilon();
  return select(abs(v) < whole, copysign((abs(v) + whole) - whole, v), v);
}
template <class V>
OPC_INLINE V floor(V v) {
  return rint(v) - indicator<V>(rint(v) > v);
}
template <class V>
OPC_INLINE V ceil(V v) {
  return -floor(-v);
}
template <class V>
OPC_INLINE V trunc(V v) {
  return copysign(floor(abs(v)), v);
}
constexpr bool kHasFma = false;
#endif
#undef OPC_UNARY
#undef OPC_FUSED

// a * b + c with one rounding. It is slow where the CPU has no such instruction.
template <class A, class B, class C, class V = Either<A, Either<B, C>>>
OPC_INLINE V fma(A a, B b, C c) {
  return fused(splat<V>(a), splat<V>(b), splat<V>(c));
}

// a * b + c, fused where that is fast. For sums whose error bound allows either.
template <class A, class B, class C, class V = Either<A, Either<B, C>>>
OPC_INLINE V mul_add(A a, B b, C c) {
  if constexpr (kHasFma && kIsFloat<V>) {
    return fma(a, b, c);
  } else {
    return splat<V>(a) * splat<V>(b) + splat<V>(c);
  }
}

}  // namespace opc::OPC_ISA
