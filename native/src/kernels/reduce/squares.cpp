#include "isa/slices.h"

namespace opc::OPC_ISA {
namespace {

// Reduces every axis to the scalar output `slot`.
template <class Term>
void sum_all(Plan& p, Span<View> inputs, int slot, int64_t divisor, Term term) {
  const Axes axes = all_axes(inputs[0].rank());
  const View y = with_reduced_axes(p.output(slot, {}, inputs[0].dtype), axes);
  reduce_terms(p, axes, inputs, y, divisor, term);
}

void sum_squares(Plan& p, const View& x, int slot, int64_t divisor) {
  sum_all(p, {x}, slot, divisor, [](auto s) {
    return [x = s.input(0)](int64_t at) { return load(x + at) * load(x + at); };
  });
}

F32 squared_error(F32 predict, F32 label) { return (predict - label) * (predict - label); }

void plan_mse_loss(Plan& p) {
  if (p.is("reduction", "none")) {
    return map<kFloats>(p, [](F32 predict, F32 label) { return squared_error(predict, label); });
  }
  const std::vector<View> inputs = p.inputs();
  same_dtype(inputs, kFloats);
  const int64_t count = same_shape(inputs).count();
  sum_all(p, inputs, 0, p.is("reduction", "mean") ? count : 1, [](auto s) {
    return [predict = s.input(0), label = s.input(1)](int64_t at) {
      return squared_error(load(predict + at), load(label + at));
    };
  });
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("square_sum_all", "Adds up the squares of each of two tensors.")
      .input("x1", "The first values: float32.")
      .input("x2", "The second values, with the shape and dtype of x1.")
      .output("y1", "The sum of the squares of x1, a float32 scalar.")
      .output("y2", "The sum of the squares of x2, a float32 scalar.")
      .plan([](Plan& p) {
        const std::vector<View> inputs = p.inputs();
        same_dtype(inputs, kFloat32);
        same_shape(inputs);
        for (int slot : {0, 1}) sum_squares(p, inputs[slot], slot, 1);
      });

  ops.add("l2_loss", "Takes half the sum of the squares of all elements.\n\nNo elements give 0.")
      .input("x", "The values: float16, bfloat16 or float32.")
      .output("y", "The loss, a scalar with the dtype of x.")
      .plan([](Plan& p) {
        require_dtype(p.input(0), kFloats);
        sum_squares(p, p.input(0), 0, 2);
      });

  const char* const modes = "mean,sum,none";
  ops.add("mse_loss",
          "Squares the differences, and returns them, their sum or their mean.\n\n"
          "The mean of no elements is NaN.")
      .input("predict", "The predictions: float16, bfloat16 or float32.")
      .input("label", "The targets, with the shape and dtype of predict.")
      .output("y", "The loss, with the dtype of predict: a scalar unless reduction is none.")
      .attr("reduction", "mean", "How the squared differences are combined.", modes)
      .plan(plan_mse_loss);

  ops.add("mse_loss_grad",
          "Carries a gradient back through mse_loss, to predict.\n\n"
          "The result is 2 * (predict - label) * dout. For the mean it is also divided by the "
          "number of elements that predict has before broadcasting.")
      .input("predict", "The predictions: float16, bfloat16 or float32.")
      .input("label", "The targets, with the dtype of predict.")
      .input("dout", "The gradient of the loss, with the dtype of predict.")
      .output("y", "The gradient, with the broadcast shape of the inputs and their dtype.")
      .attr("reduction", "mean", "The reduction of the forward mse_loss.", modes)
      .elementwise()
      .plan([](Plan& p) {
        const int64_t count = p.is("reduction", "mean") ? p.input(0).count() : 1;
        const float scale = float(2.0 / double(count));
        const auto f = [=](F32 x, F32 label, F32 dout) { return (x - label) * scale * dout; };
        map<kFloats>(p, f, kBroadcast);
      });
}

}  // namespace opc::OPC_ISA
