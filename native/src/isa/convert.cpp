#include "isa/convert.h"

#include <cmath>
#include <cstring>

#include "isa/memory.h"

namespace opc::OPC_ISA {
namespace {

// The layout of a float narrower than float32.
struct Format {
  int exponent_bits, fraction_bits;
  bool has_infinity;

  constexpr int sign_bit() const { return 1 << (exponent_bits + fraction_bits); }
  constexpr int min_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  constexpr int nan() const { return sign_bit() - 1; }
  constexpr int overflow() const {
    return has_infinity ? sign_bit() - (1 << fraction_bits) : nan();
  }
  // A normal number's float32 bits are (code << shift()) + rebias().
  constexpr int shift() const { return 23 - fraction_bits; }
  constexpr int rebias() const { return (126 + min_exponent()) << 23; }
};

constexpr Format format_of(Float8E4M3) { return {4, 3, false}; }
constexpr Format format_of(Float8E5M2) { return {5, 2, true}; }
constexpr Format format_of(Float16) { return {5, 10, true}; }
constexpr Format format_of(BFloat16) { return {8, 7, true}; }

OPC_INLINE float power_of_two(int exponent) { return bit_cast<float>((exponent + 127) << 23); }

// Floats next to this one are spaced like the format's subnormals.
OPC_INLINE float subnormal_anchor(Format f) { return power_of_two(f.min_exponent() + f.shift()); }

// These two compute every case and then choose, so that the compiler vectorises their loops.
OPC_INLINE float decode(Format f, int code) {
  const int rest = code & f.nan();
  const float anchor = subnormal_anchor(f);
  const float subnormal = bit_cast<float>(bit_cast<int>(anchor) + rest) - anchor;
  const int normal = (rest << f.shift()) + f.rebias();
  const int finite = rest < 1 << f.fraction_bits ? bit_cast<int>(subnormal) : normal;
  const int special = bit_cast<int>(f.has_infinity && rest == f.overflow() ? kInfinity : kNaN);
  const int sign = code & f.sign_bit() ? INT32_MIN : 0;
  return bit_cast<float>(sign | (rest < f.overflow() ? finite : special));
}

OPC_INLINE int encode(Format f, float value) {
  const float size = std::fabs(value), anchor = subnormal_anchor(f);
  const int u = bit_cast<int>(size), below_half = (1 << (f.shift() - 1)) - 1;
  const int subnormal = bit_cast<int>(size + anchor) - bit_cast<int>(anchor);
  // Rounding up to the next binade carries into the exponent field by itself.
  const int normal = (u - f.rebias() + below_half + (u >> f.shift() & 1)) >> f.shift();
  const int limited = normal < f.overflow() ? normal : f.overflow();
  const int finite = size < power_of_two(f.min_exponent()) ? subnormal : limited;
  return (bit_cast<int>(value) < 0 ? f.sign_bit() : 0) | (value != value ? f.nan() : finite);
}

// A double that rounds to a narrow float as the value itself would: bits that do not fit are kept
// as one sticky bit, so that there is no second rounding.
template <class T>
OPC_INLINE double sticky_double(T value) {
  if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
    if (std::fabs(double(value)) >= 0x1p53 && (value & 0x7ff)) value = (value & ~T{0x7ff}) | 0x800;
  }
  return double(value);
}

// The same for a float: an inexact result becomes the neighbour whose last bit is set.
template <class T>
OPC_INLINE float sticky_float(T value) {
  if constexpr (std::is_same_v<T, float>) return value;
  const double wide = sticky_double(value);
  const float nearest = float(wide);
  const int above = std::fabs(double(nearest)) > std::fabs(wide), inexact = nearest != wide;
  return bit_cast<float>((bit_cast<int>(nearest) - above) | inexact);
}

template <class To, class From>
OPC_INLINE To convert_one(From value) {
  if constexpr (std::is_same_v<From, Bool8>) {
    return To(value.bits != 0);
  } else if constexpr (!std::is_arithmetic_v<From>) {
    return convert_one<To>(decode(format_of(value), value.bits));
  } else if constexpr (std::is_same_v<To, Bool8>) {
    return {value != 0};
  } else if constexpr (!std::is_arithmetic_v<To>) {
    return {decltype(To::bits)(encode(format_of(To{}), sticky_float(value)))};
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    constexpr To lowest = std::numeric_limits<To>::min(), highest = std::numeric_limits<To>::max();
    constexpr From limit = From(highest / 2 + 1) * 2;
    const From inside = value >= From(lowest) && value < limit ? value : 0;
    return value >= limit ? highest : value < From(lowest) ? lowest : To(inside);
  } else {
    return To(value);
  }
}

// The same for a vector of floats and an integer type that int32 holds. On AVX2 and AVX-512, bytes
// are left for `convert_four` to saturate as it packs them.
template <class To>
OPC_INLINE I32 saturate(F32 v) {
#if OPC_VECTOR_BYTES == 32
  // The instruction gives INT32_MIN for whatever does not fit, and packing saturates that in turn.
  const auto truncate = [](F32 x) { return (I32)_mm256_cvttps_epi32(x); };
  if constexpr (sizeof(To) == 4) return (truncate(v) ^ (v >= 0x1p31f)) & (v == v);
  if constexpr (sizeof(To) == 1) return truncate(min(255, v)) & (v == v);
#elif OPC_REAL_AVX512
  const __mmask16 ordered = _mm512_cmp_ps_mask(v, v, _CMP_ORD_Q);
  if constexpr (sizeof(To) == 4) {
    return (I32)_mm512_mask_mov_epi32(_mm512_maskz_cvttps_epi32(ordered, v),
                                      _mm512_cmp_ps_mask(v, splat<F32>(0x1p31f), _CMP_GE_OQ),
                                      _mm512_set1_epi32(INT32_MAX));
  }
  if constexpr (sizeof(To) == 1) {
    return (I32)_mm512_maskz_cvttps_epi32(ordered, _mm512_min_ps(v, splat<F32>(255)));
  }
#endif
  const F32 low = max(float(std::numeric_limits<To>::min()), v);
  if constexpr (sizeof(To) == 4) {
    return convert_lanes<int32_t>(select(v < 0x1p31f, low, 0)) | (I32)((U32)(v >= 0x1p31f) >> 1);
  } else {
    return convert_lanes<int32_t>(select(v == v, min(std::numeric_limits<To>::max(), low), 0));
  }
}

// Converts four vectors, which is as many as pack into one of bytes.
template <class From, class To>
OPC_INLINE void convert_four(const From* from, To* to) {
  constexpr int n = kLanes<float>;
  const F32 v[] = {load(from), load(from + n), load(from + 2 * n), load(from + 3 * n)};
#if OPC_VECTOR_BYTES == 32
  if constexpr (sizeof(To) == 1) {
    const auto words = [&](int i) {
      return _mm256_packs_epi32((__m256i)saturate<To>(v[i]), (__m256i)saturate<To>(v[i + 1]));
    };
    const __m256i bytes = std::is_signed_v<To> ? _mm256_packs_epi16(words(0), words(2))
                                               : _mm256_packus_epi16(words(0), words(2));
    return store_bytes(to,
                       _mm256_permutevar8x32_epi32(bytes, (__m256i)I32{0, 4, 1, 5, 2, 6, 3, 7}));
  }
#elif OPC_REAL_AVX512
  if constexpr (sizeof(To) == 1) {
    const auto words = [&](int i) {
      return _mm512_packs_epi32((__m512i)saturate<To>(v[i]), (__m512i)saturate<To>(v[i + 1]));
    };
    const __m512i bytes = std::is_signed_v<To> ? _mm512_packs_epi16(words(0), words(2))
                                               : _mm512_packus_epi16(words(0), words(2));
    const I32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return store_bytes(to, _mm512_permutexvar_epi32((__m512i)order, bytes));
  }
#endif
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    if constexpr (std::is_integral_v<To>) {
      store_bytes(to + i * n, convert_lanes<To>(saturate<To>(v[i])));
    } else {
      store(to + i * n, v[i]);
    }
  }
}

