// Rounding, roots, and arithmetic with a scalar.
#include "kernels/unary/unary.h"

namespace opc::OPC_ISA {
namespace {

// Applies a rounding function to floats, and leaves integers as they are.
template <DTypes kSet, F32 (*kRound)(F32)>
void round_floats(Plan& p) {
  map<kSet>(p, [](auto x) {
    if constexpr (kIsFloat<decltype(x)>) x = kRound(x);
    return x;
  });
}

void plan_round(Plan& p) {
  const int64_t decimals = p.i64("decimals");
  const View x = p.input(0);
  if (decimals == 0 || (decimals > 0 && x.dtype == kInt32))
    return round_floats<kFloats | kInt32, rint>(p);
  require_dtype(x, kFloats | kInt32);
  // In double the scaling neither overflows nor creates ties. Past 60 places nothing changes.
  const double power = __builtin_pow(10, __builtin_fmin(__builtin_fabs(double(decimals)), 60));
  map_views<kFloat64>(p, {x}, {p.output(0, x.shape, x.dtype)}, [=](F64 v) {
    return decimals > 0 ? rint(v * power) / power : rint(v / power) * power;
  });
}

// Truncates floats to the integer vector V, saturating.
template <class V, class Floats>
OPC_INLINE V to_integers(Floats floats) {
  using Limits = std::numeric_limits<Lane<V>>;
  using Float = std::conditional_t<sizeof(Lane<V>) == 4, float, double>;
  const auto v = max(convert_lanes<Float>(floats), Limits::min());
  const auto over = v >= -Float(Limits::min());
  return select(over, Limits::max(), convert_lanes<Lane<V>>(select(over, 0, v)));
}

template <class Operation>
void with_scalar(Plan& p, Operation operation) {
  map<kFloats | kInt16 | kInt32 | kInt64>(p, [operation, value = p.f32("value")](auto x) {
    if constexpr (kIsFloat<decltype(x)>) {
      return operation(x, value);
    } else {
      return to_integers<decltype(x)>(operation(convert_lanes<float>(x), value));
    }
  });
}

constexpr char kScalarInput[] =
    "The values: float16, bfloat16, float32, int16, int32 or int64. Integers are computed in "
    "float32 and truncated toward zero.";

}  // namespace

OPC_KERNELS(ops) {
  unary(ops, "ceil", "Rounds each element up to an integer.").plan(apply<ceil>);
  unary(ops, "floor", "Rounds each element down to an integer.").plan(apply<floor>);
  unary(ops, "trunc", "Rounds each element toward zero.",
        "The values: float16, bfloat16, float32, int8, uint8 or int32.", "input_x", "output_y")
      .plan(round_floats<kFloats | kInt8 | kUInt8 | kInt32, trunc>);
  unary(ops, "round", "Rounds each element to a number of decimal places, with ties to even.",
        "The values: float16, bfloat16, float32 or int32.")
      .attr("decimals", 0, "The decimal places to keep. -1 rounds to tens.")
      .plan(plan_round);

  unary(ops, "sqrt", "Takes the square root of each element.").plan(apply<sqrt>);
  unary(ops, "rsqrt", "Takes the reciprocal of the square root of each element.").plan([](Plan& p) {
    map<kFloats>(p, [](F32 x) { return 1 / sqrt(x); });
  });
  unary(ops, "square", "Squares each element. Integers wrap.",
        "The values: float16, bfloat16, float32, int32 or int64.")
      .plan([](Plan& p) { map<kFloats | kInt32 | kInt64>(p, [](auto x) { return x * x; }); });

  unary(ops, "adds", "Adds a scalar to each element. int32 and int64 saturate.", kScalarInput)
      .attr("value", Default::required(OPC_VALUE_FLOAT), "The scalar to add.")
      .plan([](Plan& p) { with_scalar(p, [](auto x, float value) { return x + value; }); });
  unary(ops, "muls", "Multiplies each element by a scalar.", kScalarInput)
      .attr("value", Default::required(OPC_VALUE_FLOAT), "The factor.")
      .plan([](Plan& p) { with_scalar(p, [](auto x, float value) { return x * value; }); });
}

}  // namespace opc::OPC_ISA
