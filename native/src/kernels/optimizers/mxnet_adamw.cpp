// MXNet's four AdamW updates. The single forms are the multi forms with lists of one, but for the
// way in which the moments are rounded.
#include <cmath>

#include "isa/sweep_list.h"

namespace opc::OPC_ISA {
namespace {

constexpr DTypes kWeightTypes = kFloats | kFloat64;

struct Settings {
  float lr, wd, eta, beta1, beta2, epsilon;
  float clip;
  bool clipped;
  double rescale;
};

template <bool kMulti, bool kMaster>
struct Update : Settings {
  template <class V>
  auto operator()(V w, V grad, V m, V v) const {
    V g = Lane<V>(rescale) * grad;
    if (clipped) g = min(clip, max(-clip, g));
    if constexpr (kMulti) {
      m = mul_add(beta1, m - g, g);
      v = mul_add(beta2, v - g * g, g * g);
    } else {
      m = mul_add(beta1, m, (1 - beta1) * g);
      v = mul_add(1 - beta2, g * g, beta2 * v);
    }
    w = mul_add(-eta, mul_add(wd, w, (lr * m) / (sqrt(v) + epsilon)), w);
    if constexpr (kMaster) {
      return results(w, m, v, w);
    } else {
      return results(w, m, v);
    }
  }
};

// A skipped step is one pass too, since any output may be the same view as any input.
template <bool kMaster>
struct Skip {
  template <class... V, class = std::enable_if_t<sizeof...(V) == 3 + kMaster>>
  auto operator()(V... values) const {
    return results(values...);
  }
};

struct Groups {
  SweepList update, skip;
  std::vector<Settings> settings;
};

Settings read_settings(const Plan& p, bool multi, int group) {
  const auto own = [&](const char* single, const char* list) {
    if (!multi) return p.f32(single);
    const Span<double> values = p.floats(list);
    if (values.size != p.list_length()) {
      refuse("%s has %d values, but there are %d weights", list, values.size, p.list_length());
    }
    return float(values[group]);
  };
  const float clip = p.f32("clip_gradient");
  return {own("lr", "lrs"),
          own("wd", "wds"),
          own("eta", "etas"),
          p.f32("beta1"),
          p.f32("beta2"),
          p.f32("epsilon"),
          clip,
          clip >= 0,
          0};
}

template <bool kMulti, bool kMaster>
void add_group(Plan& p, int group, Groups& groups) {
  const int in = group * (4 + kMaster), out = group * (3 + kMaster);
  const View weight = p.input(in), grad = p.input(in + 1);
  same_dtype({p.input(0), weight, grad}, kWeightTypes);
  const Shape shape = same_shape({weight, grad});
  std::vector<View> state = {weight}, outputs;
  for (int i = 2; i < 4 + kMaster; ++i) {
    state.push_back(p.input(in + i));
    require_dtype(state.back(), kMaster ? kFloat32 : weight.dtype);
    same_shape({weight, state.back()});
  }
  for (int i = 0; i < 3 + kMaster; ++i) outputs.push_back(p.output(out + i, shape, state[i].dtype));
  constexpr DTypes computed = kMaster ? kFloat32 : kWeightTypes;
  groups.update.add(p, loops_of<computed, Update<kMulti, kMaster>>(),
                    {state[kMaster ? 3 : 0], grad, state[1], state[2]}, outputs);
  groups.skip.add(p, loops_of<kFloat32 | kFloat64, Skip<kMaster>>(), state, outputs);
  groups.settings.push_back(read_settings(p, kMulti, group));
}

template <bool kMulti, bool kMaster>
void plan_adamw(Plan& p) {
  Groups groups{SweepList(p), SweepList(p), {}};
  for (int i = 0; i < p.list_length(); ++i) add_group<kMulti, kMaster>(p, i, groups);
  const View rescale_grad = p.input(p.input_count() - 1).first();
  require_dtype(rescale_grad, kFloat32 | (kMulti && !kMaster ? p.input(0).dtype : kNoDType));
  p.step([groups = std::move(groups), rescale_grad](const Run& run) {
    const double rescale = scalar<double>(run, rescale_grad);
    if (rescale == 0 || !std::isfinite(rescale)) {
      return groups.skip.run(run, [](int) { return Skip<kMaster>(); });
    }
    groups.update.run(run, [&](int group) {
      Update<kMulti, kMaster> update{groups.settings[group]};
      update.rescale = rescale;
      return update;
    });
  });
}

Op& add_shared_attrs(Op& op) {
  return op.attr("beta1", 0.9, "The decay rate of the first moment.")
      .attr("beta2", 0.999, "The decay rate of the second moment.")
      .attr("epsilon", 1e-8, "Added to the square root of the second moment.");
}

Op& add_clip(Op& op) {
  return op.attr("clip_gradient", -1.0,
                 "If at least 0, the rescaled gradient is limited to plus or minus this value.");
}

Op& add_single_attrs(Op& op) {
  op.attr("lr", Default::required(OPC_VALUE_FLOAT), "The learning rate. It does not scale wd.")
      .attr("eta", Default::required(OPC_VALUE_FLOAT), "The schedule's factor on the whole step.");
  return add_clip(add_shared_attrs(op).attr("wd", 0.0, "The weight decay.")).elementwise();
}

Op& add_multi_attrs(Op& op) {
  const Default list = Default::required(OPC_VALUE_FLOATS);
  op.attr("lrs", list, "The learning rate of each weight. It does not scale the decay.")
      .attr("wds", list, "The weight decay of each weight.")
      .attr("etas", list, "The schedule's factor on the whole step, for each weight.");
  return add_clip(add_shared_attrs(op))
      .attr("num_weights", 0, "The number of weights, or 0 to count them.")
      .count_attr("num_weights")
      .elementwise();
}

#define OPC_RESCALE_GRAD(dtypes)                                         \
  "The factor on the gradient: the first element of a tensor of " dtypes \
  ". If it is 0, infinite or NaN, the step is skipped: weight and state stay as they were."

}  // namespace

OPC_KERNELS(ops) {
  add_single_attrs(
      ops.add("_adamw_update",
              "Takes one step of Adam with decoupled weight decay.\n\n"
              "With g the rescaled and clipped gradient, mean becomes beta1 * mean + (1 - beta1) "
              "* g, var becomes beta2 * var + (1 - beta2) * g * g, and the weight loses eta * (lr "
              "* mean / (sqrt(var) + epsilon) + wd * weight). There is no bias correction. 16-bit "
              "tensors are computed in float32 and rounded once.")
          .contract("adamw_update")
          .input("weight", "The weight: float16, bfloat16, float32 or float64.")
          .input("grad", "Its gradient, of the same shape and dtype. It is never modified.")
          .input("mean", "The first moment, with the shape and dtype of weight.")
          .input("var", "The second moment, with the shape and dtype of weight.")
          .input("rescale_grad", OPC_RESCALE_GRAD("float32"))
          .output("out", "The new weight.")
          .output("new_mean", "The new first moment.", 0, "mean")
          .output("new_var", "The new second moment.", 0, "var"))
      .plan(plan_adamw<false, false>);

  add_single_attrs(
      ops.add("_mp_adamw_update",
              "Takes one AdamW step on a float32 master copy of the weight.\n\n"
              "The formula is that of adamw_update, applied in float32 to weight32.")
          .contract("mp_adamw_update")
          .input("weight",
                 "The weight: float16, bfloat16, float32 or float64. Only a skipped step reads it.")
          .input("grad", "Its gradient, of the same shape and dtype. It is never modified.")
          .input("mean", "The first moment: float32, with the shape of weight.")
          .input("var", "The second moment: float32, with the shape of weight.")
          .input("weight32", "The master weight: float32, with the shape of weight.")
          .input("rescale_grad", OPC_RESCALE_GRAD("float32"))
          .output("out", "The new master weight, rounded to the dtype of weight.")
          .output("new_mean", "The new first moment.", 0, "mean")
          .output("new_var", "The new second moment.", 0, "var")
          .output("new_weight32", "The new master weight.", 0, "weight32"))
      .plan(plan_adamw<false, true>);

  constexpr uint32_t list = OPC_TENSOR_LIST;
  add_multi_attrs(
      ops.add("_multi_adamw_update",
              "Takes one AdamW step on each of several weights.\n\n"
              "The formula is that of adamw_update, but the moments are evaluated as beta1 * "
              "(mean - g) + g and beta2 * (var - g * g) + g * g.")
          .contract("multi_adamw_update")
          .input("weights",
                 "The weights, of any shapes and one dtype: float16, bfloat16, float32 or float64.",
                 list)
          .input("grads", "The gradient of each weight, in its shape and dtype.", list)
          .input("mean", "The first moment of each weight, in its shape and dtype.", list)
          .input("var", "The second moment of each weight, in its shape and dtype.", list)
          .input("rescale_grad", OPC_RESCALE_GRAD("float32 or the weights' dtype"))
          .output("out", "The new weights.", list)
          .output("new_mean", "The new first moments.", list, "mean")
          .output("new_var", "The new second moments.", list, "var"))
      .plan(plan_adamw<true, false>);

  add_multi_attrs(
      ops.add("_multi_mp_adamw_update",
              "Takes one AdamW step on the float32 master copy of each of several weights.\n\n"
              "The formula is that of multi_adamw_update, applied in float32 to weights32.")
          .contract("multi_mp_adamw_update")
          .input("weights",
                 "The weights, of any shapes and one dtype: float16, bfloat16, float32 or "
                 "float64. Only a skipped step reads them.",
                 list)
          .input("grads", "The gradient of each weight, in its shape and dtype.", list)
          .input("mean", "The first moment of each weight: float32, in its shape.", list)
          .input("var", "The second moment of each weight: float32, in its shape.", list)
          .input("weights32", "The master copy of each weight: float32, in its shape.", list)
          .input("rescale_grad", OPC_RESCALE_GRAD("float32"))
          .output("out", "The new master weights, rounded to the dtype of weights.", list)
          .output("new_mean", "The new first moments.", list, "mean")
          .output("new_var", "The new second moments.", list, "var")
          .output("new_weights32", "The new master weights.", list, "weights32"))
      .plan(plan_adamw<true, true>);
}

}  // namespace opc::OPC_ISA
