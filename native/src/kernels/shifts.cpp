// Shifts of the bits of an integer.
#include "isa/elementwise.h"

namespace opc::OPC_ISA {
namespace {

// Narrow integers are widened to their compute type, so the dtype's own width is passed along.
template <bool kLeft>
void plan_shift(Plan& p) {
  const int width = int(8 * size_of(p.input(0).dtype));
  const auto f = [width](auto x, auto y) {
    using V = decltype(x);
    const V last = splat<V>(width - 1);
    const auto within = (y & ~last) == 0;
    if constexpr (kLeft) {
      return select(within, x << (y & last), 0);
    } else {
      return select(within, x >> (y & last), x >> last >> 1);
    }
  };
  map<kIntegers>(p, f, kBroadcast);
}

Op& shift(Registry& ops, const char* name, const char* summary) {
  return ops.add(name, summary)
      .input("x", "The values: a signed or unsigned integer of 8 to 64 bits.")
      .input("y",
             "The counts, in the dtype of x. One that is negative, or the width or more, shifts "
             "every bit out. The two broadcast as in numpy.")
      .output("z", "The result, with the broadcast shape and the dtype of x.")
      .elementwise();
}

}  // namespace

OPC_KERNELS(ops) {
  shift(ops, "left_shift", "Shifts bits towards the most significant.").plan(plan_shift<true>);
  shift(ops, "right_shift", "Shifts bits towards the least significant, and keeps the sign.")
      .plan(plan_shift<false>);
}

}  // namespace opc::OPC_ISA
