#include "kernels/binary.h"

namespace opc::OPC_ISA {
namespace {

// Stein's algorithm, on magnitudes, so that the most negative integer needs no special case.
template <class T>
T greatest_divisor(T x1, T x2) {
  uint64_t a = x1 < 0 ? -uint64_t(x1) : x1, b = x2 < 0 ? -uint64_t(x2) : x2;
  if (a == 0 || b == 0) return T(a | b);
  const int twos = __builtin_ctzll(a | b);
  a >>= __builtin_ctzll(a);
  while (b != 0) {
    b >>= __builtin_ctzll(b);
    const uint64_t low = a < b ? a : b, high = a < b ? b : a;
    a = low;
    b = high - low;
  }
  return T(a << twos);
}

}  // namespace

OPC_KERNELS(ops) {
  const char* const integer = "The first operand: a signed or unsigned integer of 8 to 64 bits.";
  const char* const answers = "The answers, as bools in the broadcast shape.";

  add_binary(ops, "logical_and", "Marks where both inputs are true.", "The first operand: bool.",
             answers)
      .plan([](Plan& p) { map<kBool>(p, [](I32 a, I32 b) { return a & b; }, kBroadcast); });

  add_binary(ops, "logical_or", "Marks where either input is not zero.\n\nNaN counts as true.",
             "The first operand: bool, float16, bfloat16, float32, uint8 or a signed integer.",
             answers)
      .plan([](Plan& p) {
        const auto f = [](auto a, auto b) { return as_bool((a != 0) | (b != 0)); };
        map<kFloats | kBool | kSigned | kUInt8>(p, f, kBroadcast);
      });

  add_binary(ops, "bitwise_and", "Keeps the bits that are set in both inputs.",
             "The first operand: int16, uint16, int32 or int64.")
      .plan([](Plan& p) {
        const auto f = [](auto a, auto b) { return a & b; };
        map<kInt16 | kUInt16 | kInt32 | kInt64>(p, f, kBroadcast);
      });

  add_binary(ops, "bitwise_or", "Keeps the bits that are set in either input.", integer)
      .plan([](Plan& p) { map<kIntegers>(p, [](auto a, auto b) { return a | b; }, kBroadcast); });

  add_binary(ops, "bitwise_xor", "Keeps the bits that are set in exactly one input.", integer)
      .plan([](Plan& p) { map<kIntegers>(p, [](auto a, auto b) { return a ^ b; }, kBroadcast); });

  add_binary(ops, "gcd",
             "Takes the greatest common divisor of the magnitudes.\n\nA result that is one too "
             "large for the dtype wraps to its most negative value.",
             "The first operand: uint8 or a signed integer.")
      .plan([](Plan& p) {
        const auto f = [](auto a, auto b) {
          return each_lane(greatest_divisor<Lane<decltype(a)>>, a, b);
        };
        map<kSigned | kUInt8>(p, f, kBroadcast);
      });
}

}  // namespace opc::OPC_ISA
