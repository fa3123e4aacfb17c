// The largest element and the mean of each window, on one to three axes.
#include "kernels/pooling/loops.h"
#include "kernels/reduce/shared.h"

namespace opc::OPC_ISA {
namespace {

using namespace pooling;

constexpr int64_t kLongestSpan = int64_t{1} << 58;

// The elements that each of so many parts of the work reads or writes.
int64_t part_size(const Pool& pool, int64_t parts) {
  return (pool.x.count() + pool.y.count()) / parts;
}

template <class Op>
void add_pixels(Plan& p, const Pool& pool) {
  decltype(&pool_pixels<Op, float>) loop = nullptr;
  dispatch<kFloats>(pool.x.dtype, [&](auto element) { loop = pool_pixels<Op, decltype(element)>; });
  const int64_t pixels = pool.y.count() / pool.y.shape[pool.y.rank() - 1];
  p.step([=, size = part_size(pool, pixels)](const Run& r) {
    share_out(pixels, size, pool.threads,
              [&](int64_t first, int64_t end, int) { loop(r, pool, first, end); });
  });
}

template <class Op>
void add_planes(Plan& p, const Pool& pool) {
  decltype(&fill_lines<Op, float>) fill = nullptr;
  dispatch<kFloats>(pool.x.dtype, [&](auto element) { fill = fill_lines<Op, decltype(element)>; });
  const Band band(pool.geometry.axes[2]);
  const int64_t width = pool.geometry.axes[2].outputs, rows = pool.y.count() / width;
  const int threads = int(std::min<int64_t>(pool.threads, rows));
  const Converter narrow = converter(kFloat32, pool.y.dtype);
  p.reserve_temporary(Shape{threads, band.bytes}.count());
  p.step([=, size = part_size(pool, rows)](const Run& r) {
    share_out(rows, size, threads, [&](int64_t first, int64_t end, int worker) {
      float* const lines = reinterpret_cast<float*>(r.temporary() + worker * band.bytes);
      float *const results = lines + band.rows * band.pitch, counts[Band::kMostRows];
      for (float* at = lines; at < results; at += kFloatLanes) {
        store(at, splat<F32>(Op::template kSeed<float>));
      }
      for (int64_t count; first < end; first += count) {
        count = std::min(band.rows, end - first);
        fill(r, pool, first, first + count, lines + band.margin, band.pitch, counts);
        fold_lines<Op>(r, pool, band, count, lines + band.margin, counts, results);
        narrow(results, r.data(pool.y) + first * width * size_of(pool.y.dtype), count * width);
      }
    });
  });
}

bool has_channels_last(const View& x) { return x.shape[1] >= kFloatLanes && x.strides[1] == 1; }

template <class Op>
void add_pool(Plan& p, const View& x, const View& y, const Geometry& geometry) {
  if (y.count() == 0) return;
  const bool last = has_channels_last(x);
  const DType dtype = x.dtype & kFloats ? x.dtype : kFloat32;  // which holds every 8-bit integer
  with_dense_images(p, x, y, dtype, last, [&](View dense, const View& result) {
    dense.set_dense_strides();  // an axis of length 1 may have had any
    const Pool pool{dense, result, geometry, Windows(p, geometry), p.threads()};
    last ? add_pixels<Op>(p, pool) : add_planes<Op>(p, pool);
  });
}

// The scheduler of reductions shares a large image among threads, but is slower on small ones.
void add_global(Plan& p, const View& x, const View& y, const Geometry& geometry) {
  constexpr int64_t kSmallPlane = 256, kSmallImage = 1 << 17;
  const Axes image = axes_from(2, x.rank());
  const int64_t size = slice_length(x.shape, image);
  if (has_channels_last(x) && x.shape[1] * size <= kSmallImage) {
    return add_pool<Sum>(p, x, y, geometry);
  }
  if (!x.is_dense() || size < kFloatLanes || size > kSmallPlane) return add_mean(p, image, x, y);
  decltype(&average_planes<float>) loop = nullptr;
  dispatch<kFloats>(x.dtype, [&](auto element) { loop = average_planes<decltype(element)>; });
  const bool direct = y.dtype == kFloat32 && y.is_dense();
  const View means = direct ? y : p.scratch(y.shape, kFloat32);
  p.step([=, threads = p.threads()](const Run& r) {
    share_out(means.count(), size, threads, [&](int64_t first, int64_t end, int) {
      loop(r.data(x) + first * size * size_of(x.dtype), end - first, size,
           r.data<float>(means) + first);
    });
  });
  if (!direct) copy(p, means, y);
}

View images(const Plan& p, int axes, DTypes allowed) {
  const View x = p.input(0);
  require_dtype(x, allowed);
  if (x.rank() != axes + 2) refuse("x has rank %d, but must have rank %d", x.rank(), axes + 2);
  if (x.slice(0, 0, 1).count() == 0) {
    refuse("x has shape %s, but only its batch may be empty", x.shape.text().c_str());
  }
  return x;
}

// A list has one value for all axes or one for each, and the padding may have two for each.
int64_t setting(const Plan& p, const char* name, int index, int axes, int64_t least = 1) {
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

Axis sliding_axis(const Plan& p, int axis, int axes, int64_t length) {
  Axis a;
  a.length = length;
  a.taps = setting(p, "kernel_size", axis, axes);
  a.stride = p.ints("stride").size ? setting(p, "stride", axis, axes) : a.taps;
  a.dilation = setting(p, "dilation", axis, axes);
  a.before = setting(p, "padding", axis, axes, 0);
  a.after = setting(p, "padding", axes + axis, axes, 0);
  if (a.taps - 1 > kLongestSpan / a.dilation) refuse("a window is too long: the limit is 2^58");
  if (std::max(a.before, a.after) >= a.span()) {
    refuse("the padding would hold a whole window on axis %d", 2 + axis);
  }
  // A stride or dilation that is never taken could overflow an offset.
  if (a.taps == 1) a.dilation = 1;
  a.stride = std::min(a.stride, length + 2 * a.span());
  const int64_t room = length + a.before + a.after - a.span();
  const bool ceil_mode = p.flag("ceil_mode");
  if (room < (ceil_mode ? 1 - a.stride : 0)) {
    refuse("a window is longer than the padded x on axis %d", 2 + axis);
  }
  const int64_t last = ceil_mode ? ceil_div(room, a.stride) : room / a.stride;
  a.outputs = last + (last * a.stride < length + a.before);
  return a;
}

template <class Op, int kAxes>
void plan_sliding(Plan& p) {
  const View x = images(p, kAxes, kAverages<Op> ? kFloats : kFloats | kInt8 | kUInt8);
  Geometry geometry;
  for (int i = 0; i < kAxes; ++i) {
    geometry.axes[3 - kAxes + i] = sliding_axis(p, i, kAxes, x.shape[2 + i]);
  }
  if constexpr (kAverages<Op>) {
    geometry.counts_padding = p.flag("count_include_pad");
    geometry.divisor = p.i64("divisor_override");
    if (geometry.divisor < 0) {
      refuse("divisor_override is %lld, but must be at least 0",
             static_cast<long long>(geometry.divisor));
    }
  }
  Shape shape = x.shape;
  for (int i = 0; i < kAxes; ++i) shape[2 + i] = geometry.axes[3 - kAxes + i].outputs;
  add_pool<Op>(p, x, p.output(0, shape, x.dtype), geometry);
}

template <int kAxes>
void plan_adaptive(Plan& p) {
  const View given = images(p, kAxes, kFloats);
  const int channels = kAxes == 3 && p.is("data_format", "NDHWC") ? kAxes + 1 : 1;
  const View x = move_axis(given, channels, 1);
  Geometry geometry;
  Shape shape = given.shape;
  for (int i = 0; i < kAxes; ++i) {
    Axis& a = geometry.axes[3 - kAxes + i];
    a.length = x.shape[2 + i];
    a.outputs = shape[1 + (channels == 1) + i] = setting(p, "output_size", i, kAxes);
    a.taps = a.stride = a.length % a.outputs ? 0 : a.length / a.outputs;
  }
  const View y = move_axis(p.output(0, shape, x.dtype), channels, 1);
  if (slice_length(y.shape, axes_from(2, y.rank())) == 1) return add_global(p, x, y, geometry);
  add_pool<Sum>(p, x, y, geometry);
}

constexpr int64_t kOne[] = {1}, kZero[] = {0};
constexpr const char* kFloatImages =
    "The images: the batch, the channels, then the spatial axes. float16, bfloat16 or float32.";

Op& add_sliding(Op& op, const char* x, const char* y) {
  return op.input("x", x)
      .output("y", y)
      .attr("kernel_size", Default::required(OPC_VALUE_INTS),
            "The window's lengths: one value, or one for each spatial axis.")
      .attr("stride", Default::ints(), "The step between windows, likewise. kernel_size if empty.")
      .attr("padding", Default::ints(kZero, 1),
            "What lies around x: one value, one for each spatial axis, or those before each axis "
            "and then those after.");
}

Op& add_dilation(Op& op) {
  return op.attr("dilation", Default::ints(kOne, 1),
                 "The step between taps: one value, or one for each spatial axis.");
}

Op& add_ceil_mode(Op& op) {
  return op.attr("ceil_mode", false,
                 "Adds a last window that hangs past the padding, unless it would start after x.");
}

template <int kAxes>
void add_pools(Registry& ops, const char* largest, const char* average, const char* adaptive) {
  Op& maxima = add_sliding(
      ops.add(largest,
              "Takes the largest element of each window.\n\nA NaN wins, and padding never does."),
      "The images: the batch, the channels, then the spatial axes. float16, bfloat16, float32, "
      "int8 or uint8.",
      "The maxima, in the dtype of x.");
  add_ceil_mode(add_dilation(maxima)).plan(plan_sliding<Max, kAxes>);

  const char* const means = "The means, in the dtype of x.";
  Op& averages =
      add_sliding(ops.add(average, "Averages each window, in float32."), kFloatImages, means);
  add_ceil_mode(averages)
      .attr("count_include_pad", true, "Whether the padding counts in the divisor.")
      .attr("divisor_override", 0, "The divisor of every window, unless 0.");
  add_dilation(averages).plan(plan_sliding<Sum, kAxes>);

  Op& adapted = ops.add(adaptive, "Averages a given number of windows, which may overlap.")
                    .input("x", kFloatImages)
                    .output("y", means)
                    .attr("output_size", Default::required(OPC_VALUE_INTS),
                          "The number of windows: one value, or one for each spatial axis.");
  if (kAxes == 3) {
    adapted.attr("data_format", "NCDHW", "NDHWC puts the channels on the last axis of x and y.",
                 "NCDHW,NDHWC");
  }
  adapted.plan(plan_adaptive<kAxes>);
}

}  // namespace

OPC_KERNELS(ops) {
  add_pools<1>(ops, "max_pool1d", "avg_pool1d", "adaptive_avg_pool1d");
  add_pools<2>(ops, "max_pool2d", "avg_pool2d", "adaptive_avg_pool2d");
  add_pools<3>(ops, "max_pool3d", "avg_pool3d", "adaptive_avg_pool3d");
}

}  // namespace opc::OPC_ISA
