// What the operators on two broadcasting tensors, x1 and x2, share.
#pragma once

#include "isa/elementwise.h"

namespace opc::OPC_ISA {

constexpr DTypes kCommonIntegers = kInt8 | kUInt8 | kInt32 | kInt64;

// Declares the operator up to its planner. `x1` describes the first input, with its dtypes.
inline Op& add_binary(Registry& ops, const char* name, const char* summary, const char* x1,
                      const char* y = "The result, with the broadcast shape and x1's dtype.") {
  return ops.add(name, summary)
      .input("x1", x1)
      .input("x2", "The second operand, with the dtype of x1. The two broadcast as in numpy.")
      .output("y", y)
      .elementwise();
}

}  // namespace opc::OPC_ISA
