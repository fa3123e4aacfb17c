// Vector loads and stores of the codes that have them: int8, uint8 and float8_e4m3fn.
#pragma once

#include "isa/memory.h"

// The emulated AVX-512 build takes the plain code, as other CPUs do.
#if OPC_REAL_AVX512
#define OPC_X86(name) _mm512_##name
#define OPC_X86_INTEGERS __m512i
#elif OPC_VECTOR_BYTES == 32
#define OPC_X86(name) _mm256_##name
#define OPC_X86_INTEGERS __m256i
#elif OPC_VECTOR_BYTES == 16 && defined(__SSE2__)
#define OPC_X86(name) _mm_##name
#define OPC_X86_INTEGERS __m128i
#endif

namespace opc::OPC_ISA::quantisation {

constexpr int64_t kWidth = kLanes<float>;
constexpr int64_t kGroup = 4 * kWidth;  // as many values as make one vector of bytes

template <class F>
OPC_INLINE void each_vector(F f) {
  f(0), f(1), f(2), f(3);
}

// Rounds a size that is at most 480, whose code would be that of NaN, to a float8_e4m3fn. The code
// is 8 times the result's exponent field plus its low half, which is read as an int16.
OPC_INLINE I32 e4m3_parts(F32 size) {
  const I32 limited = min(bits(size), bits(splat<F32>(480)));  // NaN too
  const I32 binade = max(limited, bits(splat<F32>(0x1p-6f))) & 0x7f800000;
  // The sum counts eighths of the binade in its low bits. The offset cancels the exponent's bias.
  constexpr int32_t kOffset = -8 * (127 - 6) & 0xffff;
  return bits(mul_add((F32)limited, 0x1p-20f, (F32)(binade | kOffset)));
}

// store_integers rounds a group to even and saturates it. store_e4m3 first clips it to `most`.
#ifdef OPC_X86
using Integers = OPC_X86_INTEGERS;

template <class F>
OPC_INLINE Integers words_of(F f, int first) {
  return OPC_X86(packs_epi32)((Integers)f(first), (Integers)f(first + 1));
}

// Packing works within each 16 bytes, which this undoes.
OPC_INLINE void store_packed(void* to, Integers bytes) {
#if OPC_VECTOR_BYTES == 64
  const I32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  bytes = _mm512_permutexvar_epi32((Integers)order, bytes);
#elif OPC_VECTOR_BYTES == 32
  bytes = _mm256_permutevar8x32_epi32(bytes, (Integers)I32{0, 4, 1, 5, 2, 6, 3, 7});
#endif
  store_bytes(to, bytes);
}

template <class Byte>
OPC_INLINE void store_integers(Byte* to, const F32 (&v)[4]) {
  const auto nearest = [&](int i) {  // what is too low gives INT32_MIN
    return OPC_X86(cvtps_epi32)(OPC_X86(min_ps)(v[i], splat<F32>(256)));
  };
  const Integers low = words_of(nearest, 0), high = words_of(nearest, 2);
  store_packed(to, std::is_signed_v<Byte> ? OPC_X86(packs_epi16)(low, high)
                                          : OPC_X86(packus_epi16)(low, high));
}

OPC_INLINE void store_e4m3(Float8E4M3* to, const F32 (&v)[4], float most) {
  const auto sixteenfold = [&](int i) {
    const I32 parts = e4m3_parts(OPC_X86(min_ps)(splat<F32>(most), abs(v[i])));
    return OPC_X86(madd_epi16)((Integers)parts, (Integers)splat<I32>(1 << 16 | 16));
  };
  const auto given = [&](int i) { return v[i]; };
  const Integers sizes = OPC_X86(packs_epi16)(OPC_X86(srli_epi16)(words_of(sixteenfold, 0), 4),
                                              OPC_X86(srli_epi16)(words_of(sixteenfold, 2), 4));
  const Integers signs = OPC_X86(packs_epi16)(words_of(given, 0), words_of(given, 2));
  store_packed(to, sizes | (signs & OPC_X86(set1_epi8)(INT8_MIN)));
}
#else
template <class Byte>
OPC_INLINE void store_integers(Byte* to, const F32 (&v)[4]) {
  using Limits = std::numeric_limits<Byte>;
  each_vector([&](int i) {
    const F32 nearest = rint(max(min(v[i], Limits::max()), Limits::min()));
    store_bytes(to + i * kWidth, convert_lanes<Byte>(convert_lanes<int32_t>(nearest)));
  });
}

OPC_INLINE void store_e4m3(Float8E4M3* to, const F32 (&v)[4], float most) {
  each_vector([&](int i) {
    const I32 parts = e4m3_parts(min(most, abs(v[i])));
    const I32 code = ((parts + (parts >> 20)) & 0x7f) | (bits(v[i]) >> 24 & 0x80);
    store_bytes(to + i * kWidth, convert_lanes<uint8_t>(code));
  });
}
#endif

// GCC widens bytes one at a time unless it is told how.
template <class Byte>
OPC_INLINE I32 load_widened(const Byte* from) {
  const auto bytes = load_bytes<Vec<Byte, kWidth>>(from);
#if defined(OPC_X86) && OPC_VECTOR_BYTES > 16
#if OPC_VECTOR_BYTES == 64
  const auto narrow = (__m128i)bytes;
#else
  const __m128i narrow = _mm_cvtsi64_si128(bit_cast<int64_t>(bytes));
#endif
  return std::is_signed_v<Byte> ? (I32)OPC_X86(cvtepi8_epi32)(narrow)
                                : (I32)OPC_X86(cvtepu8_epi32)(narrow);
#else
  return convert_lanes<int32_t>(convert_lanes<int16_t>(bytes));
#endif
}

OPC_INLINE F32 load_codes(const float* from) { return load(from); }
OPC_INLINE F32 load_codes(const int8_t* from) { return convert_lanes<float>(load_widened(from)); }
OPC_INLINE F32 load_codes(const uint8_t* from) { return convert_lanes<float>(load_widened(from)); }
OPC_INLINE F32 load_codes(const Float8E4M3* from) {
  const I32 code = load_widened(reinterpret_cast<const int8_t*>(from)), rest = code & 0x7f;
  const F32 normal = (F32)((rest << 20) + (120 << 23));
  const F32 size = select(rest < 8, convert_lanes<float>(rest) * 0x1p-9f, normal);
  return (F32)(bits(select(rest == 0x7f, kNaN, size)) | (code & INT32_MIN));
}

}  // namespace opc::OPC_ISA::quantisation

#undef OPC_X86
#undef OPC_X86_INTEGERS
