// What the kernels that move elements share.
#pragma once

#include "core/op.h"
#include "isa/sweep.h"

namespace opc::OPC_ISA {

constexpr DTypes kMoved = kFloats | kFloat64 | kInt8 | kUInt8 | kInt32 | kInt64 | kBool;
constexpr char kMovedInput[] =
    "The values: float16, bfloat16, float32, float64, int8, uint8, int32, int64 or bool.";
// For the operators whose contracts have the further dtypes of CANN's kernels.
constexpr DTypes kWidelyMoved = kMoved | kIntegers | kFloat8s;
constexpr char kWidelyMovedInput[] =
    "The values: float16, bfloat16, float32, float64, float8_e4m3fn, float8_e5m2, integers of 8 "
    "bits or more, or bool.";

inline View moved_input(const Plan& p, int slot = 0, DTypes taken = kMoved) {
  const View x = p.input(slot);
  require_dtype(x, taken);
  return x;
}

// Sizes that a caller gives by value may be anything, so they are worked out without overflow.
__extension__ typedef __int128 WideSize;

inline int64_t checked_size(WideSize size) {
  if (size < 0 || size > INT64_MAX) refuse("the result would have a negative or an immense size");
  return int64_t(size);
}

// A scalar of all zero bits.
inline View zero_of(Plan& p, DType dtype) {
  const View zero = p.scratch(Shape(), dtype);
  p.step([=](const Run& r) { __builtin_memset(r.data(zero), 0, size_of(zero.dtype)); });
  return zero;
}

}  // namespace opc::OPC_ISA
