#include "kernels/binary.h"
#include "kernels/unary/unary.h"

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

// The exponent of the lowest bit that is set, read from its float.
OPC_INLINE U32 trailing_zeros(U32 v) {
  return (((U32)convert_lanes<float>((I32)(v & -v)) >> 23) - 127) & 31;
}

// The same algorithm on all lanes at once. Those that have finished keep b at 0.
[[maybe_unused]] OPC_INLINE I32 greatest_divisors(I32 x1, I32 x2) {
  U32 a = (U32)abs(select(x1 == 0, x2, x1)), b = (U32)abs(x2);
  const U32 twos = trailing_zeros(a | b);
  a >>= trailing_zeros(a);
  while (any(b != 0)) {
    const U32 odd = select(b == 0, a, b >> trailing_zeros(b));
    b = max(a, odd) - min(a, odd);
    a = min(a, odd);
  }
  return (I32)(a << twos);
}

// Bools need no widening, so a vector holds four times as many as `map` would put in it.
template <class F, size_t... I>
OPC_INLINE void combine_bools(const void* functor, char* const* data, int64_t count, Reach reach) {
  const F f = *static_cast<const F*>(functor);
  const char* const inputs[] = {data[I]...};
  char* const y = data[sizeof...(I)];
#pragma GCC unroll 2
  for (int64_t at = 0; at < count; at += kVectorBytes) {
    if (reach != Reach::kCached) (__builtin_prefetch(inputs[I] + at + kAheadBytes), ...);
    const auto v = f(load_bytes<Vec<int8_t>>(inputs[I] + at) != 0 ...) & 1;
    if (reach == Reach::kPrefetchAndStream) {
      stream_bytes<kVectorBytes>(y + at, reinterpret_cast<const char*>(&v));
    } else {
      store_bytes(y + at, v);
    }
  }
}

// `f` combines the masks of the inputs numbered I.
template <size_t... I, class F>
void map_bools(Plan& p, F f) {
  const auto near = [](const void* functor, char* const* data, int64_t count) {
    combine_bools<F, I...>(functor, data, count, Reach::kCached);
  };
  const Loop loop = {near, kVectorBytes, sizeof...(I), 1, kBool, kBool, combine_bools<F, I...>};
  detail::map_call(p, kBool, kBroadcast, {loop}, &f, sizeof f);
}

}  // namespace

OPC_KERNELS(ops) {
  const char* const integer = "The first operand: a signed or unsigned integer of 8 to 64 bits.";
  const char* const answers = "The answers, as bools in the broadcast shape.";

  add_binary(ops, "logical_and", "Marks where both inputs are true.", "The first operand: bool.",
             answers)
      .plan([](Plan& p) { map_bools<0, 1>(p, [](auto a, auto b) { return a & b; }); });

  add_binary(ops, "logical_xor", "Marks where exactly one input is true.",
             "The first operand: bool.", answers)
      .plan([](Plan& p) { map_bools<0, 1>(p, [](auto a, auto b) { return a ^ b; }); });

  unary(ops, "logical_not", "Negates each truth value.", "The values: bool.").plan([](Plan& p) {
    map_bools<0>(p, [](auto x) { return ~x; });
  });

  add_binary(ops, "logical_or", "Marks where either input is not zero.\n\nNaN counts as true.",
             "The first operand: bool, float16, bfloat16, float32, uint8 or a signed integer.",
             answers)
      .plan([](Plan& p) {
        if (p.input(0).dtype == kBool)
          return map_bools<0, 1>(p, [](auto a, auto b) { return a | b; });
        const auto f = [](auto a, auto b) { return as_bool((a != 0) | (b != 0)); };
        map<kFloats | kBool | kSigned | kUInt8>(p, f, kBroadcast);
      });

  add_binary(ops, "bitwise_and", "Keeps the bits that are set in both inputs.", integer)
      .plan([](Plan& p) { map<kIntegers>(p, [](auto a, auto b) { return a & b; }, kBroadcast); });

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
          if constexpr (kHasFma && std::is_same_v<decltype(a), I32>) {  // SSE2 lacks the shifts
            return greatest_divisors(a, b);
          } else {
            return each_lane(greatest_divisor<Lane<decltype(a)>>, a, b);
          }
        };
        map<kSigned | kUInt8>(p, f, kBroadcast);
      });
}

}  // namespace opc::OPC_ISA
