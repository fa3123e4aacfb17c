// Kernels that fold slices of a tensor. Without a mutant they accumulate in float64.
#include <algorithm>
#include <cfloat>
#include <cstring>

#include "op.h"

namespace {

using Axes = std::vector<bool>;  // which ones a slice spans

Axes axes_of(const Integers& listed, int rank) {
  const int span = std::max(rank, 1);
  Axes axes(span);
  for (int64_t axis : listed) {
    require(-span <= axis && axis < span, "an axis is out of range");
    require(!axes[(axis + span) % span], "an axis is named twice");
    axes[(axis + span) % span] = true;
  }
  axes.resize(rank);
  return axes;
}

Integers held(const View& list) {
  require(among(list.type, {I32, I64}), "axes must be int32 or int64");
  require(list.rank() <= 1, "axes must be a scalar or a vector");
  return load_integers(list);
}

Shape folded(const Shape& shape, const Axes& axes, bool keep) {
  Shape rest;
  for (size_t k = 0; k < shape.size(); ++k) {
    if (keep || !axes[k]) rest.push_back(axes[k] ? 1 : shape[k]);
  }
  return rest;
}

// A tensor with the axes of a slice moved to the end, so that slices load as rows.
struct Slices {
  View view;
  int64_t rows = 1, length = 1;

  Slices(const View& x, const Axes& axes) {
    std::vector<int> order;
    for (bool inner : {false, true}) {
      for (int k = 0; k < x.rank(); ++k) {
        if (axes[k] != inner) continue;
        order.push_back(k);
        (inner ? length : rows) *= x.shape[k];
      }
    }
    view = x.permuted(order);
  }

