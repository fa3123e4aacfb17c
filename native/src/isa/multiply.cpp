#include "isa/multiply.h"

namespace opc::OPC_ISA {
namespace {

struct MultiplyAdd {
  static OPC_INLINE F32 add(F32 sums, F32 a, F32 b) { return mul_add(a, b, sums); }
};

}  // namespace

void multiply(const Multiplication<float>& m) { multiply_with<MultiplyAdd>(m); }

}  // namespace opc::OPC_ISA
