#include <algorithm>
#include <cmath>

#include "isa/slices.h"
#include "isa/sweep.h"

namespace opc::OPC_ISA {
namespace {

constexpr float kShrink = 0x1p-80f;

// x normalises to (x * shrink - centre) * factor.
struct Moments {
  F32 shrink, centre, factor, rstd;
  F32 squares;  // the sum of (x * shrink - centre)^2

  F32 mean() const { return centre / shrink; }
  F32 normalise(F32 x) const { return mul_add(x, shrink, -centre) * factor; }
};

// Takes two passes if kCentred. A slice whose sums overflow is shrunk and measured again.
template <bool kCentred, class S, class Load>
Moments measure(S s, float epsilon, Load x) {
  const float count = float(s.length());
  Moments m{splat<F32>(1), {}, {}, {}, {}};
  F32& moment = m.squares;
  for (bool shrunk = false;; shrunk = true) {
    if constexpr (kCentred)
      m.centre = s.fold(Sum(), [=](int64_t i) { return x(i) * m.shrink; }) / count;
    moment = s.fold(Sum(), [=](int64_t i) {
      const F32 offset = mul_add(x(i), m.shrink, -m.centre);
      return offset * offset;
    });
    if (shrunk || all(moment < kInfinity)) break;
    m.shrink = select(moment < kInfinity, m.shrink, kShrink);
  }
  // A shrunk epsilon underflows, which matters only beside a moment of 0, where x needs no factor.
  const F32 shrink = select(moment == 0, 1, m.shrink);
  m.factor = 1 / sqrt(moment / count + epsilon * shrink * shrink);
  m.rstd = m.factor * shrink;
  return m;
}

template <class S>
void write_normalised(S s, const Moments& m, bool scaled, bool shifted) {
  const auto *x = s.input(0), *gamma = s.input(1), *beta = s.input(1 + scaled);
  s.each([=, y = s.output(0)](int64_t i) {
    F32 v = m.normalise(load(x + i));
    if (scaled) v *= load(gamma + i);
    store(y + i, shifted ? v + load(beta + i) : v);
  });
}

// The totals of a piece. Merging leaves the slice's own in each, with its factor for the squares.
enum PieceTotal { kPieceShrink, kPieceCentre, kPieceSquares, kPieceTotals };

// Merges one slice's pieces in float64, where nothing overflows. Returns its mean and rstd.
std::pair<float, float> merge_moments(const Run& r, const Pieces& pieces, int64_t slice,
                                      float epsilon) {
  float* const shrinks = pieces.total<float>(r, kPieceShrink, slice);
  float* const centres = pieces.total<float>(r, kPieceCentre, slice);
  float* const squares = pieces.total<float>(r, kPieceSquares, slice);
  double count = 0, sum = 0, moment = 0;
  for (int64_t i = 0; i < pieces.count(); ++i) {
    count += double(pieces.length(i));
    sum += double(pieces.length(i)) * centres[i] / shrinks[i];
  }
  const double mean = sum / count;
  for (int64_t i = 0; i < pieces.count(); ++i) {
    const double scale = 1.0 / shrinks[i], gap = centres[i] * scale - mean;
    moment += squares[i] * scale * scale + double(pieces.length(i)) * gap * gap;
  }
  const double rstd = 1 / std::sqrt(moment / count + epsilon);
  const double shrink = moment > std::numeric_limits<float>::max() ? kShrink : 1;
  std::fill_n(shrinks, pieces.count(), float(shrink));
  std::fill_n(centres, pieces.count(), float(mean * shrink));
  std::fill_n(squares, pieces.count(), float(rstd / shrink));
  return {float(mean), float(rstd)};
}

// For slices that threads share. The inputs are x, then gamma if `scaled`, then any beta. Without a
// `mean` the slices are not centred.
void normalise_in_pieces(Plan& p, Axes axes, Span<View> inputs, bool scaled, float epsilon,
                         const View& y, const View* mean, const View& rstd) {
  const Pieces pieces(p, y.shape, axes, kPieceTotals, kFloat32);
  const auto first = [centred = mean != nullptr](FloatSlice s) {
    const auto x = [x = s.input(0)](int64_t i) { return load(x + i); };
    const Moments m = centred ? measure<true>(s, 0, x) : measure<false>(s, 0, x);
    s.set_total(kPieceShrink, m.shrink);
    s.set_total(kPieceCentre, m.centre);
    s.set_total(kPieceSquares, m.squares);
  };
  pieces.measure(p, {inputs[0]}, slice_loop<kFloat32>(y.dtype, first));
  const View means = p.scratch(rstd.shape, kFloat32), rstds = p.scratch(rstd.shape, kFloat32);
  p.step([=](const Run& r) {
    for (int64_t slice = 0; slice < pieces.slices(); ++slice) {
      const auto found = merge_moments(r, pieces, slice, epsilon);
      r.data<float>(means)[slice] = found.first, r.data<float>(rstds)[slice] = found.second;
    }
  });
  if (mean) copy(p, means, *mean);
  copy(p, rstds, rstd);
  const auto last = [=, shifted = inputs.size > 1 + scaled](auto s) {
    const Moments m{s.given_total(kPieceShrink),
                    s.given_total(kPieceCentre),
                    s.given_total(kPieceSquares),
                    {},
                    {}};
    write_normalised(s, m, scaled, shifted);
  };
  const DType loop_dtype = inputs[inputs.size - 1].dtype;  // float32 if the parameters are
  pieces.finish(p, inputs, {y}, slice_loop<kFloats>(loop_dtype, last));
}

// Checks a gamma or a beta that spans the axes of x from `first` on.
View parameter(Plan& p, const View& view, const View& x, int first) {
  require_dtype(view, x.dtype | kFloat32);
  require_shape(view, reduced_shape(x.shape, all_axes(first), false));
  return dense_input(p, view, view.dtype);
}

// gamma is in input `slot`, and beta in the next.
void layer_norm(Plan& p, int slot, int norm_axis, int params_axis, DType stats_dtype) {
  const View x = p.input(0);
  require_dtype(x, kFloats);
  const bool scaled = p.has(slot), shifted = p.has(slot + 1);
  if (scaled && shifted) same_dtype({p.input(slot), p.input(slot + 1)}, kFloats);
  std::vector<View> inputs{x};
  for (int i : {slot, slot + 1}) {
    if (p.has(i)) inputs.push_back(parameter(p, p.input(i), x, params_axis));
  }
  const Axes axes = axes_from(norm_axis, x.rank());
  const Shape stats = reduced_shape(x.shape, axes, true);
  const View y = p.output(0, x.shape, x.dtype);
  const View mean = p.output(1, stats, stats_dtype), rstd = p.output(2, stats, stats_dtype);
  const float epsilon = p.f32("epsilon");
  if (worth_cutting(x.shape, axes)) {
    return normalise_in_pieces(p, axes, inputs, scaled, epsilon, y, &mean, rstd);
  }
  map_slices<kFloats>(p, {axes, inputs, {y}, {mean, rstd}}, [=](auto s) {
    const auto* const x = s.input(0);
    const Moments m = measure<true>(s, epsilon, [=](int64_t i) { return load(x + i); });
    write_normalised(s, m, scaled, shifted);
    s.set_total(0, m.mean());
    s.set_total(1, m.rstd);
  });
}

void plan_layer_norm_v3(Plan& p) {
  const int rank = p.input(0).rank();
  layer_norm(p, 1, normalize_axis(p.i64("begin_norm_axis"), rank),
             normalize_axis(p.i64("begin_params_axis"), rank), p.input(1).dtype);
}

void plan_layer_norm_v4(Plan& p) {
  const View listed = p.input(1);
  require_dtype(listed, kInt32 | kInt64);
  const int rank = p.input(0).rank();
  if (listed.count() < 1 || listed.count() > rank) {
    refuse("normalized_shape has %lld elements, but x has rank %d",
           static_cast<long long>(listed.count()), rank);
  }
  const int first = rank - int(listed.count());
  layer_norm(p, 2, first, first, kFloat32);
}

// The trailing axes of x that gamma spans.
struct RmsCall {
  RmsCall(Plan& p, const View& x, const View& given) {
    if (given.rank() < 1 || given.rank() > x.rank()) {
      refuse("gamma has rank %d, but must have from 1 to %d", given.rank(), x.rank());
    }
    gamma = parameter(p, given, x, x.rank() - given.rank());
    axes = axes_from(x.rank() - given.rank(), x.rank());
    stats = reduced_shape(x.shape, axes, true);
  }

