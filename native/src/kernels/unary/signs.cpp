// Signs, bits, and tests for infinities and NaN.
#include "kernels/unary/unary.h"

namespace opc::OPC_ISA {
namespace {

Op& predicate(Registry& ops, const char* name, const char* summary,
              const char* input = kFloatInput) {
  return ops.add(name, summary)
      .input("x", input)
      .output("y", "The answers: bool, with the shape of x.")
      .elementwise();
}

template <class Test>
void test_floats(Plan& p, Test test) {
  map<kFloats>(p, [test](F32 x) { return as_bool(test(x)); });
}

// Only the sign bit changes, so 16-bit floats need no widening and a vector holds twice as many.
template <uint16_t kKept, uint16_t kFlipped>
void change_signs(const void*, char* const* data, int64_t count) {
  const auto* x = reinterpret_cast<const uint16_t*>(data[0]);
  auto* y = reinterpret_cast<uint16_t*>(data[1]);
#pragma GCC unroll 4
  for (int64_t at = 0; at < count; at += kLanes<uint16_t>) {
    store(y + at, (load(x + at) & kKept) ^ kFlipped);
  }
}

// Likewise, a 16-bit float is finite unless all of its exponent bits are set.
template <uint16_t kExponent>
void test_exponents(const void*, char* const* data, int64_t count) {
  const auto* x = reinterpret_cast<const uint16_t*>(data[0]);
#pragma GCC unroll 4
  for (int64_t at = 0; at < count; at += kLanes<uint16_t>) {
    store_bytes(data[1] + at, convert_lanes<int8_t>((load(x + at) & kExponent) != kExponent) & 1);
  }
}

// As map, with a loop of its own for the 16-bit floats.
template <DTypes kOthers, class F>
void map_with_halves(Plan& p, Loop::Body halves, F f, DType result = kNoDType) {
  const View x = p.input(0);
  require_dtype(x, kFloats | kOthers);
  if (!(x.dtype & (kFloat16 | kBFloat16))) return map<kFloat32 | kOthers>(p, f);
  const Loop loop = {halves, kLanes<uint16_t>, 1, 1, x.dtype, result ? result : x.dtype};
  add_sweep(p, loop, {x}, {p.output(0, x.shape, loop.output_dtype)}, &f, sizeof f);
}

}  // namespace

OPC_KERNELS(ops) {
  unary(ops, "abs", "Takes the magnitude of each element. The most negative integer is unchanged.",
        "The values: float16, bfloat16, float32 or a signed integer type.")
      .plan([](Plan& p) {
        map_with_halves<kSigned>(p, change_signs<0x7fff, 0>, [](auto x) { return abs(x); });
      });
  unary(ops, "neg", "Negates each element. The most negative integer is unchanged.",
        "The values: float16, bfloat16, float32, int8, int32 or int64.")
      .plan([](Plan& p) {
        map_with_halves<kInt8 | kInt32 | kInt64>(p, change_signs<0xffff, 0x8000>,
                                                 [](auto x) { return -x; });
      });
  unary(ops, "sign", "Gives the sign of each element as -1, 0 or 1. NaN and -0 give +0.",
        "The values: float16, bfloat16, float32 or any integer type.")
      .plan([](Plan& p) {
        map<kFloats | kIntegers>(p, [](auto x) {
          return indicator<decltype(x)>(x > 0) - indicator<decltype(x)>(x < 0);
        });
      });
  unary(ops, "invert", "Flips every bit of each element.", "The values: any integer type.")
      .plan([](Plan& p) { map<kIntegers>(p, [](auto x) { return ~x; }); });

  predicate(
      ops, "signbit", "Tests the sign bit of each element, which is set in -0 too.",
      "The values: float16, bfloat16, float32, float64, int8, uint8, int32, int64, uint64 or bool.")
      .plan([](Plan& p) {
        map<kFloats | kFloat64 | kInt8 | kUInt8 | kInt32 | kInt64 | kUInt64 | kBool>(p, [](auto x) {
          if constexpr (kIsFloat<decltype(x)>) {
            return as_bool(bits(x) < 0);
          } else {
            return as_bool(x < 0);
          }
        });
      });
  predicate(ops, "is_finite", "Tests that each element is neither infinite nor NaN.")
      .plan([](Plan& p) {
        const auto halves =
            p.input(0).dtype == kFloat16 ? test_exponents<0x7c00> : test_exponents<0x7f80>;
        map_with_halves<0>(p, halves, [](F32 x) { return as_bool(abs(x) < kInfinity); }, kBool);
      });
  predicate(ops, "is_inf", "Tests each element for positive or negative infinity.")
      .plan([](Plan& p) { test_floats(p, [](F32 x) { return abs(x) == kInfinity; }); });
  predicate(ops, "is_nan", "Tests each element for NaN.").plan([](Plan& p) {
    test_floats(p, [](F32 x) { return x != x; });
  });
  predicate(ops, "is_neg_inf", "Tests each element for negative infinity.").plan([](Plan& p) {
    test_floats(p, [](F32 x) { return x == -kInfinity; });
  });
  predicate(ops, "is_pos_inf", "Tests each element for positive infinity.").plan([](Plan& p) {
    test_floats(p, [](F32 x) { return x == kInfinity; });
  });

  unary(ops, "nan_to_num", "Replaces NaNs and infinities. A replacement is not replaced again.")
      .attr("nan", Default::required(OPC_VALUE_FLOAT), "Replaces NaN.")
      .attr("posinf", Default::required(OPC_VALUE_FLOAT), "Replaces positive infinity.")
      .attr("neginf", Default::required(OPC_VALUE_FLOAT), "Replaces negative infinity.")
      .plan([](Plan& p) {
        const float nan = p.f32("nan"), high = p.f32("posinf"), low = p.f32("neginf");
        map<kFloats>(p, [=](F32 x) {
          return select(x != x, nan, select(x == kInfinity, high, select(x == -kInfinity, low, x)));
        });
      });
}

}  // namespace opc::OPC_ISA
