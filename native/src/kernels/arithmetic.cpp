#include "kernels/binary.h"

namespace opc::OPC_ISA {
namespace {

constexpr DTypes kSummable = kFloats | kFloat64 | kCommonIntegers | kBool;

// float32 mixes with either 16-bit float, but those two do not mix with each other.
unsigned mixing(const Plan& p) {
  return (p.input(0).dtype | p.input(1).dtype) & kFloat32 ? kBroadcast | kMixedFloats : kBroadcast;
}

}  // namespace

OPC_KERNELS(ops) {
  const char* const summand =
      "The first operand: float16, bfloat16, float32, float64, int8, uint8, int32, int64 or bool.";
  const char* const ordered =
      "The first operand: float16, bfloat16, float32, int8, uint8, int32 or int64.";

  add_binary(ops, "add",
             "Adds two tensors.\n\nIntegers wrap, and bools combine by OR. One operand may be "
             "float32 and the other a 16-bit float, which gives float32.",
             summand)
      .plan([](Plan& p) { map<kSummable>(p, [](auto a, auto b) { return a + b; }, mixing(p)); });

  add_binary(ops, "sub", "Subtracts x2 from x1.\n\nIntegers wrap, and bools combine by XOR.",
             summand)
      .plan([](Plan& p) { map<kSummable>(p, [](auto a, auto b) { return a - b; }, kBroadcast); });

  add_binary(ops, "mul",
             "Multiplies two tensors.\n\nIntegers wrap, and bools combine by AND. One operand may "
             "be float32 and the other a 16-bit float, which gives float32.",
             "The first operand: float16, bfloat16, float32, float64, int8, uint8, int16, int32, "
             "int64 or bool.")
      .plan([](Plan& p) {
        map<kSummable | kInt16>(p, [](auto a, auto b) { return a * b; }, mixing(p));
      });

  add_binary(ops, "squared_difference", "Squares x1 - x2.\n\nIntegers wrap.",
             "The first operand: float16, bfloat16, float32, int32 or int64.")
      .plan([](Plan& p) {
        const auto f = [](auto a, auto b) { return (a - b) * (a - b); };
        map<kFloats | kInt32 | kInt64>(p, f, kBroadcast);
      });

  add_binary(ops, "maximum", "Takes the larger value, or NaN if either is NaN.", ordered)
      .plan([](Plan& p) {
        map<kFloats | kCommonIntegers>(p, [](auto a, auto b) { return maximum(a, b); }, kBroadcast);
      });

  add_binary(ops, "minimum", "Takes the smaller value, or NaN if either is NaN.", ordered)
      .plan([](Plan& p) {
        map<kFloats | kCommonIntegers>(p, [](auto a, auto b) { return minimum(a, b); }, kBroadcast);
      });
}

}  // namespace opc::OPC_ISA