  View gamma;
  Axes axes;
  Shape stats;
};

template <class Stored, class Load>
F32 rms_norm(Slice<Stored> s, float epsilon, const Stored* gamma, Load x) {
  const Moments m = measure<false>(s, epsilon, x);
  s.each([=, y = s.output(0)](int64_t i) { store(y + i, m.normalise(x(i)) * load(gamma + i)); });
  return m.rstd;
}

void plan_rms_norm(Plan& p) {
  const View x = p.input(0);
  require_dtype(x, kFloats);
  const RmsCall call(p, x, p.input(1));
  const View y = p.output(0, x.shape, x.dtype), rstd = p.output(1, call.stats, kFloat32);
  const float epsilon = p.f32("epsilon");
  if (worth_cutting(x.shape, call.axes)) {
    return normalise_in_pieces(p, call.axes, {x, call.gamma}, true, epsilon, y, nullptr, rstd);
  }
  map_slices<kFloats>(p, {call.axes, {x, call.gamma}, {y}, {rstd}}, [=](auto s) {
    return rms_norm(s, epsilon, s.input(1), [x = s.input(0)](int64_t i) { return load(x + i); });
  });
}

void plan_add_rms_norm(Plan& p) {
  const View x1 = p.input(0), x2 = p.input(1);
  const DType dtype = same_dtype(p.inputs(), kFloats);
  const Shape shape = same_shape({x1, x2});
  const RmsCall call(p, x1, p.input(2));
  const View y = p.output(0, shape, dtype), rstd = p.output(1, call.stats, kFloat32);
  const View sum = p.output(2, shape, dtype);
  const float epsilon = p.f32("epsilon");
  map_slices<kFloats>(p, {call.axes, {x1, x2, call.gamma}, {y, sum}, {rstd}}, [=](auto s) {
    const auto x = [a = s.input(0), b = s.input(1)](int64_t i) {
      return load(a + i) + load(b + i);
    };
    s.each([=, to = s.output(1)](int64_t i) { store(to + i, x(i)); });
    return rms_norm(s, epsilon, s.input(2), x);
  });
}

void plan_rms_norm_grad(Plan& p) {
  const View dy = p.input(0), x = p.input(1), given = p.input(2), gamma = p.input(3);
  const DType dtype = same_dtype({dy, x}, kFloats);
  const Shape shape = same_shape({dy, x});
  const RmsCall call(p, x, gamma);
  require_dtype(given, kFloat32);
  if (given.count() != call.stats.count()) {
    refuse("rstd has %lld elements, but x has %lld slices", static_cast<long long>(given.count()),
           static_cast<long long>(call.stats.count()));
  }
  const View rstd = dense_input(p, given, kFloat32).reshape(call.stats);
  const View dx = p.output(0, shape, dtype), dgamma = p.output(1, gamma.shape, kFloat32);
  map_slices<kFloat32>(p, {call.axes, {dy, x, rstd, call.gamma}, {dx}, {}}, [](FloatSlice s) {
    const float *dy = s.input(0), *x = s.input(1), *rstd = s.input(2), *gamma = s.input(3);
    const auto h = [=](int64_t i) { return load(x + i) * load(rstd + i); };
    const auto t = [=](int64_t i) { return load(dy + i) * load(gamma + i); };
    const F32 mean = s.fold(Sum(), [=](int64_t i) { return t(i) * h(i); }) / float(s.length());
    s.each(
        [=, dx = s.output(0)](int64_t i) { store(dx + i, load(rstd + i) * (t(i) - h(i) * mean)); });
  });
  const Axes across = all_axes(x.rank()) & ~call.axes;
  const auto piece = [](FloatSlice s) {
    return s.fold(Sum(), [dy = s.input(0), x = s.input(1), rstd = s.input(2)](int64_t i) {
      return load(dy + i) * (load(x + i) * load(rstd + i));
    });
  };
  reduce<kFloat32>(p, across, {dy, x, rstd}, with_reduced_axes(dgamma, across), piece, Fold<Sum>());
}

}  // namespace

OPC_KERNELS(ops) {
  const char* const values = "The values: float16, bfloat16 or float32.";
  const char* const result = "The normalised values, with the shape and dtype of x.";
  const char* const rms_gamma =
      "The scale, with the last dimensions of x, and its dtype or float32. A slice spans those "
      "axes.";
  const char* const rms_rstd = "The factor of each slice, in float32. Its axes have length 1.";

  ops.add("layer_norm_v3",
          "Normalises each slice to mean 0 and variance 1, then scales and shifts it.")
      .input("x", values)
      .input("gamma", "The scale, shaped like x from begin_params_axis on: x's dtype or float32.")
      .input("beta", "The offset, with the shape and dtype of gamma.")
      .output("y", result)
      .output("mean", "The mean of each slice, with gamma's dtype. Its axes have length 1.")
      .output("rstd", "(variance + epsilon)^-0.5, with the shape and dtype of mean.")
      .attr("begin_norm_axis", 0, "A slice spans the axes from this one on.")
      .attr("begin_params_axis", 0, "gamma and beta span the axes from this one on.")
      .attr("epsilon", 1e-5, "Added to the variance.")
      .plan(plan_layer_norm_v3);

  ops.add("layer_norm_v4",
          "Normalises over the last axes to mean 0 and variance 1, then scales and shifts.")
      .input("x", values)
      .input("normalized_shape",
             "One element for each axis of a slice: int32 or int64. The values are not read.")
      .input("gamma", "The scale, shaped like a slice: x's dtype or float32. 1 if absent.",
             OPC_TENSOR_OPTIONAL)
      .input("beta", "The offset, shaped and typed as gamma is. 0 if absent.", OPC_TENSOR_OPTIONAL)
      .output("y", result)
      .output("mean", "The mean of each slice, in float32. Its axes have length 1.")
      .output("rstd", "(variance + epsilon)^-0.5, with the shape and dtype of mean.")
      .attr("epsilon", 1e-5, "Added to the variance.")
      .plan(plan_layer_norm_v4);

  ops.add("rms_norm", "Divides each slice by its root mean square, then scales it.")
      .input("x", values)
      .input("gamma", rms_gamma)
      .output("y", result)
      .output("rstd", rms_rstd)
      .attr("epsilon", 1e-6, "Added to the mean square.")
      .plan(plan_rms_norm);

  ops.add("add_rms_norm",
          "Adds two tensors and applies rms_norm to the sum.\n\n"
          "The sum is normalised in float32, before it is rounded to the dtype of the output x.")
      .input("x1", values)
      .input("x2", "The values to add, with the shape and dtype of x1.")
      .input("gamma", "The scale, with the dtype and the last dimensions of x1.")
      .output("y", "The normalised sum, with the shape and dtype of x1.")
      .output("rstd", rms_rstd)
      .output("x", "The sum, with the shape and dtype of x1.")
      .attr("epsilon", 1e-6, "Added to the mean square.")
      .plan(plan_add_rms_norm);

  ops.add("rms_norm_grad", "Carries a gradient back through rms_norm, to x and to gamma.")
      .input("dy", "The gradient of the forward output: float16, bfloat16 or float32.")
      .input("x", "The forward input, with the shape and dtype of dy.")
      .input("rstd", "The forward output rstd: float32, one element for each slice, in any shape.")
      .input("gamma", rms_gamma)
      .output("dx", "The gradient of x, with its shape and dtype.")
      .output("dgamma", "The gradient of gamma, with its shape, in float32.")
      .plan(plan_rms_norm_grad);
}

}  // namespace opc::OPC_ISA
