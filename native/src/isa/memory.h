// Loads that widen to a compute type and stores that narrow from one, for 16-bit floats and the
// compute types themselves. Pointers need only the alignment of one element.
#pragma once

#include "core/dtype.h"
#include "isa/simd.h"

namespace opc::OPC_ISA {

template <class V>
OPC_INLINE V load_bytes(const void* from) {
  V v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
OPC_INLINE void store_bytes(void* to, V v) {
  __builtin_memcpy(to, &v, sizeof v);
}

// Stores past the caches where the CPU can. The target must be aligned to kBytes.
template <int kBytes>
OPC_INLINE void stream_bytes(char* to, const char* from) {
  if constexpr (kBytes > 32) {
    stream_bytes<32>(to, from), stream_bytes<kBytes - 32>(to + 32, from + 32);
#if OPC_VECTOR_BYTES > 16
  } else if constexpr (kBytes == 32) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to), load_bytes<__m256i>(from));
#endif
#if defined(__SSE2__)
  } else if constexpr (kBytes == 16) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to), load_bytes<__m128i>(from));
#endif
  } else {
    __builtin_memcpy(to, from, kBytes);
  }
}

using PackedHalves = Vec<uint16_t, kLanes<float>>;

OPC_INLINE U32 widen_halves(PackedHalves v) { return convert_lanes<uint32_t>(v); }

// GCC makes slow code of this conversion for AVX2 and AVX-512.
OPC_INLINE PackedHalves high_halves(U32 v) {
#if OPC_REAL_AVX512
  const I32 order = I32{0, 1, 2, 3, 4, 5, 6, 7} * 0x00040004 + 0x00030001;
  return (PackedHalves)_mm512_castsi512_si256(_mm512_permutexvar_epi16((__m512i)order, (__m512i)v));
#elif OPC_VECTOR_BYTES == 32
  const __m256i picked = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi64x(0x0f0e0b0a07060302));
  return (PackedHalves)_mm256_castsi256_si128(_mm256_permute4x64_epi64(picked, 0x08));
#else
  return convert_lanes<uint16_t>(v >> 16);
#endif
}

template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
OPC_INLINE Vec<T> load(const T* from) {
  return load_bytes<Vec<T>>(from);
}

template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
OPC_INLINE void store(T* to, Vec<T> v) {
  store_bytes(to, v);
}

// One shuffle, where the CPU has one that also makes the zeros.
OPC_INLINE F32 load(const BFloat16* from) {
#if OPC_REAL_AVX512
  const I32 order = I32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} << 16;
  const __m512i halves = _mm512_castsi256_si512(load_bytes<__m256i>(from));
  return (F32)_mm512_maskz_permutexvar_epi16(0xaaaaaaaa, (__m512i)order, halves);
#elif OPC_VECTOR_BYTES == 32
  const U32 order = U32{0, 1, 2, 3, 4, 5, 6, 7} * 0x02020000 + 0x01008080;
  const __m256i twice = _mm256_broadcastsi128_si256(load_bytes<__m128i>(from));
  return (F32)_mm256_shuffle_epi8(twice, (__m256i)order);
#else
  return (F32)(widen_halves(load_bytes<PackedHalves>(from)) << 16);
#endif
}

// Leaves the nearest bfloat16 in the high half of each lane. Rounding could carry a NaN's payload
// into the exponent, so a NaN becomes all ones, which is a NaN too.
OPC_INLINE U32 round_to_bfloat16(F32 v) {
  const U32 u = (U32)v;
#if OPC_REAL_AVX512
  const __mmask16 odd = _mm512_test_epi32_mask((__m512i)u, _mm512_set1_epi32(0x10000));
  const __m512i half =
      _mm512_mask_blend_epi32(odd, _mm512_set1_epi32(0x7fff), _mm512_set1_epi32(0x8000));
  const __mmask16 numbers = _mm512_cmp_ps_mask(v, v, _CMP_ORD_Q);
  return (U32)_mm512_mask_add_epi32(_mm512_set1_epi32(-1), numbers, (__m512i)u, half);
#else
  return (u + 0x7fff + ((u >> 16) & 1)) | (U32)(v != v);
#endif
}

OPC_INLINE void store(BFloat16* to, F32 v) { store_bytes(to, high_halves(round_to_bfloat16(v))); }

// Where the order of the lanes does not matter, a whole vector of bfloat16 widens into its even and
// its odd elements with no shuffle, and is rounded back with half the instructions.
OPC_INLINE F32 load_even(const BFloat16* from) { return (F32)(load_bytes<U32>(from) << 16); }
OPC_INLINE F32 load_odd(const BFloat16* from) { return (F32)(load_bytes<U32>(from) & 0xffff0000); }

// In each lane, the low half of `low` and the high half of `high`.
OPC_INLINE Vec<int16_t> blend_halves(U32 low, U32 high) {
#if OPC_VECTOR_BYTES == 32
  return (Vec<int16_t>)_mm256_blend_epi16((__m256i)low, (__m256i)high, 0xaa);
#else
  return (Vec<int16_t>)((low & 0xffff) | (high & 0xffff0000));
#endif
}

