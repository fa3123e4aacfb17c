// The elementwise steps of an int8 model, which take codes and give codes.
#include "isa/elementwise.h"
#include "isa/math.h"

namespace opc::OPC_ISA {
namespace {

struct Scaling {
  float scale, zero;

  F32 value(F32 code) const { return (code - zero) * scale; }
  F32 code(F32 value) const { return rint(value / scale + zero); }  // narrowing saturates it
};

// Checks the scale in `slot` and the zero point in the next. The result reads them at run time.
auto scaling(const Plan& p, int slot) {
  const View scale = p.input(slot), zero = p.input(slot + 1);
  require_dtype(scale, kFloat32);
  same_dtype({p.input(0), zero}, kInt8 | kUInt8);
  if (scale.count() != 1 || zero.count() != 1) {
    refuse("%s and %s must have one element each", scale.name, zero.name);
  }
  return [=](const Run& r) { return Scaling{scalar<float>(r, scale), scalar<float>(r, zero)}; };
}

template <class F>
void unary(Plan& p, F f) {
  const auto of_x = scaling(p, 1), of_y = scaling(p, 3);
  const View x = p.input(0);
  map_views_with<kFloat32>(p, {x}, {p.output(0, x.shape, x.dtype)}, [=](const Run& r) {
    return [f, x = of_x(r), y = of_y(r)](F32 code) { return y.code(f(x.value(code))); };
  });
}

template <class F>
void binary(Plan& p, F f) {
  const auto of_a = scaling(p, 1), of_b = scaling(p, 4), of_y = scaling(p, 6);
  const std::vector<View> codes = {p.input(0), p.input(3)};
  const View y = p.output(0, broadcast_shape(codes), same_dtype(codes, kInt8 | kUInt8));
  map_views_with<kFloat32>(p, codes, {y}, [=](const Run& r) {
    return [f, a = of_a(r), b = of_b(r), y = of_y(r)](F32 first, F32 second) {
      return y.code(f(a.value(first), b.value(second)));
    };
  });
}

constexpr char kScale[] = "The step between its codes: one float32.";
constexpr char kZero[] = "Its code of 0: one element, with the dtype of the codes.";

Op& with_result(Op& op) {
  return op.input("y_scale", "The step between codes of y: one float32.")
      .input("y_zero_point", kZero)
      .output("y", "The nearest codes, with the dtype of the given ones.");
}

Op& add_unary(Registry& ops, const char* name, const char* summary) {
  return with_result(ops.add(name, summary)
                         .input("x", "The codes: int8 or uint8.")
                         .input("x_scale", kScale)
                         .input("x_zero_point", kZero));
}

Op& add_binary(Registry& ops, const char* name, const char* summary) {
  return with_result(ops.add(name, summary)
                         .input("a", "The first codes: int8 or uint8.")
                         .input("a_scale", kScale)
                         .input("a_zero_point", kZero)
                         .input("b", "The second, with the dtype of a. The two broadcast.")
                         .input("b_scale", kScale)
                         .input("b_zero_point", kZero));
}

}  // namespace

OPC_KERNELS(ops) {
  add_binary(ops, "quantized_add", "Adds two tensors of codes.").plan([](Plan& p) {
    binary(p, [](F32 a, F32 b) { return a + b; });
  });

  add_binary(ops, "quantized_mul", "Multiplies two tensors of codes.").plan([](Plan& p) {
    binary(p, [](F32 a, F32 b) { return a * b; });
  });

  add_unary(ops, "quantized_sigmoid", "Takes the sigmoid of a tensor of codes.").plan([](Plan& p) {
    unary(p, [](F32 x) { return sigmoid(x); });
  });

  add_unary(ops, "quantized_leaky_relu", "Scales the negative values of a tensor of codes.")
      .attr("alpha", 0.01, "The slope below zero.")
      .plan([](Plan& p) {
        unary(p, [alpha = p.f32("alpha")](F32 x) { return select(x > 0, x, alpha * x); });
      });
}

}  // namespace opc::OPC_ISA
