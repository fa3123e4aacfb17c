// The steps whose state is `accum`: momentum, Adagrad and FTRL.
#include "isa/math.h"
#include "kernels/optimizers/in_place.h"

namespace opc::OPC_ISA {
namespace {

// TensorFlow applies -lr as `rate`, and Keras as `gain`. The other of the two is 1.
struct Momentum {
  float momentum, gain, rate;
  bool nesterov;

  auto operator()(F32 w, F32 accum, F32 g) const {
    accum = mul_add(momentum, accum, gain * g);
    return results(mul_add(rate, nesterov ? mul_add(momentum, accum, gain * g) : accum, w), accum);
  }
};

void plan_momentum(Plan& p, bool keras) {
  const InPlaceStep step(p, {2, 4}, keras ? kFloat32 : kNoDType);
  const bool nesterov = p.flag("use_nesterov");
  map_views_with<kFloats>(p, step.tensors, step.outputs, [=, rates = step.rates](const Run& run) {
    const float descent = -float(rates(run, 0)), momentum = float(rates(run, 1));
    return Momentum{momentum, keras ? descent : 1, keras ? 1 : descent, nesterov};
  });
}

void plan_adagrad(Plan& p) {
  const InPlaceStep step(p, {2});
  const bool grows = p.flag("update_slots");
  map_views_with<kFloats>(p, step.tensors, step.outputs, [=, rates = step.rates](const Run& run) {
    return [grows, lr = float(rates(run, 0))](F32 w, F32 accum, F32 g) {
      if (grows) accum = mul_add(g, g, accum);
      return results(w - lr * g / sqrt(accum), accum);
    };
  });
}

OPC_ONE_COPY F32 general_power(F32 x, float power) { return pow(x, splat<F32>(power)); }

struct Ftrl {
  float lr, l1, l2, power;

  // The usual power is a root, which differs from pow only at -0 and -inf.
  F32 scale(F32 accum) const {
    if (power != 0.5f) return general_power(accum, power);
    return select(accum == -kInfinity, -accum, sqrt(accum + 0.0f));
  }

  auto operator()(F32 w, F32 accum, F32 linear, F32 g) const {
    const F32 grown = mul_add(g, g, accum), now = scale(grown);
    linear = linear + g - (now - scale(accum)) / lr * w;
    const F32 sign = select(linear == 0, linear, copysign(1.0f, linear));
    const F32 shrunk = (sign * l1 - linear) / (now / lr + 2 * l2);
    return results(select(abs(linear) > l1, shrunk, 0.0f), grown, linear);
  }
};

void plan_ftrl(Plan& p) {
  const InPlaceStep step(p, {4, 5, 6, 7});
  map_views_with<kFloat32>(p, step.tensors, step.outputs, [rates = step.rates](const Run& run) {
    const auto get = [&](int i) { return float(rates(run, i)); };
    return Ftrl{get(0), get(1), get(2), -get(3)};
  });
}

Op& with_accum(Op& op) {
  return op.output("var", "The new parameter.", 0, "var")
      .output("accum", "The new accum.", 0, "accum")
      .elementwise();
}

Op& add_momentum(Registry& ops, const char* name, const char* summary, const char* lr) {
  return with_accum(ops.add(name, summary))
      .input("var", kVarDoc)
      .input("accum", "The velocity, with the shape and dtype of var.")
      .input("lr", lr)
      .input("grad", kGradDoc)
      .input("momentum", "The share of accum that is kept: one element, in the dtype of lr.")
      .attr("use_nesterov", false, kNesterovDoc);
}

}  // namespace

OPC_KERNELS(ops) {
  const char* const lr = "The learning rate: one element, in the dtype of var.";
  const char* const squares = "The sum of the squares of earlier gradients.";

  add_momentum(ops, "apply_momentum",
               "Takes one step with momentum.\n\naccum becomes momentum * accum + grad, and var "
               "loses lr * accum.",
               lr)
      .plan([](Plan& p) { plan_momentum(p, false); });

  for (const char* name : {"apply_keras_momentum", "inplace_apply_keras_momentum"}) {
    add_momentum(ops, name,
                 "Takes one step with momentum, as Keras does.\n\naccum becomes momentum * accum "
                 "- lr * grad, and is added to var.",
                 "The learning rate: one float32 element.")
        .plan([](Plan& p) { plan_momentum(p, true); });
  }

  with_accum(ops.add("apply_adagrad_d", "Takes one Adagrad step: var - lr * grad / sqrt(accum)."))
      .input("var", kVarDoc)
      .input("accum", squares)
      .input("lr", lr)
      .input("grad", kGradDoc)
      .attr("update_slots", true, "Add this gradient's square to accum first.")
      .plan(plan_adagrad);

  with_accum(ops.add("apply_ftrl",
                     "Takes one step of FTRL-Proximal.\n\n"
                     "All tensors have one dtype. lr to lr_power hold one element each."))
      .input("var", kVarDoc)
      .input("accum", squares)
      .input("linear", "The sum of the adjusted gradients.")
      .input("grad", kGradDoc)
      .input("lr", lr)
      .input("l1", "The strength of the L1 penalty.")
      .input("l2", "The strength of the L2 penalty.")
      .input("lr_power", "The power of accum that scales lr, usually -0.5.")
      .output("linear", "The new linear.", 0, "linear")
      .plan(plan_ftrl);
}

}  // namespace opc::OPC_ISA