template <class From, class To>
void convert(const void* source, void* target, int64_t count) {
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(target);
  if constexpr ((kDTypeOf<From> & kFloats) && (kDTypeOf<To> & kFloatTargets)) {
    constexpr int64_t n = 4 * kLanes<float>;
    for (; count >= n; count -= n, from += n, to += n) convert_four(from, to);
    if constexpr ((kDTypeOf<To> & kFloats) != 0) {  // for the short rows of a tile
      constexpr int64_t one = kLanes<float>;
      for (; count >= one; count -= one, from += one, to += one) store(to, load(from));
    }
    if (count == 0) return;
    From padded[n] = {};
    To result[n];
    std::memcpy(padded, from, count * sizeof(From));
    convert_four(padded, result);
    std::memcpy(to, result, count * sizeof(To));
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = convert_one<To>(from[i]);
  }
}

template <int kSize>
void move_elements(const void* from, void* to, int64_t count) {
  std::memmove(to, from, count * kSize);
}

constexpr DTypes kComputeTypes = compute_types(kAnyDType);

}  // namespace

Converter converter(DType from, DType to) {
  Converter result = nullptr;
  dispatch<kAnyDType>(from, [&](auto source) {
    using From = decltype(source);
    constexpr DTypes targets = kDTypeOf<From> & kComputeTypes ? kAnyDType
                               : kDTypeOf<From> & kFloats     ? kComputeTypes | kFloatTargets
                                                              : kComputeTypes;
    if (from == to) {
      result = move_elements<sizeof source>;
    } else if (to & targets) {
      dispatch<targets & ~kDTypeOf<From>>(
          to, [&](auto target) { result = convert<From, decltype(target)>; });
    }
  });
  if (!result) fail(OPC_ERR_INTERNAL, "%s does not convert to %s", name_of(from), name_of(to));
  return result;
}

}  // namespace opc::OPC_ISA
