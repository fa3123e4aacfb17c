// Batch, group and instance normalisation.
#include "core/slicing.h"
#include "isa/elementwise.h"
#include "kernels/channel_norms/passes.h"

namespace opc::OPC_ISA {
namespace {

using namespace channel_norms;

// With fewer slices than this, threads share each one.
constexpr int64_t kFewSlices = 8;

View filled(Plan& p, int64_t count, float value) {
  const View view = p.scratch({count}, kFloat32);
  p.step([=](const Run& r) { std::fill_n(r.data<float>(view), count, value); });
  return view;
}

// A checked call, whose inputs after x have one element for each channel.
class Call {
 public:
  Call(Plan& p, bool channels_last) : p_(p), given_(p.input(0)) {
    require_dtype(given_, kFloats);
    if (given_.rank() < 2) {
      refuse("x needs an axis of samples and one of channels, but has rank %d", given_.rank());
    }
    axis_ = channels_last ? given_.rank() - 1 : 1;
    const std::vector<View> inputs = p.inputs();
    const Span<View> parameters(inputs.data() + 1, int(inputs.size()) - 1);
    if (parameters.size) parameter_dtype_ = same_dtype(parameters, given_.dtype | kFloat32);
    for (const View& view : parameters) require_shape(view, {channels()});
    x_ = move_axis(given_, axis_, 1);
    y_ = move_axis(p.output(0, given_.shape, given_.dtype), axis_, 1);
  }

  int64_t samples() const { return given_.shape[0]; }
  int64_t channels() const { return given_.shape[axis_]; }
  int64_t pixels() const { return slice_length(x_.shape, axes_from(2, x_.rank())); }
  Shape shape_without_pixels() const {
    return reduced_shape(given_.shape, ~(1u | 1u << axis_), true);
  }

  // An input as dense float32.
  View parameter(int slot, float if_absent) const {
    if (p_.has(slot)) return dense_input(p_, p_.input(slot), kFloat32);
    return filled(p_, channels(), if_absent);
  }

  // Declares the outputs after y. They have the parameters' dtype. Without parameters, or if
  // `either`, they may have that of x or float32.
  std::vector<View> statistics(const Shape& shape, bool either = false) const {
    DType dtype = parameter_dtype_ ? parameter_dtype_ : given_.dtype;
    const DTypes allowed = !parameter_dtype_ ? dtype | kFloat32 : either ? dtype | x_.dtype : dtype;
    for (int slot = p_.output_count() - 1; slot > 0; --slot) {
      if (p_.given_dtype(slot) & allowed) dtype = p_.given_dtype(slot);
    }
    std::vector<View> views;
    for (int slot = 1; slot < p_.output_count(); ++slot) {
      views.push_back(p_.output(slot, shape, dtype));
    }
    return views;
  }

  struct Found {
    View mean, variance, rstd;  // dense float32, one for each slice
  };

  // Writes y. The statistics are measured unless `known` has them.
  Found normalise(int64_t sets, int64_t groups, float epsilon, const Found* known = nullptr) const {
    const int64_t slices = Shape{sets, groups}.count();
    const auto fresh = [&] {
      return x_.count() ? p_.scratch({slices}, kFloat32) : filled(p_, slices, kNaN);
    };
    const Found found = known ? *known : Found{fresh(), fresh(), fresh()};
    if (x_.count() == 0) return found;
    const View gamma = parameter(1, 1), beta = parameter(2, -0.f);
    const bool last = channels() >= kFloatLanes && (x_.strides[1] == 1 || pixels() < kFloatLanes);
    with_dense_images(p_, x_, y_, x_.dtype, last, [&](const View& x, const View& y) {
      const Norm norm{x,           y,          samples(),      channels(), pixels(),
                      last,        sets,       groups,         epsilon,    gamma,
                      beta,        found.mean, found.variance, found.rstd, Loops(x.dtype),
                      p_.threads()};
      if (!known) {
        const bool whole = slices >= kFewSlices || x.count() <= kShareSize;
        if (!last && whole) return add_whole_slices(p_, norm);
        last ? add_measuring_pixels(p_, norm) : add_measuring_planes(p_, norm);
      }
      const auto for_each_channel = [&](const View& view) {
        const View spread = view.insert_axis(1).broadcast_to({slices, norm.group_channels()});
        return dense_input(p_, spread, kFloat32);
      };
      add_normalising(p_, norm, for_each_channel(found.mean), for_each_channel(found.rstd));
    });
    return found;
  }

