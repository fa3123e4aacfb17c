#include "numbers.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "status.h"

namespace aclcpu {
namespace {

template <class T>
T load(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class T>
void store(T value, void* bytes) {
  std::memcpy(bytes, &value, sizeof value);
}

// A 16-bit float, by the number of its fraction bits.
struct Half {
  explicit Half(OpcDType dtype) : fraction(dtype.code == OPC_BFLOAT ? 7 : 10) {}

  long double decode(int bits) const {
    const int magnitude = bits & 0x7FFF, field = std::max(magnitude >> fraction, 1);
    const long double units = magnitude - ((field - 1) << fraction);
    const long double finite = std::ldexp(units, field - bias - fraction);
    const long double value = magnitude < infinity ? finite : magnitude > infinity ? NAN : INFINITY;
    return bits & 0x8000 ? -value : value;
  }

  uint16_t encode(long double value) const {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7FFF : infinity);
    const int exponent = std::max(std::ilogb(value), 1 - bias);
    const int units = int(std::nearbyint(std::ldexp(std::fabs(value), fraction - exponent)));
    return sign | std::min(((exponent + bias - 1) << fraction) + units, infinity);
  }

  const int fraction, bias = (1 << (14 - fraction)) - 1, infinity = (2 * bias + 1) << fraction;
};

}  // namespace

OpcDType to_opc(aclDataType dtype) {
  static const struct {
    aclDataType dtype;
    uint8_t code, bits;
  } kKnown[] = {{ACL_FLOAT, OPC_FLOAT, 32},
                {ACL_FLOAT16, OPC_FLOAT, 16},
                {ACL_DOUBLE, OPC_FLOAT, 64},
                {ACL_BF16, OPC_BFLOAT, 16},
                {ACL_INT8, OPC_INT, 8},
                {ACL_INT16, OPC_INT, 16},
                {ACL_INT32, OPC_INT, 32},
                {ACL_INT64, OPC_INT, 64},
                {ACL_UINT8, OPC_UINT, 8},
                {ACL_UINT16, OPC_UINT, 16},
                {ACL_UINT32, OPC_UINT, 32},
                {ACL_UINT64, OPC_UINT, 64},
                {ACL_BOOL, OPC_BOOL, 8},
                {ACL_FLOAT8_E5M2, OPC_FLOAT8_E5M2, 8},
                {ACL_FLOAT8_E4M3FN, OPC_FLOAT8_E4M3FN, 8}};
  for (const auto& known : kKnown) {
    if (known.dtype == dtype) return {known.code, known.bits, 1};
  }
  return {255, 0, 0};
}

long double read_number(const void* bytes, OpcDType dtype) {
  if (is_float(dtype)) {
    if (dtype.bits == 16) return Half(dtype).decode(load<uint16_t>(bytes));
    return dtype.bits == 32 ? load<float>(bytes) : load<double>(bytes);
  }
  if (dtype.code > OPC_BOOL) fail(ACLNN_ERR_PARAM_INVALID, "an aclScalar has an unusable dtype");
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, dtype.bits / 8);  // both supported CPUs are little-endian
  if (dtype.code != OPC_INT) return bits;
  return int64_t(bits << (64 - dtype.bits)) >> (64 - dtype.bits);
}

void write_number(long double value, OpcDType dtype, void* bytes) {
  if (is_float(dtype)) {
    if (dtype.bits == 16) return store(Half(dtype).encode(value), bytes);
    return dtype.bits == 32 ? store(float(value), bytes) : store(double(value), bytes);
  }
  if (dtype.code == OPC_BOOL) return store(value != 0, bytes);
  const bool has_sign = dtype.code == OPC_INT;
  const long double end = std::ldexp(1.0L, dtype.bits - has_sign);
  const long double held = std::isnan(value) ? 0 : std::clamp(value, has_sign ? -end : 0, end - 1);
  const uint64_t bits = has_sign ? uint64_t(int64_t(held)) : uint64_t(held);
  std::memcpy(bytes, &bits, dtype.bits / 8);
}

}  // namespace aclcpu
