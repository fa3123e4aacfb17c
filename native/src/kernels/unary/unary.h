// What the kernels of one input and one output share.
#pragma once

#include "isa/elementwise.h"

namespace opc::OPC_ISA {

constexpr char kFloatInput[] = "The values: float16, bfloat16 or float32.";

inline Op& unary(Registry& ops, const char* name, const char* summary,
                 const char* input = kFloatInput, const char* x = "x", const char* y = "y") {
  return ops.add(name, summary)
      .input(x, input)
      .output(y, "The result, with the shape and dtype of the input.")
      .elementwise();
}

// The planner of a float function without attributes.
template <F32 (*kFunction)(F32)>
void apply(Plan& p) {
  map<kFloats>(p, [](F32 x) { return kFunction(x); });
}

// The same for a function that is worth the longer build of a LongChain.
template <F32 (*kFunction)(F32)>
void apply_long(Plan& p) {
  map<kFloats>(p, long_chain([](F32 x) { return kFunction(x); }));
}

}  // namespace opc::OPC_ISA
