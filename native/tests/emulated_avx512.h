// The AVX-512 intrinsics that the library uses, made of two AVX2 halves each. With
// OPCONFORM_EMULATE_AVX512, this runs the 16-lane kernels on a CPU that has only AVX2. It tests the
// source, not the instructions that a compiler picks for real AVX-512.
#pragma once

#include <immintrin.h>

namespace opc::emulated {

template <class Half, class Whole>
inline Half half(const Whole& whole, int index) {
  Half part;
  __builtin_memcpy(&part, reinterpret_cast<const char*>(&whole) + index * sizeof part, sizeof part);
  return part;
}

template <class Whole, class Half, class F, class... V>
inline Whole by_halves(F f, const V&... operands) {
  const decltype(f(half<Half>(operands, 0)...)) parts[] = {f(half<Half>(operands, 0)...),
                                                           f(half<Half>(operands, 1)...)};
  return half<Whole>(parts, 0);
}

}  // namespace opc::emulated

#pragma GCC diagnostic ignored "-Wignored-attributes"
#define OPC_HALVES(Whole, Half, expression, ...) \
  ::opc::emulated::by_halves<Whole, Half>([](auto... x) { return expression; }, __VA_ARGS__)

#undef _mm512_roundscale_ps
#undef _mm512_roundscale_pd
#undef _mm512_cvtps_ph
#define _mm512_sqrt_ps(v) OPC_HALVES(__m512, __m256, _mm256_sqrt_ps(x...), v)
#define _mm512_sqrt_pd(v) OPC_HALVES(__m512d, __m256d, _mm256_sqrt_pd(x...), v)
#define _mm512_fmadd_ps(a, b, c) OPC_HALVES(__m512, __m256, _mm256_fmadd_ps(x...), a, b, c)
#define _mm512_fmadd_pd(a, b, c) OPC_HALVES(__m512d, __m256d, _mm256_fmadd_pd(x...), a, b, c)
#define _mm512_roundscale_ps(v, mode) OPC_HALVES(__m512, __m256, _mm256_round_ps((x, ...), mode), v)
#define _mm512_roundscale_pd(v, mode) \
  OPC_HALVES(__m512d, __m256d, _mm256_round_pd((x, ...), mode), v)
#define _mm512_cvtph_ps(v) OPC_HALVES(__m512, __m128i, _mm256_cvtph_ps(x...), v)
#define _mm512_cvtps_ph(v, mode) OPC_HALVES(__m256i, __m256, _mm256_cvtps_ph((x, ...), mode), v)
