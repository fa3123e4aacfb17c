// Circular functions and inverses.
#include "isa/trigonometry.h"

#include "kernels/unary/unary.h"

namespace opc::OPC_ISA {

OPC_KERNELS(ops) {
  unary(ops, "sin", "Takes the sine of each element, in radians.").plan(apply<sin>);
  unary(ops, "cos", "Takes the cosine of each element, in radians.").plan(apply<cos>);
  unary(ops, "asin", "Takes the inverse sine, which is NaN outside [-1, 1].").plan(apply<asin>);
  unary(ops, "acos", "Takes the inverse cosine, which is NaN outside [-1, 1].").plan(apply<acos>);
  unary(ops, "atan", "Takes the inverse tangent of each element.").plan(apply<atan>);
  unary(ops, "atanh", "Takes the inverse hyperbolic tangent, which is NaN outside [-1, 1].")
      .plan(apply<atanh>);
}

}  // namespace opc::OPC_ISA
