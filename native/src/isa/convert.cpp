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

  int sign_bit() const { return 1 << (exponent_bits + fraction_bits); }
  int min_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  int nan() const { return sign_bit() - 1; }
  int overflow() const { return has_infinity ? sign_bit() - (1 << fraction_bits) : nan(); }
};

constexpr Format format_of(Float8E4M3) { return {4, 3, false}; }
constexpr Format format_of(Float8E5M2) { return {5, 2, true}; }
constexpr Format format_of(Float16) { return {5, 10, true}; }
constexpr Format format_of(BFloat16) { return {8, 7, true}; }

double power_of_two(int exponent) { return bit_cast<double>(int64_t{exponent + 1023} << 52); }

__attribute__((noinline)) double decode(Format format, int code) {
  const double sign = code & format.sign_bit() ? -1 : 1;
  const int rest = code & format.nan(), one = 1 << format.fraction_bits;
  if (rest >= format.overflow()) {
    return std::copysign(format.has_infinity && rest == format.overflow() ? kInfinity : kNaN, sign);
  }
  const int binade = rest < one ? 0 : rest / one - 1;
  return sign * (rest - binade * one) *
         power_of_two(format.min_exponent() + binade - format.fraction_bits);
}

__attribute__((noinline)) int encode(Format format, double value) {
  const int sign = std::signbit(value) ? format.sign_bit() : 0;
  if (std::isnan(value)) return sign | format.nan();
  const double size = std::fabs(value);
  if (size >= 0x1p200) return sign | format.overflow();
  int exponent = int(bit_cast<int64_t>(size) >> 52) - 1023;
  if (exponent < format.min_exponent()) exponent = format.min_exponent();
  // Rounding up to the next binade carries into the exponent field by itself.
  const int code = int(std::rint(size * power_of_two(format.fraction_bits - exponent))) +
                   ((exponent - format.min_exponent()) << format.fraction_bits);
  return sign | (code < format.overflow() ? code : format.overflow());
}

// A double that rounds to a narrow float as the value itself would: bits that do not fit are kept
// as one sticky bit, so that there is no second rounding.
template <class T>
double sticky_double(T value) {
  if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
    if (std::fabs(double(value)) >= 0x1p53 && (value & 0x7ff)) value = (value & ~T{0x7ff}) | 0x800;
  }
  return double(value);
}

template <class To, class From>
To convert_one(From value) {
  if constexpr (std::is_same_v<From, Bool8>) {
    return To(value.bits != 0);
  } else if constexpr (!std::is_arithmetic_v<From>) {
    return convert_one<To>(decode(format_of(value), value.bits));
  } else if constexpr (std::is_same_v<To, Bool8>) {
    return {value != 0};
  } else if constexpr (!std::is_arithmetic_v<To>) {
    return {decltype(To::bits)(encode(format_of(To{}), sticky_double(value)))};
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    constexpr To lowest = std::numeric_limits<To>::min(), highest = std::numeric_limits<To>::max();
    constexpr From limit = From(highest / 2 + 1) * 2;
    const From inside = value >= From(lowest) && value < limit ? value : 0;
    return value >= limit ? highest : value < From(lowest) ? lowest : To(inside);
  } else {
    return To(value);
  }
}

template <class From, class To>
void convert(const void* source, void* target, int64_t count) {
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(target);
  if constexpr ((kDTypeOf<From> & kFloats) && (kDTypeOf<To> & kFloats)) {
    int64_t i = 0;
#pragma GCC unroll 4
    for (; i <= count - kLanes<float>; i += kLanes<float>) store(to + i, load(from + i));
    if (i < count) store_first(to + i, count - i, load_first(from + i, count - i));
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
    constexpr DTypes targets = kDTypeOf<From> & kComputeTypes ? kAnyDType : kComputeTypes;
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
