// What the activations' gradients share.
#pragma once

#include "kernels/binary.h"

namespace opc::OPC_ISA {

// CANN names the three tensors differently from one operator to the next.
struct GradientNames {
  const char *gradient, *x, *result;
};

// Declares an operator on an incoming gradient g and a forward input x, up to its attributes.
inline Op& add_gradient(Registry& ops, const char* name, const char* summary, GradientNames names,
                        unsigned flags = 0,
                        const char* g = "The incoming gradient g: float16, bfloat16 or float32.") {
  return ops.add(name, summary)
      .input(names.gradient, g)
      .input(names.x, flags & kBroadcast
                          ? "The forward input x, with g's dtype. The two broadcast as in numpy."
                          : "The forward input x, with g's shape and dtype.")
      .output(names.result, "The gradient of x, with g's dtype.")
      .elementwise();
}

}  // namespace opc::OPC_ISA
