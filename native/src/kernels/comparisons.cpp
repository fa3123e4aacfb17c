#include <functional>

#include "kernels/binary.h"

namespace opc::OPC_ISA {
namespace {

template <class Compare>
void add_comparison(Registry& ops, const char* name, const char* summary) {
  add_binary(ops, name, summary,
             "The first operand: float16, bfloat16, float32, float64, int8, uint8, int32, int64, "
             "uint64 or bool.",
             "The answers, as bools in the broadcast shape.")
      .plan([](Plan& p) {
        const auto f = [](auto a, auto b) { return as_bool(Compare()(a, b)); };
        map<kFloats | kFloat64 | kCommonIntegers | kUInt64 | kBool>(p, f, kBroadcast);
      });
}

}  // namespace

OPC_KERNELS(ops) {
  add_comparison<std::equal_to<>>(ops, "equal", "Marks where x1 == x2. A NaN gives false.");
  add_comparison<std::not_equal_to<>>(ops, "not_equal", "Marks where x1 != x2. A NaN gives true.");
  add_comparison<std::less<>>(ops, "less", "Marks where x1 < x2. A NaN gives false.");
  add_comparison<std::less_equal<>>(ops, "less_equal", "Marks where x1 <= x2. A NaN gives false.");
  add_comparison<std::greater<>>(ops, "greater", "Marks where x1 > x2. A NaN gives false.");
  add_comparison<std::greater_equal<>>(ops, "greater_equal",
                                       "Marks where x1 >= x2. A NaN gives false.");
}

}  // namespace opc::OPC_ISA
