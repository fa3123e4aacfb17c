// MXNet's tests for special values, which answer in the dtype of their input.
#include "isa/elementwise.h"

namespace opc::OPC_ISA {
namespace {

template <class Test>
void classify(Plan& p, Test test) {
  map<kFloats | kFloat64 | kInt8 | kUInt8 | kInt32 | kInt64>(p, [test](auto x) {
    using V = decltype(x);
    if constexpr (kIsFloat<V>) {
      return indicator<V>(test(x));
    } else {
      return splat<V>(test(0.0f));  // every integer is as finite as zero
    }
  });
}

Op& declare(Registry& ops, const char* name, const char* contract, const char* summary) {
  return ops.add(name, summary)
      .contract(contract)
      .input("data",
             "The values to test: float16, bfloat16, float32, float64, int8, uint8, int32 or "
             "int64. Integers are always finite.")
      .output("output", "1 where the test holds and 0 elsewhere, in the shape and dtype of data.")
      .elementwise();
}

}  // namespace

OPC_KERNELS(ops) {
  declare(ops, "_contrib_isinf", "isinf", "Tests each element for positive or negative infinity.")
      .plan([](Plan& p) {
        classify(p, [](auto x) { return (x == kInfinity) | (x == -kInfinity); });
      });
  declare(ops, "_contrib_isfinite", "isfinite",
          "Tests that each element is neither infinite nor NaN.")
      .plan([](Plan& p) { classify(p, [](auto x) { return x - x == 0; }); });
  declare(ops, "_contrib_isnan", "isnan", "Tests each element for NaN.").plan([](Plan& p) {
    classify(p, [](auto x) { return x != x; });
  });
}

}  // namespace opc::OPC_ISA
