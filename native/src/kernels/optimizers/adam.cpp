// Adam as TensorFlow has it, AdamW with a step count, and the fused chains of BERT's Adam.
#include <algorithm>
#include <cmath>

#include "kernels/optimizers/in_place.h"

namespace opc::OPC_ISA {
namespace {

// R is a float, or a vector where the factors are tensors.
template <class R>
struct Moments {
  R beta1, gain1, beta2, gain2;

  F32 mean(F32 m, F32 g) const { return mul_add(beta1, m, gain1 * g); }
  F32 variance(F32 v, F32 g) const { return mul_add(beta2, v, gain2 * (g * g)); }
};

Moments<float> moments_of(double beta1, double beta2, double sign = 1) {
  return {float(beta1), float(sign * (1 - beta1)), float(beta2), float(1 - beta2)};
}

struct Adam : Moments<float> {
  float rate, epsilon;
  bool nesterov;

  auto operator()(F32 w, F32 m, F32 v, F32 g) const {
    m = mean(m, g);
    v = variance(v, g);
    return results(w - rate * (nesterov ? mean(m, g) : m) / (sqrt(v) + epsilon), m, v);
  }
};

void plan_adam(Plan& p, DType scalars) {
  enum { kPower1, kPower2, kLr, kBeta1, kBeta2, kEpsilon };
  const InPlaceStep step(p, {3, 4, 5, 6, 7, 8}, scalars);
  const bool nesterov = p.flag("use_nesterov");
  map_views_with<kFloats>(p, step.tensors, step.outputs, [=, rates = step.rates](const Run& run) {
    const auto get = [&](int i) { return rates(run, i); };
    const double rate = get(kLr) * std::sqrt(1 - get(kPower2)) / (1 - get(kPower1));
    return Adam{moments_of(get(kBeta1), get(kBeta2)), float(rate), float(get(kEpsilon)), nesterov};
  });
}

struct CountedRates : Moments<float> {
  float keep, rate, unbias, epsilon;
  bool amsgrad;

