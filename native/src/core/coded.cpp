#include "core/coded.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "core/threads.h"

namespace opc {
namespace {

constexpr int64_t kTaskSize = 1 << 15;  // even, so that no two tasks share a byte
constexpr uint8_t kFnuzNaN = 0x80, kE8M0NaN = 0xFF;

// A float with a sign, subnormals and no infinities.
struct Minifloat {
  int fraction_bits, bias;
  uint8_t sign;
};

constexpr Minifloat minifloat(DType dtype) {
  if (dtype == kFloat4E2M1) return {1, 1, 0x8};
  return dtype == kFloat8E4M3Fnuz ? Minifloat{3, 8, 0x80} : Minifloat{2, 16, 0x80};
}

float value_of(uint8_t code, DType dtype) {
  if (dtype & kInt4s) return dtype == kInt4 && code >= 8 ? code - 16 : code;
  if (dtype == kFloat8E8M0) return code == kE8M0NaN ? NAN : std::ldexp(1.0f, code - 127);
  if (code == kFnuzNaN) return NAN;
  const auto [fraction_bits, bias, sign] = minifloat(dtype);
  const int exponent = (code & (sign - 1)) >> fraction_bits, one = 1 << fraction_bits;
  const int significand = (code & (one - 1)) + (exponent ? one : 0);
  const float size = std::ldexp(float(significand), std::max(exponent, 1) - bias - fraction_bits);
  return code & sign ? -size : size;
}

// The code of a size that is not NaN, rounded to nearest even. It may be past the largest.
int64_t size_code(double size, Minifloat type) {
  const int dropped = 52 - type.fraction_bits, least_exponent = 1023 + 1 - type.bias;
  uint64_t bits;
  std::memcpy(&bits, &size, sizeof bits);
  if (int(bits >> 52) < least_exponent) {  // a count of the least subnormal
    return int64_t(size * double(1 << (type.bias - 1 + type.fraction_bits)) + 0x1p52 - 0x1p52);
  }
  bits += (uint64_t{1} << (dropped - 1)) - 1 + (bits >> dropped & 1);
  return int64_t(bits >> dropped) - (int64_t(least_exponent - 1) << type.fraction_bits);
}

uint8_t code_of(double x, DType dtype) {
  if (dtype & kInt4s) {
    const double least = dtype == kInt4 ? -8 : 0;
    return x != x ? 0 : int(std::clamp(x, least, least + 15)) & 0xF;
  }
  if (dtype == kFloat8E8M0) {
    if (!(x > 0)) return kE8M0NaN;
    uint64_t bits;
    std::memcpy(&bits, &x, sizeof bits);
    return std::clamp(int((bits + (uint64_t{1} << 51)) >> 52) - (1023 - 127), 0, int{kE8M0NaN});
  }
  if (x != x) return dtype == kFloat4E2M1 ? 0 : kFnuzNaN;
  const Minifloat type = minifloat(dtype);
  const int64_t size = size_code(std::fabs(x), type);
  const uint8_t sign = std::signbit(x) ? type.sign : 0;
  if (dtype == kFloat4E2M1) return sign | std::min<int64_t>(size, 7);
  return size > 0x7F ? kFnuzNaN : size == 0 ? 0 : sign | size;
}

template <class T>
uint8_t code_of_number(T x, DType dtype) {
  if constexpr (std::is_integral_v<T>) {
    if (dtype & kInt4s) return x & 0xF;
    // Converting must not round up to a tie of float8_e8m0, whose ties go up.
    if (x > T{1} << 53) x &= ~T{0x7FF};
  }
  return code_of(double(x), dtype);
}

// The offset of the i-th element in row-major order.
int64_t offset_of(const View& view, int64_t i) {
  int64_t offset = 0;
  for (int axis = view.rank() - 1; axis >= 0; i /= view.shape[axis--]) {
    offset += i % view.shape[axis] * view.strides[axis];
  }
  return offset;
}

// Adds a step that calls `f(run, first, end)` for pieces of the elements, on all threads.
template <class F>
void in_pieces(Plan& plan, int64_t count, F f) {
  plan.step([=, threads = plan.threads()](const Run& run) {
    parallel_for(ceil_div(count, kTaskSize), threads, [&](int64_t task, int) {
      f(run, task * kTaskSize, std::min(count, (task + 1) * kTaskSize));
    });
  });
}

}  // namespace

View decoded(Plan& plan, const View& from) {
  const View to = plan.scratch(from.shape, decoded_type(from.dtype));
  const bool packed = from.dtype & kPacked, dense = from.is_dense();
  dispatch<kInt8 | kFloat32>(to.dtype, [&](auto type) {
    using T = decltype(type);
    std::array<T, 256> values = {};
    for (int code = 0; code < (packed ? 16 : 256); ++code) {
      values[code] = T(value_of(code, from.dtype));
    }
    in_pieces(plan, from.count(), [=](const Run& run, int64_t first, int64_t end) {
      const uint8_t* codes = run.data<uint8_t>(from);
      T* out = run.data<T>(to);
      for (int64_t i = first; i < end; ++i) {
        out[i] = values[packed ? codes[i / 2] >> (i % 2 * 4) & 0xF
                               : codes[dense ? i : offset_of(from, i)]];
      }
    });
  });
  return to;
}

void encode(Plan& plan, const View& from, const View& to) {
  const bool packed = to.dtype & kPacked, dense = to.is_dense();
  dispatch<kFloat32 | kFloat64 | kInt64 | kUInt64>(from.dtype, [&](auto type) {
    in_pieces(plan, to.count(), [=](const Run& run, int64_t first, int64_t end) {
      const auto* values = run.data<decltype(type)>(from);
      uint8_t* codes = run.data<uint8_t>(to);
      for (int64_t i = first; i < end; ++i) {
        const uint8_t code = code_of_number(values[i], to.dtype);
        if (!packed) {
          codes[dense ? i : offset_of(to, i)] = code;
        } else {
          codes[i / 2] = i % 2 ? codes[i / 2] | code << 4 : code;
        }
      }
    });
  });
}

}  // namespace opc
