// Variances and the norms of vectors: a reduction to float32, and then a function of its result.
#include "isa/math.h"
#include "kernels/reduce/over_axes.h"
#include "kernels/reduce/shared.h"

namespace opc::OPC_ISA {
namespace {

View totals_of(Plan& p, const View& x, Axes axes) {
  return p.scratch(reduced_shape(x.shape, axes, true), kFloat32);
}

// Folds `term(element)` over each slice.
template <class Op, DTypes kSet = kFloat32, class Term>
void fold_terms(Plan& p, Axes axes, const View& x, const View& y, Term term) {
  const auto piece = [=](auto s) {
    return s.fold(Op(), [=, x = s.input(0)](int64_t at) { return term(load(x + at)); });
  };
  reduce<kSet>(p, axes, {x}, y, piece, Fold<Op>());
}

void add_squares(Plan& p, Axes axes, const View& x, const View& y) {
  fold_terms<Sum, kFloats>(p, axes, x, y, [](F32 v) { return v * v; });
}

// A fold would hold five copies of pow.
OPC_ONE_COPY F32 raised(F32 x, float exponent) { return pow(x, splat<F32>(exponent)); }

float order_of(const Plan& p, const char* attribute) {
  const float order = p.f32(attribute);
  if (!(order >= 0 || order == -kInfinity)) refuse("%s must be -inf, or at least 0", attribute);
  return order;
}

void add_norm(Plan& p, Axes axes, const View& x, const View& y, float order) {
  const auto size = [](F32 v) { return abs(v); };
  const auto nonzero = [](F32 v) { return indicator<F32>(v != 0); };
  if (order == -kInfinity) return fold_terms<Min>(p, axes, x, y, size);
  if (order == 1) return fold_terms<Sum>(p, axes, x, y, size);
  if (order == 0) return fold_terms<Sum>(p, axes, x, y, nonzero);
  const View totals = totals_of(p, x, axes);
  if (order == kInfinity) {
    fold_terms<Max>(p, axes, x, totals, size);
    map_views<kFloat32>(p, {totals}, {y}, [](F32 top) { return max(0, top); });  // of no elements
  } else if (order == 2) {
    add_squares(p, axes, x, totals);
    map_views<kFloat32>(p, {totals}, {y}, [](F32 sum) { return sqrt(sum); });
  } else {
    fold_terms<Sum>(p, axes, x, totals, [=](F32 v) { return raised(abs(v), order); });
    map_views<kFloat32>(p, {totals}, {y}, [=](F32 sum) { return raised(sum, 1 / order); });
  }
}

void plan_lp_normalize(Plan& p) {
  const View x = p.input(0);
  require_dtype(x, kFloats);
  const Axes axes =
      p.ints("axes").size ? axes_of(p.ints("axes"), x.rank()) : axes_of({-1}, x.rank());
  const View y = p.output(0, x.shape, x.dtype);
  const float order = order_of(p, "p");
  if (x.count() == 0) return;  // empty slices may be countless
  const View norms = totals_of(p, x, axes);
  add_norm(p, axes, x, norms, order);
  map_views<kFloat32>(p, {x, norms}, {y}, [least = p.f32("epsilon")](F32 v, F32 norm) {
    const F32 divisor = maximum(norm, splat<F32>(least));
    return select(divisor == 0, 0, v / divisor);
  });
}

void plan_spread(Plan& p, bool root) {
  const OverAxes call(p, kFloats, kNoDType, false);
  const View means = totals_of(p, call.x, call.axes), sums = totals_of(p, call.x, call.axes);
  add_mean(p, call.axes, call.x, means);
  const auto piece = [](FloatSlice s) {
    return s.fold(Sum(), [x = s.input(0), mean = s.input(1)](int64_t at) {
      const F32 deviation = load(x + at) - load(mean + at);
      return deviation * deviation;
    });
  };
  reduce<kFloat32>(p, call.axes, {call.x, means}, sums, piece, Fold<Sum>());
  const double count = double(slice_length(call.x.shape, call.axes));
  const double spare = count - double(p.i64("correction"));
  const float divisor = count > 0 && spare > 0 ? float(spare) : 0;
  map_views<kFloat32>(p, {sums}, {call.y},
                      [=](F32 sum) { return root ? sqrt(sum / divisor) : sum / divisor; });
}

}  // namespace

OPC_KERNELS(ops) {
  static constexpr int64_t kLastAxis[] = {-1};
  const char* const values = "The values: float16, bfloat16 or float32.";
  const char* const result = "The results, with the dtype of x.";
  const char* const order =
      "The order of the norm. inf and -inf give the extremes of abs(x), and 0 counts nonzeros.";
  const char* const correction = "Taken from the count of elements. 1 is Bessel's correction.";

  add_over_axes(ops, "reduce_sum_square", "Adds up the squares along the given axes.", values,
                result, EmptyAxes::kAttributeOff)
      .plan([](Plan& p) {
        const OverAxes call(p, kFloats);
        add_squares(p, call.axes, call.x, call.y);
      });

  add_over_axes(ops, "reduce_log_sum", "Takes the logarithm of the sum along the given axes.",
                values, result, EmptyAxes::kAttributeOff)
      .plan([](Plan& p) {
        const OverAxes call(p, kFloats);
        const View sums = totals_of(p, call.x, call.axes);
        add_sum(p, call.axes, call.x, sums);
        map_views<kFloat32>(p, {sums}, {call.y}, [](F32 sum) { return log(sum); });
      });

  add_over_axes(ops, "vector_norm",
                "Takes the norm of the elements along the given axes.\n\n"
                "They are not scaled first, so their powers may overflow.",
                values, result, EmptyAxes::kAttributeOff)
      .attr("ord", 2.0, order)
      .plan([](Plan& p) {
        const OverAxes call(p, kFloats);
        add_norm(p, call.axes, call.x, call.y, order_of(p, "ord"));
      });

  ops.add("lp_normalize", "Divides each slice by its vector_norm. A divisor of 0 gives 0.")
      .input("x", values)
      .output("y", "The result, with the shape and dtype of x.")
      .attr("axes", Default::ints(kLastAxis, 1), "The axes of a slice; the last if there are none.")
      .attr("p", 2.0, order)
      .attr("epsilon", 0.0, "The least divisor.")
      .plan(plan_lp_normalize);

  add_over_axes(ops, "variance",
                "Takes the variance along the given axes, in two passes.\n\n"
                "An empty list of axes reduces everything. No elements give NaN.",
                values, result, EmptyAxes::kReduceAll)
      .attr("correction", 1, correction)
      .plan([](Plan& p) { plan_spread(p, false); });

  add_over_axes(ops, "std", "Takes the square root of variance.", values, result,
                EmptyAxes::kReduceAll)
      .attr("correction", 1, correction)
      .plan([](Plan& p) { plan_spread(p, true); });
}

}  // namespace opc::OPC_ISA