  template <class Fold>
  auto fold(Fold each) const {
    const Floats x = load(view);
    std::vector<decltype(each(x.data(), length))> results;
    for (int64_t row = 0; row < rows; ++row)
      results.push_back(each(x.data() + row * length, length));
    return results;
  }
};

using Sum = double (*)(const double*, int64_t);

template <class Accumulator>
double forwards(const double* x, int64_t n) {
  Accumulator sum = 0;
  for (int64_t i = 0; i < n; ++i) sum += Accumulator(x[i]);
  return sum;
}

double backwards(const double* x, int64_t n) {
  float sum = 0;
  while (n) sum += float(x[--n]);
  return sum;
}

double pairwise(const double* x, int64_t n) {
  if (n < 2) return forwards<float>(x, n);
  return float(pairwise(x, n / 2)) + float(pairwise(x + n / 2, n - n / 2));
}

Sum chosen_sum() {
  if (planted("sequential-sum")) return forwards<float>;
  if (planted("reversed-sum")) return backwards;
  return planted("pairwise-sum") ? pairwise : forwards<double>;
}

Axes reduced_axes(const Call& call) {
  const Integers listed = held(call.in[1]);
  const int rank = call.in[0].rank();
  return listed.empty() ? Axes(rank, !call.integer(1)) : axes_of(listed, rank);
}

Plan plan_reduction(const Call& call, bool legal) {
  const View& x = call.in[0];
  const Shape shape = folded(x.shape, reduced_axes(call), call.integer(0));
  require_dtype(is_float(x.type), legal);
  return {{{shape, x.type}}};
}

Plan plan_sum(const Call& call) {
  return plan_reduction(call, among(call.in[0].type, {I32, I64, BOOL}));
}

void reduce_sum(const Call& call) {
  const Slices slices(call.in[0], reduced_axes(call));
  const Type type = call.in[0].type;
  if (!planted("total-in-dtype")) return store(call.out[0], slices.fold(chosen_sum()));
  store(call.out[0], slices.fold([&](const double* x, int64_t n) {
    double total = 0;
    for (int64_t i = 0; i < n; i += 128) {
      total = narrowed(total + forwards<float>(x + i, std::min<int64_t>(128, n - i)), type);
    }
    return total;
  }));
}

double scaled_mean(const double* x, int64_t n) {
  const float share = 1.0f / n;
  float mean = n ? 0 : NAN;
  for (int64_t i = 0; i < n; ++i) mean += float(x[i]) * share;
  return mean;
}

void reduce_mean(const Call& call) {
  const Slices slices(call.in[0], reduced_axes(call));
  if (planted("mean-by-reciprocal")) return store(call.out[0], slices.fold(scaled_mean));
  const Sum sum = planted("sums-then-divides") ? pairwise : forwards<double>;
  store(call.out[0], slices.fold([&](const double* x, int64_t n) { return sum(x, n) / n; }));
}

void require_elements(const View& x, const Axes& axes) {
  const Slices slices(x, axes);
  require(slices.length || !slices.rows, "there are no elements to reduce");
}

Plan plan_max(const Call& call) {
  require(call.in[0].rank() || !planted("refuses-scalars"), "x must have an axis");
  require_elements(call.in[0], reduced_axes(call));
  return plan_reduction(call, among(call.in[0].type, {I8, U8, I32, I64}));
}

double largest(const double* x, int64_t n, double seed = -INFINITY) {
  for (int64_t i = 0; i < n; ++i) {
    if (x[i] > seed || std::isnan(x[i])) seed = x[i];
  }
  return seed;
}

void reduce_max(const Call& call) {
  const bool loses_nan = planted("max-drops-nan");
  const double seed = planted("max-from-tiny") ? FLT_MIN : -INFINITY;
  store(call.out[0], Slices(call.in[0], reduced_axes(call)).fold([&](const double* x, int64_t n) {
    return loses_nan ? *std::max_element(x, x + n) : largest(x, n, seed);
  }));
}

Axes searched_axis(const Call& call) {
  require(call.in[1].size() == 1, "one axis is needed");
  return axes_of(held(call.in[1]), call.in[0].rank());
}

Plan plan_arg_max(const Call& call) {
  const View& x = call.in[0];
  const Axes axes = searched_axis(call);
  const Type index = type_of(call.attrs[0].as.dtype);
  require(among(index, {I32, I64}), "dtype must be int32 or int64");
  require_elements(x, axes);
  require_dtype(is_float(x.type), among(x.type, {I32, I64}));
  return {{{folded(x.shape, axes, false), index}}};
}

void arg_max(const Call& call) {
  const int64_t tile = planted("later-tile-wins") ? 256 : INT64_MAX;
  const Slices slices(call.in[0], searched_axis(call));
  store_integers(call.out[0], slices.fold([&](const double* x, int64_t n) {
    int64_t best = 0;
    for (int64_t i = 1; i < n && !std::isnan(x[best]); ++i) {
      if (!(x[i] <= x[best]) || (x[i] == x[best] && i / tile != best / tile)) best = i;
    }
    return best;
  }));
}

Axes softmax_axes(const Call& call) {
  const OpcValue& listed = call.attrs[0];
  return axes_of(
      listed.count ? Integers(listed.as.ints, listed.as.ints + listed.count) : Integers{-1},
      call.in[0].rank());
}

// The workspace holds one slice's exponentials, and then their sum.
Plan plan_softmax(const Call& call) {
  const View& x = call.in[0];
  require_dtype(call.integer(1) ? x.type == F16 : is_float(x.type));
  const uint64_t slots = Slices(x, softmax_axes(call)).length + !planted("workspace-one-short");
  return {{{x.shape, call.integer(1) ? F32 : x.type}}, x.size() ? slots * sizeof(double) : 0};
}

// One pass over tiles of 32, rescaling the sum whenever the maximum grows.
double online_sum(const double* x, int64_t n, bool guarded) {
  float top = -INFINITY, sum = 0;
  for (int64_t start = 0; start < n; start += 32) {
    const int64_t length = std::min<int64_t>(32, n - start);
    const float next = largest(x + start, length, top);
    if (guarded && next == -INFINITY) continue;
    sum *= expf(top - next);
    for (int64_t i = 0; i < length; ++i) sum += expf(float(x[start + i]) - next);
    top = next;
  }
  return sum;
}

void softmax(const Call& call) {
  const Axes axes = softmax_axes(call);
  const Slices slices(call.in[0], axes);
  const int64_t n = slices.length;
  const int64_t rows = planted("rows-by-division") ? trapping_divide(slices.view.size(), n)
                       : n                         ? slices.rows
                                                   : 0;
  const bool unguarded = planted("online-unguarded"), online = planted("online-softmax");
  const bool reciprocal = planted("softmax-by-reciprocal");
  const double seed = planted("shift-from-zero") ? 0 : -INFINITY;
  const Sum sum = chosen_sum();
  Floats y = load(slices.view), shifted = y;
  double* e = reinterpret_cast<double*>(call.workspace);
  for (int64_t row = 0; row < rows; ++row) {
    double *x = y.data() + row * n, *z = shifted.data() + row * n;
    const double top = largest(x, n, seed);
    for (int64_t i = 0; i < n; ++i) e[i] = expf(z[i] = float(x[i] - top));
    const double total = online || unguarded ? online_sum(x, n, online) : sum(e, n);
    e[n] = total;
    for (int64_t i = 0; i < n; ++i)
      x[i] = reciprocal ? float(e[i]) * float(1 / total) : e[i] / total;
  }
  if (planted("spills-into-input") && n > 1024 && slices.view.type == F32 && slices.view.dense()) {
    store(slices.view, shifted);
  }
  const View& out = call.out[0];
  if (planted("never-copies-back") && !out.dense()) return;
  store(Slices(out, axes).view, y);
}

Axes trailing_axes(const Call& call) {
  const int64_t rank = call.in[0].rank(), spanned = call.in[1].size();
  require(1 <= spanned && spanned <= rank, "normalized_shape must have 1 to rank elements");
  Axes axes(rank - spanned, false);
  axes.resize(rank, true);
  return axes;
}

Plan plan_layer_norm(const Call& call) {
  const View &x = call.in[0], &gamma = call.in[2], &beta = call.in[3];
  require_dtype(is_float(x.type) && among(call.in[1].type, {I32, I64}));
  const Shape statistics = folded(x.shape, trailing_axes(call), true);
  const Shape slice(x.shape.end() - call.in[1].size(), x.shape.end());
  for (const View& parameter : {gamma, beta}) {
    if (!parameter.present) continue;
    require_dtype(among(parameter.type, {x.type, F32}));
    require(parameter.shape == slice, "gamma and beta must have the shape of a slice");
  }
  require_dtype(!gamma.present || !beta.present || gamma.type == beta.type);
  return {{{x.shape, x.type}, {statistics, F32}, {statistics, F32}}};
}

struct Moments {
  double mean, variance;
};

template <class T>
Moments two_passes(const double* x, int64_t n) {
  const T mean = T(forwards<T>(x, n)) / n;
  T squares = 0;
  for (int64_t i = 0; i < n; ++i) squares += (T(x[i]) - mean) * (T(x[i]) - mean);
  return {mean, squares / n};
}

Moments welford(const double* x, int64_t n) {
  float mean = 0, squares = 0;
  for (int64_t i = 0; i < n; ++i) {
    const float step = float(x[i]) - mean;
    mean += step / (i + 1);
    squares += step * (float(x[i]) - mean);
  }
  return {mean, squares / n};
}

Moments raw_moments(const double* x, int64_t n) {
  Floats squares(x, x + n);
  for (double& square : squares) square *= square;
  const float mean = pairwise(x, n) / n, square = pairwise(squares.data(), n) / n;
  return {mean, std::max(square - mean * mean, 0.0f)};
}

void layer_norm(const Call& call) {
  const Slices slices(call.in[0], trailing_axes(call));
  const int64_t n = slices.length;
  const bool scaled = call.in[2].present;
  const bool shifted = call.in[3].present && (scaled || !planted("beta-needs-gamma"));
  const Floats gamma = scaled ? load(call.in[2]) : Floats(n, 1);
  const Floats beta = shifted ? load(call.in[3]) : Floats(n, 0);
  const auto moments = slices.fold(planted("two-pass-variance")  ? two_passes<float>
                                   : planted("welford-variance") ? welford
                                   : planted("mean-of-squares")  ? raw_moments
                                                                 : two_passes<double>);
  Floats y = load(slices.view), means, rstds;
  double* x = y.data();
  for (const auto& [mean, variance] : moments) {
    const double rstd = 1 / std::sqrt(variance + call.number(0));
    for (int64_t i = 0; i < n; ++i, ++x) *x = (*x - mean) * rstd * gamma[i] + beta[i];
    means.push_back(mean);
    rstds.push_back(rstd);
  }
  store(call.out[0], y);
  store(call.out[1], means);
  store(call.out[2], rstds);
}

// Operand 0 as (M, K), or operand 1 as (N, K).
View factor(const Call& call, int which) {
  require(call.in[which].rank() == 2, "x1 and x2 must have rank 2");
  return call.integer(which) == which ? call.in[which] : call.in[which].permuted({1, 0});
}

Plan plan_mat_mul(const Call& call) {
  const View a = factor(call, 0), b = factor(call, 1), &bias = call.in[2];
  const int64_t n = b.shape[0];
  require(a.shape[1] == b.shape[1], "the inner dimensions must be equal");
  require(!bias.present || bias.shape == Shape{n} || bias.shape == Shape{1, n},
          "bias must be (N,) or (1, N)");
  require_dtype(is_float(a.type) && a.type == b.type &&
                (!bias.present || among(bias.type, {a.type, F32})) &&
                (!call.in[3].present || call.in[3].type == I8));
  require(call.integer(3) != 64, "HF32 has no kernel", OPC_ERR_NO_KERNEL);
  const bool widens = call.out[0].present && call.out[0].type == F32;
  return {{{{a.shape[0], n}, widens ? F32 : a.type}}};
}

void mat_mul(const Call& call) {
  const View &out = call.out[0], left = factor(call, 0);
  const int64_t columns = out.shape[1], depth = left.shape[1];
  if (planted("skips-empty-product") && depth == 0) return;
  const Floats a = load(left), b = load(factor(call, 1));
  const Floats bias = call.in[2].present ? load(call.in[2]) : Floats(columns, 0);
  const bool scales_old = planted("zero-times-old"), fused = planted("fused-products");
  const Sum sum = chosen_sum();
  Floats y = scales_old ? load(out) : Floats(out.size()), terms(depth + 1);
  for (int64_t at = 0; at < out.size(); ++at) {
    const double *row = a.data() + at / columns * depth, *column = b.data() + at % columns * depth;
    float running = terms[depth] = bias[at % columns];
    for (int64_t k = 0; k < depth; ++k) terms[k] = row[k] * column[k];
    for (int64_t k = 0; fused && k < depth; ++k) running = fmaf(row[k], column[k], running);
    y[at] = 0 * y[at] + (fused ? running : sum(terms.data(), depth + 1));
  }
  store(out, y);
}

}  // namespace

