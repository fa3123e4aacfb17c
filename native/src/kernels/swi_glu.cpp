#include "isa/elementwise.h"
#include "isa/math.h"

namespace opc::OPC_ISA {
namespace {

struct Halves {
  View a, b;
};

Halves halves_of(const Plan& p, const View& view) {
  const int axis = normalize_axis(p.i64("dim"), view.rank());
  if (view.shape[axis] % 2) {
    refuse("%s has shape %s, but its length along axis %d must be even", view.name,
           view.shape.text().c_str(), axis);
  }
  const int64_t half = view.shape[axis] / 2;
  return {view.slice(axis, 0, half), view.slice(axis, half, half)};
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("swi_glu", "Computes a * sigmoid(a) * b, where a and b are the halves of x.")
      .input("x", "Two halves along dim, a and then b: float16, bfloat16 or float32.")
      .output("y", "The result, with the shape of one half.")
      .attr("dim", -1, "The axis of x that is cut in two.")
      .plan([](Plan& p) {
        const Halves x = halves_of(p, p.input(0));
        require_dtype(x.a, kFloats);
        map_views<kFloats>(p, {x.a, x.b}, {p.output(0, x.a.shape, x.a.dtype)},
                           [](F32 a, F32 b) { return a * sigmoid(a) * b; });
      });

  ops.add("swi_glu_grad", "Passes the gradient of swi_glu back to both halves of x.")
      .input("y_grad", "The incoming gradient, with the shape of one half of x.")
      .input("x", "The forward input: float16, bfloat16 or float32.")
      .output("x_grad", "The gradient, with the shape and dtype of x.")
      .attr("dim", -1, "The axis of x that is cut in two.")
      .plan([](Plan& p) {
        const View grad = p.input(0), whole = p.input(1);
        const DType dtype = same_dtype({grad, whole}, kFloats);
        const Halves x = halves_of(p, whole);
        require_shape(grad, x.a.shape);
        const Halves out = halves_of(p, p.output(0, whole.shape, dtype));
        map_views<kFloats>(p, {grad, x.a, x.b}, {out.a, out.b}, [](F32 g, F32 a, F32 b) {
          const F32 s = sigmoid(a), swish = a * s;
          return results(mul_add(swish, 1 - s, s) * b * g, swish * g);
        });
      });
}

}  // namespace opc::OPC_ISA
