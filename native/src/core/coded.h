// The dtypes of kCoded, which no loop computes in: they are decoded before one and encoded after.
#pragma once

#include "core/plan.h"

namespace opc {

// The dtype that holds every value of a coded one: int8 or float32.
constexpr DType decoded_type(DType coded) { return coded & kInt4s ? kInt8 : kFloat32; }

// Adds a step that decodes a view, of any strides, into a dense one in the workspace.
View decoded(Plan& plan, const View& from);

// Adds a step that converts a dense view of float32, float64, int64 or uint64 to a coded one of
// its shape. It rounds as `cast` does.
void encode(Plan& plan, const View& from, const View& to);

}  // namespace opc
