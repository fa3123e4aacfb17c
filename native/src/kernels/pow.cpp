#include "isa/math.h"
#include "kernels/binary.h"

namespace opc::OPC_ISA {
namespace {

// By repeated squaring. Only 1 and -1 have a reciprocal, and then the parity is all that counts.
I32 integer_power(I32 base, I32 exponent) {
  I32 power = select((exponent < 0) & (abs(base) != 1), I32{}, 1);
  for (I32 rest = select(exponent < 0, exponent & 1, exponent); any(rest != 0); rest >>= 1) {
    power = select((rest & 1) != 0, power * base, power);
    base *= base;
  }
  return power;
}

}  // namespace

OPC_KERNELS(ops) {
  add_binary(ops, "pow",
             "Raises x1 to the power x2.\n\nFloats follow C's pow. Integers wrap, and a negative "
             "exponent gives 0 unless the base is 1 or -1.",
             "The base: float16, bfloat16, float32, int8, uint8, int16 or int32.")
      .plan([](Plan& p) {
        const auto f = [](auto base, auto exponent) {
          if constexpr (kIsFloat<decltype(base)>) {
            return pow(base, exponent);
          } else {
            return integer_power(base, exponent);
          }
        };
        map<kFloats | kInt8 | kUInt8 | kInt16 | kInt32>(p, f, kBroadcast);
      });
}

}  // namespace opc::OPC_ISA