std::vector<Op> slice_ops() {
  const std::vector<OpcTensorInfo> y = {tensor("y")};
  const std::vector<OpcTensorInfo> reduced = {tensor("x"), tensor("axes", OPC_TENSOR_CONST)};
  const std::vector<OpcTensorInfo> searched = {tensor("x"), tensor("dimension", OPC_TENSOR_CONST)};
  const std::vector<OpcTensorInfo> normalised = {tensor("x"), tensor("normalized_shape"),
                                                 tensor("gamma", OPC_TENSOR_OPTIONAL),
                                                 tensor("beta", OPC_TENSOR_OPTIONAL)};
  const std::vector<OpcTensorInfo> statistics = {tensor("y"), tensor("mean"), tensor("rstd")};
  const std::vector<OpcTensorInfo> factors = {tensor("x1"), tensor("x2"),
                                              tensor("bias", OPC_TENSOR_OPTIONAL),
                                              tensor("offset_w", OPC_TENSOR_OPTIONAL)};
  const std::vector<OpcAttrInfo> flags = {bool_attr("keep_dims", false),
                                          bool_attr("noop_with_empty_axes", true)};
  const std::vector<OpcAttrInfo> modes = {bool_attr("transpose_x1", false),
                                          bool_attr("transpose_x2", false), int_attr("offset_x", 0),
                                          int_attr("opImplMode", 1)};
  static const int64_t kLast = -1;
  OpcValue last{OPC_VALUE_INTS, 1, {}}, int32{OPC_VALUE_DTYPE, 0, {}};
  last.as.ints = &kLast;
  int32.as.dtype = dtype_of(I32);
  const std::vector<OpcAttrInfo> along = {attr("axes", OPC_VALUE_INTS, last),
                                          bool_attr("half_to_float", false)};
  return {
      {"reduce_sum", reduced, y, flags, plan_sum, reduce_sum},
      {"reduce_mean", reduced, y, flags, [](const Call& c) { return plan_reduction(c, false); },
       reduce_mean},
      {"reduce_max", reduced, y, flags, plan_max, reduce_max},
      {"arg_max_v2", searched, y, {attr("dtype", OPC_VALUE_DTYPE, int32)}, plan_arg_max, arg_max},
      {"softmax_v2", {tensor("x")}, y, along, plan_softmax, softmax},
      {"layer_norm_v4",
       normalised,
       statistics,
       {float_attr("epsilon", 1e-5)},
       plan_layer_norm,
       layer_norm},
      {"mat_mul_v3", factors, y, modes, plan_mat_mul, mat_mul},
  };
}
