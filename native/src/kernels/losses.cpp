// Losses that have a term for each element of a prediction, and their gradients.
#include "isa/elementwise.h"
#include "isa/math.h"
#include "kernels/constant.h"
#include "kernels/reduce/shared.h"

namespace opc::OPC_ISA {
namespace {

// The inputs in their order, with 1 for each that is absent.
std::vector<View> operands(Plan& p) {
  const DType dtype = same_dtype(p.inputs(), kFloats);
  std::vector<View> views;
  for (int slot = 0; slot < p.input_count(); ++slot) {
    views.push_back(p.has(slot) ? p.input(slot) : constant(p, 1, dtype));
  }
  return views;
}

float divisor(const Plan& p, const Shape& shape) {
  if (p.is("reduction", "mean")) return float(shape.count());
  return p.is("reduction", "batchmean") && shape.rank > 0 ? float(shape[0]) : 1;
}

void combine(Plan& p, const View& terms, DType dtype) {
  const Axes axes = all_axes(terms.rank());
  const View loss = with_reduced_axes(p.output(0, {}, dtype), axes);
  if (p.is("reduction", "mean")) return add_mean(p, axes, terms, loss);
  const View sum = p.scratch(loss.shape, kFloat32);
  add_sum(p, axes, terms, sum);
  map_views<kFloat32>(p, {sum}, {loss}, [n = divisor(p, terms.shape)](F32 x) { return x / n; });
}

// Terms that are to be combined go through the workspace, so that each is compiled once. With a
// kSet of float32 alone, 16-bit floats are widened in a buffer, which is cheap beside a logarithm.
template <DTypes kSet, class Term>
void loss(Plan& p, Term term) {
  std::vector<View> inputs = operands(p);
  const Shape shape = same_shape({inputs[0], inputs[1]});
  for (View& input : inputs) input = input.broadcast_to(shape);
  const bool each = p.is("reduction", "none");
  const View terms = each ? p.output(0, shape, inputs[0].dtype) : p.scratch(shape, kFloat32);
  map_views<kSet>(p, inputs, {terms}, term);
  if (!each) combine(p, terms, inputs[0].dtype);
}

// `slope` is the gradient of the sum. The prediction is in slot `first`, and the label in the next.
template <DTypes kSet, class Slope>
void gradient(Plan& p, int first, Slope slope) {
  std::vector<View> inputs = operands(p);
  const Shape shape = broadcast_shape({inputs[first], inputs[first + 1]});
  for (View& input : inputs) input = input.broadcast_to(shape);
  const float share = 1 / divisor(p, shape);
  // The return type tells the scheduler the arity. Clang 14 crashes if it names the captured slope.
  const auto f = [=](auto... x) -> std::invoke_result_t<Slope, decltype(x)...> {
    return slope(x...) * share;
  };
  map_views<kSet>(p, inputs, {p.output(0, shape, inputs[0].dtype)}, f);
}

float beta_of(const Plan& p) {
  if (!(p.f32("beta") >= 0)) refuse("beta (%g) must not be negative or NaN", p.f64("beta"));
  return p.f32("beta");
}

float delta_of(const Plan& p) {
  if (!(p.f32("delta") > 0)) refuse("delta (%g) must be positive", p.f64("delta"));
  return p.f32("delta");
}

void plan_l1_loss(Plan& p) {
  loss<kFloats>(p, [](F32 predict, F32 label) { return abs(predict - label); });
}

F32 side(F32 predict, F32 label) {
  return indicator<F32>(predict > label) - indicator<F32>(predict < label);
}

void plan_l1_loss_grad(Plan& p) {
  gradient<kFloats>(p, 1, [](F32 g, F32 predict, F32 label) { return g * side(predict, label); });
}

void plan_smooth_l1_loss(Plan& p) {
  loss<kFloats>(p, [beta = beta_of(p)](F32 predict, F32 label) {
    const F32 d = abs(predict - label);
    return select(d < beta, 0.5f * d * d / beta, d - 0.5f * beta);
  });
}

void plan_smooth_l1_loss_grad(Plan& p) {
  gradient<kFloats>(p, 0, [beta = beta_of(p)](F32 predict, F32 label, F32 g) {
    return g * (beta == 0 ? side(predict, label) : min(beta, max(-beta, predict - label)) / beta);
  });
}

void plan_huber_loss(Plan& p) {
  loss<kFloats>(p, [delta = delta_of(p)](F32 predict, F32 label) {
    const F32 d = abs(predict - label);
    return select(d < delta, 0.5f * d * d, delta * (d - 0.5f * delta));
  });
}

void plan_huber_loss_grad(Plan& p) {
  gradient<kFloats>(p, 0, [delta = delta_of(p)](F32 predict, F32 label, F32 g) {
    return g * min(delta, max(-delta, predict - label));
  });
}

void plan_binary_cross_entropy(Plan& p) {
  loss<kFloat32>(p, [](F32 x, F32 y, F32 weight) {
    return -(y * max(-100, log(x)) + (1 - y) * max(-100, log1p(-x))) * weight;
  });
}

void plan_binary_cross_entropy_grad(Plan& p) {
  gradient<kFloat32>(p, 0, [](F32 x, F32 y, F32 g, F32 weight) {
    return (x - y) / max(1e-12f, x * (1 - x)) * g * weight;
  });
}

void plan_with_logits(Plan& p) {
  loss<kFloat32>(p, [](F32 x, F32 y, F32 weight, F32 positive) {
    const F32 tail = softplus(-abs(x));
    return (y * positive * (max(0, -x) + tail) + (1 - y) * (max(0, x) + tail)) * weight;
  });
}

void plan_with_logits_grad(Plan& p) {
  gradient<kFloat32>(p, 0, [uneven = p.has(4)](F32 x, F32 y, F32 g, F32 weight, F32 positive) {
    const F32 both = uneven ? 1 + (positive - 1) * y : splat<F32>(1);  // 0 * y could be NaN
    return (both * sigmoid(x) - y * positive) * g * weight;
  });
}

void plan_kl_div(Plan& p) {
  loss<kFloat32>(p, [logs = p.flag("log_target")](F32 x, F32 t) {
    return logs ? exp(t) * (t - x) : select(t == 0, 0, t * (log(t) - x));
  });
}

void plan_kl_div_grad(Plan& p) {
  const bool logs = p.flag("log_target");
  gradient<kFloat32>(p, 1, [=](F32 g, F32, F32 t) { return -g * (logs ? exp(t) : t); });
}

constexpr char kModes[] = "mean,sum,none", kKlModes[] = "mean,sum,none,batchmean";

Op& as_loss(Op& op, const char* modes = kModes) {
  return op.output("loss", "In the inputs' dtype: a scalar unless reduction is none.")
      .attr("reduction", "mean", "How the terms are combined. The mean of none is NaN.", modes);
}

Op& as_gradient(Op& op, const char* modes = kModes) {
  return op.output("dx", "The gradient, with the broadcast shape of the prediction and the label.")
      .attr("reduction", "mean", "The reduction of the forward loss.", modes);
}

Op& distances(Op& op) {
  return op.input("predict", "The predictions: float16, bfloat16 or float32.")
      .input("label", "The targets, with the dtype of predict.");
}

Op& probabilities(Op& op, const char* x) {
  return op.input("x", x).input("y", "The true probabilities, with the dtype of x.");
}

Op& distributions(Op& op) {
  return op.input("x", "The logarithms of the predictions: float16, bfloat16 or float32.")
      .input("target", "The true probabilities, or their logarithms, with the dtype of x.");
}

}  // namespace

OPC_KERNELS(ops) {
  constexpr uint32_t kOptional = OPC_TENSOR_OPTIONAL;
  const char* const incoming = "The incoming gradient, which is broadcast.";
  const char* const dout = "The incoming gradient, which is broadcast; 1 if absent.";
  const char* const edge = "The distance at which the parabola ends.";

  as_loss(distances(ops.add("l1_loss", "Takes the distances, their sum or their mean.")))
      .plan(plan_l1_loss);
  as_gradient(distances(ops.add("l1_loss_grad", "Carries a gradient back through l1_loss.")
                            .input("grads", incoming)))
      .plan(plan_l1_loss_grad);

  as_loss(distances(ops.add("smooth_l1_loss", "Is l1_loss, rounded off below beta.")))
      .attr("beta", 1.0, edge)
      .plan(plan_smooth_l1_loss);
  as_gradient(
      distances(ops.add("smooth_l1_loss_grad", "Carries a gradient back through smooth_l1_loss.")))
      .input("dout", dout, kOptional)
      .attr("beta", 1.0, edge)
      .plan(plan_smooth_l1_loss_grad);

  as_loss(distances(ops.add("huber_loss", "Takes half the squared distances, linear from delta.")))
      .attr("delta", 1.0, edge)
      .plan(plan_huber_loss);
  as_gradient(distances(ops.add("huber_loss_grad", "Carries a gradient back through huber_loss.")))
      .input("dout", dout, kOptional)
      .attr("delta", 1.0, edge)
      .plan(plan_huber_loss_grad);

  const char* const predicted = "The predicted probabilities: float16, bfloat16 or float32.";
  const char* const weight = "A factor for each term, which is broadcast; 1 if absent.";
  as_loss(probabilities(ops.add("binary_cross_entropy",
                                "Takes the cross-entropy of two probabilities.\n\n"
                                "Each logarithm stops at -100."),
                        predicted))
      .input("weight", weight, kOptional)
      .plan(plan_binary_cross_entropy);
  as_gradient(probabilities(ops.add("binary_cross_entropy_grad",
                                    "Carries a gradient back through binary_cross_entropy."),
                            predicted))
      .input("grad_output", incoming)
      .input("weight", weight, kOptional)
      .plan(plan_binary_cross_entropy_grad);

  const char* const logits = "The logits of the predictions: float16, bfloat16 or float32.";
  const char* const positive = "A factor for the positives, which is broadcast; 1 if absent.";
  as_loss(probabilities(ops.add("binary_cross_entropy_with_logits",
                                "Takes the cross-entropy of y with sigmoid(x), without overflow."),
                        logits))
      .input("weight", weight, kOptional)
      .input("pos_weight", positive, kOptional)
      .plan(plan_with_logits);
  as_gradient(
      probabilities(ops.add("binary_cross_entropy_with_logits_grad",
                            "Carries a gradient back through binary_cross_entropy_with_logits."),
                    logits))
      .input("grad_output", incoming)
      .input("weight", weight, kOptional)
      .input("pos_weight", positive, kOptional)
      .plan(plan_with_logits_grad);

  const char* const logs = "target holds logarithms.";
  as_loss(distributions(ops.add("kl_div",
                                "Takes the terms of the Kullback-Leibler divergence.\n\n"
                                "batchmean divides their sum by the length of the first axis.")),
          kKlModes)
      .attr("log_target", false, logs)
      .plan(plan_kl_div);
  as_gradient(distributions(ops.add("kl_div_grad", "Carries a gradient back through kl_div.")
                                .input("grad_output", incoming)),
              kKlModes)
      .attr("log_target", false, logs)
      .plan(plan_kl_div_grad);
}

}  // namespace opc::OPC_ISA