  F32 moved(F32 w, F32 m, F32 peak) const {
    return keep * w - rate * (m / mul_add(sqrt(peak), unbias, epsilon));
  }
};

struct Counted : CountedRates {
  auto operator()(F32 w, F32 m, F32 v, F32 g) const {
    m = mean(m, g);
    v = variance(v, g);
    return results(moved(w, m, v), m, v);
  }
};

struct CountedWithPeak : CountedRates {
  auto operator()(F32 w, F32 m, F32 v, F32 g, F32 peak) const {
    m = mean(m, g);
    v = variance(v, g);
    if (amsgrad) peak = maximum(peak, v);
    return results(moved(w, m, amsgrad ? peak : v), m, v, peak);
  }
};

template <class F>
void add_counted(Plan& p, Span<View> inputs, Span<View> outputs, const View& count) {
  const double lr = p.f32("lr"), beta1 = p.f32("beta1"), beta2 = p.f32("beta2");
  const Moments<float> moments = moments_of(beta1, beta2, p.flag("maximize") ? -1 : 1);
  const float keep = float(1 - lr * p.f32("weight_decay")), epsilon = p.f32("eps");
  const bool amsgrad = p.flag("amsgrad");
  map_views_with<kFloats>(p, inputs, outputs, [=](const Run& run) {
    const double step = scalar<double>(run, count) + 1;
    const float rate = float(lr / (1 - std::pow(beta1, step)));
    const float unbias = float(1 / std::sqrt(1 - std::pow(beta2, step)));
    return F{{moments, keep, rate, unbias, epsilon, amsgrad}};
  });
}

void plan_counted(Plan& p) {
  enum { kVar, kM, kV, kGrad, kStep, kPeak, kNewPeak = 3 };
  if (!p.has(kPeak) && p.flag("amsgrad")) refuse("amsgrad needs the input max_grad_norm");
  std::vector<View> inputs = {p.input(kVar), p.input(kM), p.input(kV)}, outputs;
  const DType dtype = same_dtype(inputs, kFloats);
  const View grad = p.input(kGrad), count = p.input(kStep).first();
  require_dtype(grad, dtype == kFloat32 ? kFloats : dtype);
  require_dtype(count, kFloat32 | kInt64);
  inputs.push_back(grad);
  if (p.has(kPeak)) require_dtype(inputs.emplace_back(p.input(kPeak)), grad.dtype);
  const Shape shape = same_shape(inputs);
  for (int slot : {kVar, kM, kV}) outputs.push_back(p.output(slot, shape, dtype));
  if (!p.has(kPeak)) p.output(kNewPeak, {0}, grad.dtype);  // for a caller that omits no outputs
  if (!p.has(kPeak) || !(p.flag("amsgrad") || p.wants(kNewPeak))) {
    return add_counted<Counted>(p, {inputs.data(), 4}, outputs, count);
  }
  outputs.push_back(p.output(kNewPeak, shape, grad.dtype));
  add_counted<CountedWithPeak>(p, inputs, outputs, count);
}

template <class R>
OPC_INLINE F32 descend(F32 w, F32 m, F32 v, R lr, R decay, R epsilon, bool decays) {
  const F32 quotient = m / (sqrt(v) + epsilon);
  return w - lr * (decays ? mul_add(decay, w, quotient) : quotient);
}

// The slots of adam_apply_one and its kin. Epsilon comes last, after the decay if there is one.
enum { kG, kOldV, kOldM, kW, kLr, kKeep1, kGain1, kKeep2, kGain2, kDecay };

void add_fused_with_scalars(Plan& p, const std::vector<View>& x, Span<View> outputs, bool decays) {
  Hyperparameters rates;
  for (int slot = kLr; slot <= kDecay; ++slot) rates.add(x[slot]);
  rates.add(x.back());
  map_views_with<kFloats>(p, {x.data(), kLr}, outputs, [=](const Run& run) {
    const auto get = [&](int slot) { return float(rates(run, slot - kLr)); };
    const Moments<float> moments = {get(kKeep1), get(kGain1), get(kKeep2), get(kGain2)};
    const float lr = get(kLr), decay = get(kDecay), epsilon = get(kDecay + 1);
    return [=](F32 g, F32 v, F32 m, F32 w) {
      m = moments.mean(m, g);
      v = moments.variance(v, g);
      return results(v, m, descend(w, m, v, lr, decay, epsilon, decays));
    };
  });
}

// That is too many operands for one pass. Only the second writes outputs, which may be inputs.
void add_fused_with_tensors(Plan& p, const std::vector<View>& x, Span<View> outputs, bool decays) {
  const View new_v = p.scratch(outputs[0].shape, kFloat32);
  const View new_m = p.scratch(outputs[0].shape, kFloat32);
  map_views<kFloat32>(p, {x[kG], x[kOldV], x[kOldM], x[kKeep1], x[kGain1], x[kKeep2], x[kGain2]},
                      {new_v, new_m},
                      [](F32 g, F32 v, F32 m, F32 keep1, F32 gain1, F32 keep2, F32 gain2) {
                        const Moments<F32> moments = {keep1, gain1, keep2, gain2};
                        return results(moments.variance(v, g), moments.mean(m, g));
                      });
  map_views<kFloat32>(p, {new_v, new_m, x[kW], x[kLr], x[kDecay], x.back()}, outputs,
                      [=](F32 v, F32 m, F32 w, F32 lr, F32 decay, F32 epsilon) {
                        return results(v, m, descend(w, m, v, lr, decay, epsilon, decays));
                      });
}

void plan_fused(Plan& p) {
  const std::vector<View> x = p.inputs();
  const DType dtype = same_dtype(x, kFloats);
  const Shape shape = broadcast_shape(x);
  std::vector<View> outputs;
  for (int slot = 0; slot < 3; ++slot) outputs.push_back(p.output(slot, shape, dtype));
  const bool decays = p.input_count() > kDecay + 1;
  const auto is_scalar = [](const View& view) { return view.count() == 1; };
  if (std::all_of(x.begin() + kLr, x.end(), is_scalar)) {
    return add_fused_with_scalars(p, x, outputs, decays);
  }
  add_fused_with_tensors(p, x, outputs, decays);
}

void plan_fused_in_place(Plan& p) {
  const Shape shape = broadcast_shape(p.inputs());
  for (int slot : {kOldV, kOldM, kW}) require_shape(p.input(slot), shape);
  plan_fused(p);
}

Op& with_moments(Op& op) {
  return op.input("var", kVarDoc)
      .input("m", "The running mean of the gradient, with the shape and dtype of var.")
      .input("v", "The running mean of its square, with the shape and dtype of var.")
      .output("var", "The new parameter.", 0, "var")
      .output("m", "The new m.", 0, "m")
      .output("v", "The new v.", 0, "v")
      .elementwise();
}

Op& add_adam(Registry& ops, const char* name, const char* summary) {
  return with_moments(ops.add(name, summary))
      .input("beta1_power", "beta1 to the number of this step.")
      .input("beta2_power", "beta2 to the number of this step.")
      .input("lr", "The learning rate.")
      .input("beta1", "The decay rate of m.")
      .input("beta2", "The decay rate of v.")
      .input("epsilon", "Added to the denominator.")
      .input("grad", kGradDoc)
      .attr("use_nesterov", false, kNesterovDoc);
}

Op& add_fused(Registry& ops, const char* name, const char* summary, bool decays) {
  Op& op = ops.add(name, summary)
               .input("input0", "The gradient: float16, bfloat16 or float32.")
               .input("input1", "The running mean of its square. All inputs have one dtype.")
               .input("input2", "The running mean of the gradient. All inputs broadcast.")
               .input("input3", "The parameter.")
               .input("input4", "The learning rate.")
               .input("mul0_x", "The share of input2 that is kept.")
               .input("mul1_x", "The share of the gradient that is added.")
               .input("mul2_x", "The share of input1 that is kept.")
               .input("mul3_x", "The share of the gradient's square that is added.");
  if (decays) op.input("mul4_x", "The weight decay, which the learning rate scales.");
  return op.input("add2_y", "Added to the denominator.").elementwise();
}

Op& with_new_outputs(Op& op) {
  return op.output("output0", "The new input1.")
      .output("output1", "The new input2.")
      .output("output2", "The new parameter.");
}

}  // namespace

OPC_KERNELS(ops) {
  add_adam(ops, "apply_adam",
           "Takes one Adam step.\n\nbeta1_power to epsilon hold one float32 element each.")
      .plan([](Plan& p) { plan_adam(p, kFloat32); });
  add_adam(ops, "apply_adam_d",
           "Takes one Adam step.\n\nbeta1_power to epsilon hold one element each, in the dtype of "
           "var.")
      .plan([](Plan& p) { plan_adam(p, kNoDType); });

  with_moments(ops.add("apply_adam_w_v2", "Takes one AdamW step from a step count."))
      .input("grad", "The gradient, in the dtype of var. It may have 16 bits if that is float32.")
      .input("step", "The number of earlier steps: one element, float32 or int64.")
      .input("max_grad_norm", "The running maximum of v, in the dtype of grad. amsgrad needs it.",
             OPC_TENSOR_OPTIONAL)
      .output("max_grad_norm", "The new maximum. Without that input, it has the shape (0,).",
              OPC_TENSOR_OPTIONAL, "max_grad_norm")
      .attr("lr", 0.1, "The learning rate.")
      .attr("beta1", 0.1, "The decay rate of m.")
      .attr("beta2", 0.1, "The decay rate of v.")
      .attr("weight_decay", 0.1, "The decay, which lr scales.")
      .attr("eps", 0.1, "Added to the denominator.")
      .attr("amsgrad", false, "Keep the running maximum of v, and divide by that.")
      .attr("maximize", false, "Climb the gradient.")
      .plan(plan_counted);

  with_new_outputs(
      add_fused(ops, "adam_apply_one", "Takes one Adam step without bias correction.", false))
      .plan(plan_fused);
  with_new_outputs(add_fused(ops, "adam_apply_one_with_decay",
                             "Takes the step of adam_apply_one, with decoupled weight decay.",
                             true))
      .plan(plan_fused);
  add_fused(ops, "adam_apply_one_with_decay_assign",
            "Takes the step of adam_apply_one_with_decay in place.\n\n"
            "input1 to input3 must have the broadcast shape.",
            true)
      .output("input1", "The new input1.", 0, "input1")
      .output("input2", "The new input2.", 0, "input2")
      .output("input3", "The new parameter.", 0, "input3")
      .plan(plan_fused_in_place);
}

}  // namespace opc::OPC_ISA
