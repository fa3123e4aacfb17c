// Convolutions, as products of the weights and the input's patches. The lanes of a vector take
// neighbouring elements of y: pixels, or channels if those are last in its memory.
#include "core/op.h"
#include "kernels/convolution/depthwise.h"

namespace opc::OPC_ISA {
namespace {

using namespace convolution;

constexpr int64_t kMostDirectFilters = 2;
constexpr int64_t kLongestAxis = int64_t{1} << 58;

// The view with the axes from `first` to `last` as one, if its strides allow that.
std::optional<View> merged(View view, int first, int last) {
  int64_t length = 1, stride = 1;
  for (int axis = last; axis >= first; --axis) {
    if (view.shape[axis] == 1) continue;
    if (length == 1) stride = view.strides[axis];
    if (view.strides[axis] != stride * length) return {};
    length *= view.shape[axis];
  }
  view.shape[first] = length, view.strides[first] = stride;
  for (int axis = last + 1; axis < view.rank(); ++axis) {
    view.shape[axis - last + first] = view.shape[axis];
    view.strides[axis - last + first] = view.strides[axis];
  }
  view.shape.rank -= last - first;
  return view;
}

// Splits an axis into the groups and their members.
View grouped(const View& view, int axis, int64_t groups) {
  View result = view.insert_axis(axis);
  result.shape[axis] = groups;
  result.shape[axis + 1] /= groups;
  result.strides[axis] = result.shape[axis + 1] * view.strides[axis];
  return result;
}

std::unique_ptr<Factor> patches(Plan& p, const Convolution& c, bool channels_last) {
  const auto pixels = [&](const View& flat) {
    return factor_of(swap_last_axes(grouped(flat, 1, c.groups), channels_last));
  };
  const bool one_tap = c.down.taps * c.across.taps == 1;
  const auto keeps = [](const Sliding& s, int64_t length) {
    return s.stride == 1 && s.outputs == length;
  };
  if (one_tap && keeps(c.down, c.x.shape[2]) && keeps(c.across, c.x.shape[3])) {
    if (const auto flat = merged(c.x, 2, 3)) return pixels(*flat);
  }
  PaddedInput input(p, c.x, c.down, c.across, c.groups, channels_last);
  if (one_tap) return pixels(*merged(input.single_tap(), 2, 3));
  return patches_of(std::move(input), channels_last);
}

// y's two spatial axes must merge.
void add_as_product(Plan& p, const Convolution& c, bool channels_last) {
  const View y = grouped(*merged(c.y, 2, 3), 1, c.groups);
  const View ordered = channels_last ? c.weight.permute({0, 2, 3, 1}) : c.weight;
  std::optional<View> flat = merged(ordered, 1, 3);
  if (!flat) flat = merged(dense_input(p, ordered, kFloat32), 1, 3);
  const int64_t depth = flat->shape[1];
  const View weight =
      grouped(*flat, 0, c.groups).broadcast_to({y.shape[0], c.groups, c.filters(), depth});
  View bias;
  if (c.bias) {
    bias = grouped(*c.bias, 0, c.groups).insert_axis(2).broadcast_to(y.shape);
    bias = swap_last_axes(bias, channels_last);
  }
  auto a = factor_of(swap_last_axes(weight, channels_last)), b = patches(p, c, channels_last);
  if (channels_last) std::swap(a, b);
  add_product(p, std::move(a), std::move(b), depth, c.bias ? &bias : nullptr,
              swap_last_axes(y, channels_last));
}

void add_convolution(Plan& p, Convolution c) {
  const View y = c.y;
  const bool depthwise = c.groups == y.shape[1] && c.groups == c.x.shape[1];
  if (depthwise && y.strides[1] == 1 && c.groups >= kLanes<float> / 2)
    return p.step(AlongChannels(p, c));
  const bool direct = c.filters() <= kMostDirectFilters;
  const bool channels_last = y.strides[1] == 1 && c.filters() >= kLanes<float> / 2;
  const bool staged = direct ? y.strides[3] != 1 : !merged(y, 2, 3);
  if (staged) c.y = p.scratch(y.shape, y.dtype);
  if (direct) {
    p.step(AlongPixels(p, c));
  } else {
    add_as_product(p, c, channels_last && !staged);
  }
  if (staged) copy(p, c.y, y);
}

// A list has one value for all axes or one for each, and the padding may have two for each.
int64_t setting(const Plan& p, const char* name, int index, int axes, int64_t least) {
  const Span<int64_t> values = p.ints(name);
  const bool padding = least == 0;
  if (values.size != 1 && values.size != axes && !(padding && values.size == 2 * axes)) {
    refuse("%s has %d values, but must have one, or %s for each spatial axis", name, values.size,
           padding ? "one or two" : "one");
  }
  const int64_t value = values[index % values.size];
  if (value < least) {
    refuse("%s holds %lld, but must be at least %d", name, static_cast<long long>(value),
           int(least));
  }
  return value;
}

Sliding sliding_of(const Plan& p, int axis, int axes, int64_t length, int64_t taps) {
  const int64_t stride = setting(p, "stride", axis, axes, 1);
  const int64_t dilation = setting(p, "dilation", axis, axes, 1);
  const int64_t before = setting(p, "padding", axis, axes, 0);
  const int64_t after = setting(p, "padding", axes + axis, axes, 0);
  if (std::max(before, after) > kLongestAxis) refuse("padding is too large: the limit is 2^58");
  const int64_t padded = length + before + after;
  if (taps - 1 > (padded - 1) / dilation) {
    refuse("the dilated weight is longer than the padded x on axis %d", 2 + axis);
  }
  // A stride or dilation that is never taken could overflow an offset.
  const int64_t outputs = (padded - 1 - (taps - 1) * dilation) / stride + 1;
  return {taps, std::min(stride, padded), taps > 1 ? dilation : 1, before, outputs};
}

template <int kAxes>
void plan_convolution(Plan& p) {
  View x = p.input(0), weight = p.input(1);
  const DType dtype = same_dtype(p.inputs(), kFloats);
  for (const View& view : {x, weight}) {
    if (view.rank() != kAxes + 2) {
      refuse("%s has rank %d, but must have rank %d", view.name, view.rank(), kAxes + 2);
    }
  }
  if (weight.count() == 0 || x.slice(0, 0, 1).count() == 0) {
    refuse("x has shape %s and weight has shape %s, but only the batch may be empty",
           x.shape.text().c_str(), weight.shape.text().c_str());
  }
  const int64_t groups = p.i64("groups"), filters = weight.shape[0];
  if (groups < 1) refuse("groups is %lld, but must be at least 1", static_cast<long long>(groups));
  if (filters % groups || x.shape[1] % groups || x.shape[1] / groups != weight.shape[1]) {
    refuse("x has shape %s and weight has shape %s, whose channels do not make %lld groups",
           x.shape.text().c_str(), weight.shape.text().c_str(), static_cast<long long>(groups));
  }
  std::optional<View> bias;
  if (p.has(2)) require_shape(bias.emplace(p.input(2)), {filters});
  Shape shape = {x.shape[0], filters};
  Sliding slidings[2] = {{1, 1, 1, 0, 1}};
  for (int axis = 0; axis < kAxes; ++axis) {
    Sliding& sliding = slidings[2 - kAxes + axis];
    sliding = sliding_of(p, axis, kAxes, x.shape[2 + axis], weight.shape[2 + axis]);
    shape.push_back(sliding.outputs);
  }
  View y = p.output(0, shape, dtype);
  if (y.count() == 0) return;
  if (kAxes == 1) x = x.insert_axis(2), weight = weight.insert_axis(2), y = y.insert_axis(2);
  add_convolution(p, {x, weight, y, bias, slidings[0], slidings[1], groups});
}

constexpr int64_t kOne[] = {1}, kZero[] = {0};

Op& describe(Op& op, const char* x, const char* weight) {
  return op.input("x", x)
      .input("weight", weight)
      .input("bias", "Added to each output channel: G*M values, in the dtype of x.",
             OPC_TENSOR_OPTIONAL)
      .output("y", "The result, with G*M channels, in the dtype of x.")
      .attr("stride", Default::ints(kOne, 1),
            "The step between windows: one value, or one for each spatial axis.")
      .attr("padding", Default::ints(kZero, 1),
            "The zeros around x: one value, one for each spatial axis, or those before each axis "
            "and then those after.")
      .attr("dilation", Default::ints(kOne, 1),
            "The step between taps: one value, or one for each spatial axis.")
      .attr("groups", 1, "G, the number of groups into which the channels are split.");
}

}  // namespace

OPC_KERNELS(ops) {
  describe(ops.add("conv1d", "Correlates sequences with filters, summing in float32."),
           "The sequences, of shape (N, G*C, L): float16, bfloat16 or float32.",
           "The filters, of shape (G*M, C, S), in the dtype of x.")
      .plan(plan_convolution<1>);

  describe(ops.add("conv2d", "Correlates images with filters, summing in float32."),
           "The images, of shape (N, G*C, H, W): float16, bfloat16 or float32.",
           "The filters, of shape (G*M, C, R, S), in the dtype of x.")
      .plan(plan_convolution<2>);
}

}  // namespace opc::OPC_ISA
