#include "isa/elementwise.h"

namespace opc::OPC_ISA {

OPC_KERNELS(ops) {
  ops.add("hardtanh",
          "Clamps each element to the range from min_val to max_val.\n\n"
          "NaN and -0 pass through. Elements are compared with the bounds in float32.")
      .input("x", "The values to clamp: float16, bfloat16 or float32.")
      .output("y", "The clamped values, with the shape and dtype of x.")
      .attr("min_val", -1.0, "The lower bound. It must not be NaN or exceed max_val.")
      .attr("max_val", 1.0, "The upper bound. It must not be NaN.")
      .elementwise()
      .plan([](Plan& p) {
        const float low = p.f32("min_val"), high = p.f32("max_val");
        if (!(low <= high)) refuse("min_val (%g) must be at most max_val (%g)", low, high);
        map<kFloats>(p, [=](F32 x) { return min(high, max(low, x)); });
      });

  ops.add("hardtanh_grad",
          "Passes the gradient where the forward input lies strictly between the bounds.\n\n"
          "Elsewhere, on the bounds too, the result is +0. A NaN input passes the gradient. "
          "Elements are compared with the bounds in float32.")
      .input("result", "The input x of the forward hardtanh: float16, bfloat16 or float32.")
      .input("grad", "The gradient of the forward output, with the shape and dtype of result.")
      .output("y", "The gradient of the forward input, with the shape and dtype of result.")
      .attr("min_val", -1.0, "The lower bound of the forward hardtanh.")
      .attr("max_val", 1.0, "The upper bound of the forward hardtanh.")
      .elementwise()
      .plan([](Plan& p) {
        const float low = p.f32("min_val"), high = p.f32("max_val");
        map<kFloats>(p, [=](F32 x, F32 grad) { return select((x <= low) | (x >= high), 0, grad); });
      });
}

}  // namespace opc::OPC_ISA
