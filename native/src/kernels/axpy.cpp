#include "kernels/binary.h"

namespace opc::OPC_ISA {

OPC_KERNELS(ops) {
  add_binary(ops, "axpy",
             "Computes x1 + alpha * x2.\n\nIntegers are computed in float32, and truncated toward "
             "zero.",
             "The first operand: float16, bfloat16, float32 or int32.")
      .attr("alpha", Default::required(OPC_VALUE_FLOAT), "The factor on x2.")
      .plan([](Plan& p) {
        const auto f = [alpha = p.f32("alpha")](auto a, auto b) {
          if constexpr (kIsFloat<decltype(a)>) {
            return a + alpha * b;
          } else {
            constexpr float kMost = 2147483520;  // the last float32 that int32 holds
            const auto sum = convert_lanes<float>(a) + alpha * convert_lanes<float>(b);
            const auto fits = (sum >= -kMost) & (sum <= kMost);
            return convert_lanes<int32_t>(select(fits, sum, decltype(sum){}));
          }
        };
        map<kFloats | kInt32>(p, f, kBroadcast);
      });

  ops.add("axpy_v2", "Computes x1 + alpha * x2.\n\nIntegers wrap. Bools use AND, and then OR.")
      .input("x1", "Values: float16, bfloat16, float32, int8, uint8, int32, int64 or bool.")
      .input("x2", "Values, with the dtype of x1. All inputs broadcast as in numpy.")
      .input("alpha", "The factors on x2, with that dtype too.")
      .output("y", "The result, with the broadcast shape and x1's dtype.")
      .elementwise()
      .plan([](Plan& p) {
        const auto f = [](auto a, auto b, auto alpha) { return a + alpha * b; };
        map<kFloats | kCommonIntegers | kBool>(p, f, kBroadcast);
      });
}

}  // namespace opc::OPC_ISA
