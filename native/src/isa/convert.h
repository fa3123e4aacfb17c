// Conversions between dense arrays of different dtypes.
#pragma once

#include "core/plan.h"
#include "isa/target.h"

namespace opc::OPC_ISA {

using Converter = void (*)(const void* from, void* to, int64_t count);

// What any of kFloats converts to in vectors.
constexpr DTypes kFloatTargets = kFloats | kInt8 | kUInt8 | kInt16 | kUInt16 | kInt32;

// The dtypes must be equal, or one must be a compute type, or they go from kFloats to
// kFloatTargets. Floats round once, to nearest even, and overflow to infinity (NaN for
// float8_e4m3fn). Floats become integers by truncating and saturating, with 0 for NaN. Integers
// wrap. Anything but zero is true.
Converter converter(DType from, DType to);

// The first element of a view, as the compute type T: for parameters that arrive as tensors.
template <class T>
T scalar(const Run& run, const View& view) {
  T value;
  converter(view.dtype, kDTypeOf<T>)(run.data(view), &value, 1);
  return value;
}

}  // namespace opc::OPC_ISA
