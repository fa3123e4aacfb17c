#include "kernels/binary.h"

namespace opc::OPC_ISA {
namespace {

// a / b, toward zero for integers, where a zero divisor gives 0.
template <class V>
OPC_INLINE V quotient(V a, V b) {
  if constexpr (kIsFloat<V>) {
    return a / b;
  } else {
    // The hardware traps on 0, and on -1 with the most negative dividend.
    const auto traps = (b == 0) | (b == -1);
    const V safe = select(traps, 1, b);
    if constexpr (sizeof(Lane<V>) == 4) {
      // A double is too precise for a quotient of 32-bit integers to round up to a whole number.
      using Wide = Vec<double, kLanesOf<V>>;
      const Wide q = __builtin_convertvector(a, Wide) / __builtin_convertvector(safe, Wide);
      return select(traps, a * b, __builtin_convertvector(q, V));
    } else {
      return select(traps, a * b, each_lane([](auto x, auto y) { return x / y; }, a, safe));
    }
  }
}

// Where a truncated remainder and the divisor differ in sign, flooring takes one step more.
template <class V>
OPC_INLINE auto overshoots(V rest, V b) {
  return ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0));
}

template <class V>
OPC_INLINE V floored_quotient(V a, V b) {
  const V q = quotient(a, b);
  if constexpr (kIsFloat<V>) {
    return floor(q);
  } else {
    return q - indicator<V>(overshoots(a - q * b, b));
  }
}

// C's remainder. For integers a zero divisor sets every bit, as CANN does.
template <class V>
OPC_INLINE V remainder(V a, V b) {
  if constexpr (kIsFloat<V>) {
    const V x = abs(a), y = abs(b), q = x / y;
    if (any(q >= 0x1p23f)) return each_lane([](auto... v) { return __builtin_fmodf(v...); }, a, b);
    // q is now at most one too large, so x - q * y is below y in size and the fma is exact.
    const V rest = fma(-trunc(q), y, x);
    return copysign(select(x < y, x, select(rest < 0, rest + y, rest)), a);
  } else {
    return select(b == 0, -1, a - quotient(a, b) * b);
  }
}

void plan_real_div(Plan& p) {
  const std::vector<View> inputs = p.inputs();
  const DType from = same_dtype(inputs, kFloats | kInt32 | kBool);
  const bool to_float = from == kBool || (from == kInt32 && p.given_dtype(0) == kFloat32);
  const View y = p.output(0, broadcast_shape(inputs), to_float ? kFloat32 : from);
  const auto f = [](auto a, auto b) { return quotient(a, b); };
  if (y.dtype == kInt32) return map_views<kInt32>(p, inputs, {y}, f);
  map_views<kFloats>(p, inputs, {y}, f);
}

}  // namespace

OPC_KERNELS(ops) {
  const char* const dividend =
      "The dividend: float16, bfloat16, float32, float64, int8, uint8, int32 or int64.";
  constexpr DTypes kDividends = kFloats | kFloat64 | kCommonIntegers;

  add_binary(ops, "div",
             "Divides x1 by x2.\n\nIntegers round toward minus infinity and wrap. An integer "
             "divided by zero gives 0.",
             dividend)
      .plan([](Plan& p) {
        const auto f = [](auto a, auto b) {
          return kIsFloat<decltype(a)> ? quotient(a, b) : floored_quotient(a, b);
        };
        map<kDividends>(p, f, kBroadcast);
      });

  add_binary(ops, "floor_div",
             "Divides x1 by x2 and rounds toward minus infinity.\n\nA float quotient is first "
             "rounded to float32, or to float64 for float64 inputs. An integer divided by zero "
             "gives 0.",
             dividend)
      .plan([](Plan& p) {
        map<kDividends>(p, [](auto a, auto b) { return floored_quotient(a, b); }, kBroadcast);
      });

  add_binary(
      ops, "real_div",
      "Divides x1 by x2.\n\nAn int32 result rounds toward zero, and is 0 for a zero divisor.",
      "The dividend: float16, bfloat16, float32, int32 or bool.",
      "The quotients, in the broadcast shape and x1's dtype. It is float32 for bool inputs, "
      "and may be for int32 ones.")
      .plan(plan_real_div);

  add_binary(ops, "div_no_nan",
             "Divides x1 by x2, giving 0 where x2 is zero.\n\nIntegers round toward zero.",
             "The dividend: float16, bfloat16, float32, int8, uint8 or int32.")
      .plan([](Plan& p) {
        const auto f = [](auto a, auto b) { return select(b == 0, 0, quotient(a, b)); };
        map<kFloats | kInt8 | kUInt8 | kInt32>(p, f, kBroadcast);
      });

  add_binary(ops, "mod",
             "Takes the remainder that has the sign of x1, as C's fmod does.\n\nA zero divisor "
             "gives NaN, or an integer with every bit set.",
             "The dividend: float16, bfloat16, float32, int8, uint8, int32 or int64.")
      .plan([](Plan& p) {
        const auto f = [](auto a, auto b) { return remainder(a, b); };
        map<kFloats | kCommonIntegers>(p, f, kBroadcast);
      });

  add_binary(ops, "floor_mod",
             "Takes the remainder that has the sign of x2, as Python's % does.\n\nA zero divisor "
             "gives NaN, or -1 for integers.",
             "The dividend: float16, bfloat16, float32, int32 or int64.")
      .plan([](Plan& p) {
        const auto f = [](auto a, auto b) {
          const auto rest = remainder(a, b);
          return select(overshoots(rest, b), rest + b, rest);
        };
        map<kFloats | kInt32 | kInt64>(p, f, kBroadcast);
      });
}

}  // namespace opc::OPC_ISA