// A NaN must be quiet or a widened bfloat16, as every result of arithmetic on bfloat16 is.
#if OPC_REAL_AVX512
OPC_INLINE void store_even_odd(BFloat16* to, F32 even, F32 odd) {
  // The steps are those of AVX2 below, each in one masked instruction.
  constexpr __mmask64 kLow = 0x3333333333333333;
  const __m512i a = (__m512i)even, b = (__m512i)odd, one = _mm512_set1_epi16(1);
  const __m512i swap = _mm512_set4_epi32(0x0d0c0f0e, 0x09080b0a, 0x05040706, 0x01000302);
  const __m512i kept = _mm512_mask_shuffle_epi8(b, kLow, a, swap);
  const __m512i dropped = _mm512_mask_shuffle_epi8(a, ~kLow, b, swap);
  const __mmask32 up =
      _mm512_cmpgt_epu16_mask(dropped | (kept & one), _mm512_set1_epi16(INT16_MIN));
  store_bytes(to, _mm512_max_epu16(_mm512_mask_adds_epi16(kept, up, kept, one), kept));
}
#else
OPC_INLINE void store_even_odd(BFloat16* to, F32 even, F32 odd) {
  const auto kept = blend_halves((U32)even >> 16, (U32)odd);
  const auto dropped = blend_halves((U32)even, (U32)odd << 16);
  // Adding the last kept bit tips a tie towards even. The mask is -1 above one half.
  const auto up = ((dropped | (kept & 1)) ^ INT16_MIN) > 0;
#if OPC_VECTOR_BYTES == 32
  // Only the NaNs 0x7fff and 0xffff could carry. Saturation stops one, and the maximum the other.
  store_bytes(to, _mm256_max_epu16(_mm256_subs_epi16((__m256i)kept, (__m256i)up), (__m256i)kept));
#else
  store_bytes(to, (kept - up) | blend_halves((U32)(even != even), (U32)(odd != odd)));
#endif
}
#endif

OPC_INLINE F32 load(const Float16* from) {
  const auto v = load_bytes<PackedHalves>(from);
#if OPC_VECTOR_BYTES == 64
  return _mm512_cvtph_ps((__m256i)v);
#elif OPC_VECTOR_BYTES == 32
  return _mm256_cvtph_ps((__m128i)v);
#elif defined(__aarch64__)
  return vcvt_f32_f16((float16x4_t)v);
#else
  const I32 half = (I32)widen_halves(v), rest = half & 0x7fff;
  const F32 normal = (F32)((rest << 13) + select(rest >= 0x7c00, splat<I32>(224 << 23), 112 << 23));
  const F32 magnitude = select(rest < 0x400, convert_lanes<float>(rest) * 0x1p-24f, normal);
  return copysign(magnitude, (F32)(half << 16));
#endif
}

OPC_INLINE void store(Float16* to, F32 v) {
#if OPC_VECTOR_BYTES == 64
  store_bytes(to, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif OPC_VECTOR_BYTES == 32
  store_bytes(to, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
  store_bytes(to, vcvt_f16_f32(v));
#else
  const F32 size = abs(v);
  const I32 u = bits(size);
  const I32 normal = (u - (112 << 23) + 0xfff + ((u >> 13) & 1)) >> 13;
  // Floats next to 0.5 are spaced like float16's subnormals, so the sum does the rounding.
  const I32 subnormal = bits(size + 0.5f) - bits(splat<F32>(0.5f));
  const I32 finite = select(size < 0x1p-14f, subnormal, min(normal, 0x7c00));
  const U32 magnitude = (U32)select(v != v, 0x7e00, finite);
  store_bytes(to, high_halves((magnitude << 16) | ((U32)v & 0x80000000u)));
#endif
}

// Stores one byte for each lane of a mask: 1 where it is set, else 0.
template <class Mask>
OPC_INLINE void store_mask(Bool8* to, Mask mask) {
#if OPC_VECTOR_BYTES == 32
  if constexpr (kLanesOf<Mask> == 8) {
    const __m128i words = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)mask),
                                          _mm256_extracti128_si256((__m256i)mask, 1));
    return _mm_storel_epi64(reinterpret_cast<__m128i*>(to),
                            _mm_abs_epi8(_mm_packs_epi16(words, words)));
  }
#endif
  store_bytes(to, convert_lanes<int8_t>(-mask));
}

// For the end of a row: these touch only the first `count` elements, at most a vector's worth.
template <class T, class V = Vec<Compute<T>>>
OPC_INLINE V load_first(const T* from, int64_t count, Compute<T> fill = 0) {
  T padded[kLanesOf<V>] = {};
  __builtin_memcpy(padded, from, count * sizeof(T));
  Bits<V> index = {};
  for (int i = 0; i < kLanesOf<V>; ++i) index[i] = i;
  return select(index < splat<Bits<V>>(count), load(padded), fill);
}

template <class T>
OPC_INLINE void store_first(T* to, int64_t count, Vec<Compute<T>> v) {
  T padded[kLanes<Compute<T>>];
  store(padded, v);
  __builtin_memcpy(to, padded, count * sizeof(T));
}

}  // namespace opc::OPC_ISA