  // Copies a dense statistic to an output, if the caller wants it.
  void deliver(int slot, const View& from, const std::vector<View>& outputs) const {
    if (p_.wants(slot)) copy(p_, from.reshape(outputs[slot - 1].shape), outputs[slot - 1]);
  }

 private:
  Plan& p_;
  View given_, x_, y_;  // the last two have the channels on axis 1
  int axis_;
  DType parameter_dtype_ = kNoDType;
};

bool names_channels_last(const Plan& p) {
  return p.is("data_format", "NHWC") || p.is("data_format", "NDHWC");
}

void plan_inference(Plan& p, const Call& call, const std::vector<View>& outputs) {
  if (!p.has(3) || !p.has(4)) refuse("inference needs mean and variance");
  const float epsilon = p.f32("epsilon");
  const View variance = p.input(4), rstd = p.scratch(variance.shape, kFloat32);
  map_views<kFloat32>(p, {variance}, {rstd}, [=](F32 v) { return 1 / sqrt(v + epsilon); });
  const Call::Found known{call.parameter(3, 0), {}, rstd};
  call.normalise(1, call.channels(), epsilon, &known);
  for (int i = 0; i < 4; ++i) {
    if (p.wants(1 + i)) copy(p, p.input(3 + i % 2), outputs[i]);
  }
}

void plan_batch_norm(Plan& p) {
  const Call call(p, names_channels_last(p));
  const int64_t correction = p.i64("correction");
  if (correction != 0 && correction != 1) {
    refuse("correction is %lld, but must be 1 or 0", static_cast<long long>(correction));
  }
  const std::vector<View> outputs = call.statistics({call.channels()});
  if (!p.flag("is_training")) return plan_inference(p, call, outputs);
  const Call::Found found = call.normalise(1, call.channels(), p.f32("epsilon"));
  const auto update = [&](int slot, float if_absent, const View& batch, double gain) {
    if (!p.wants(slot)) return;
    const double factor = p.f64("exponential_avg_factor");
    const float kept = float(1 - factor), taken = float(factor * gain);
    map_views<kFloat32>(p, {call.parameter(slot + 2, if_absent), batch}, {outputs[slot - 1]},
                        [=](F32 old, F32 fresh) { return old * kept + fresh * taken; });
  };
  const double count = double(call.samples()) * double(call.pixels());
  update(1, 0, found.mean, 1);
  update(2, 1, found.variance, count / (count - double(correction)));
  call.deliver(3, found.mean, outputs);
  call.deliver(4, found.rstd, outputs);
}

template <bool kGivesRstd>
void plan_group_norm(Plan& p) {
  const Call call(p, false);
  const int64_t groups = p.i64("num_groups");
  if (groups < 1 || call.channels() % groups) {
    refuse("num_groups is %lld, but must be at least 1 and divide the %lld channels",
           static_cast<long long>(groups), static_cast<long long>(call.channels()));
  }
  const std::vector<View> outputs = call.statistics({call.samples(), groups}, kGivesRstd);
  const Call::Found found = call.normalise(call.samples(), groups, p.f32("eps"));
  call.deliver(1, found.mean, outputs);
  call.deliver(2, kGivesRstd ? found.rstd : found.variance, outputs);
}

void plan_instance_norm(Plan& p) {
  const Call call(p, names_channels_last(p));
  const std::vector<View> outputs = call.statistics(call.shape_without_pixels());
  const Call::Found found = call.normalise(call.samples(), call.channels(), p.f32("epsilon"));
  call.deliver(1, found.mean, outputs);
  call.deliver(2, found.variance, outputs);
}

Op& add_norm(Registry& ops, const char* name, const char* summary, const char* gamma = "gamma",
             const char* beta = "beta") {
  return ops.add(name, summary)
      .input("x", "The images, of rank 2 or more: float16, bfloat16 or float32.")
      .input(gamma, "The factor of each channel: x's dtype or float32. 1 if absent.",
             OPC_TENSOR_OPTIONAL)
      .input(beta, "The addend of each channel, in the dtype of the factor. 0 if absent.",
             OPC_TENSOR_OPTIONAL)
      .output("y", "The normalised values, with the shape and dtype of x.");
}

Op& add_data_format(Op& op) {
  return op.attr("data_format", "NCHW",
                 "NHWC and NDHWC put the channels on the last axis, and the others on axis 1.",
                 "NCHW,NHWC,NCDHW,NDHWC,ND");
}

Op& add_grouped(Registry& ops, const char* name, const char* summary, const char* spread,
                const char* description) {
  return add_norm(ops, name, summary)
      .output("mean", "The mean of each sample and group, in gamma's dtype.", OPC_TENSOR_OPTIONAL)
      .output(spread, description, OPC_TENSOR_OPTIONAL)
      .attr("num_groups", Default::required(OPC_VALUE_INT), "It divides the channels, on axis 1.")
      .attr("eps", 1e-5, "Added to the variance.");
}

}  // namespace

OPC_KERNELS(ops) {
  const char* const variance = "The biased variance, with the shape and dtype of mean.";

  add_data_format(
      add_norm(
          ops, "batch_norm",
          "Normalises each channel by its running statistics or by the batch's, then scales "
          "and shifts it.\n\nAll but x and y have one element for each channel, and one dtype.",
          "scale", "offset")
          .input("mean", "The running mean; in training 0 if absent.", OPC_TENSOR_OPTIONAL)
          .input("variance", "The running variance; in training 1 if absent.", OPC_TENSOR_OPTIONAL)
          .output("running_mean", "mean after this batch; a copy in inference.",
                  OPC_TENSOR_OPTIONAL)
          .output("running_variance", "Likewise for variance.", OPC_TENSOR_OPTIONAL)
          .output("saved_mean", "The batch's mean; in inference a copy of mean.",
                  OPC_TENSOR_OPTIONAL)
          .output("saved_rstd", "The batch's rstd; in inference a copy of variance.",
                  OPC_TENSOR_OPTIONAL)
          .attr("epsilon", 1e-5, "Added to the variance."))
      .attr("is_training", false, "Uses the batch's statistics.")
      .attr("exponential_avg_factor", 0.1, "The batch's share in the running statistics.")
      .attr("correction", 1, "1 makes the running variance unbiased, and 0 leaves it biased.")
      .plan(plan_batch_norm);

  add_grouped(ops, "group_norm",
              "Normalises each group of channels in each sample, then scales and shifts it.",
              "variance", variance)
      .plan(plan_group_norm<false>);

  add_grouped(ops, "group_norm_v2", "Applies group_norm, and returns rstd for the variance.",
              "rstd", "(variance + eps)^-0.5, with the shape and dtype of mean.")
      .plan(plan_group_norm<true>);

  add_data_format(add_norm(ops, "instance_norm",
                           "Normalises each channel of each sample, then scales and shifts it.")
                      .output("mean",
                              "The mean of each slice, in gamma's dtype. Its axes have length 1.",
                              OPC_TENSOR_OPTIONAL)
                      .output("variance", variance, OPC_TENSOR_OPTIONAL))
      .attr("epsilon", 1e-5, "Added to the variance.")
      .plan(plan_instance_norm);
}

}  // namespace opc::OPC_ISA
