#include "isa/math.h"
#include "kernels/reduce/over_axes.h"
#include "kernels/reduce/shared.h"

namespace opc::OPC_ISA {
namespace {

// A NaN that the maximum loses still reaches every result, through the sum.
using QuickMax = Extreme<true, false>;

F32 sum_of_exponentials(FloatSlice s, F32 top) {
  return s.fold(Sum(),
                [=, x = s.input(0)](int64_t i) { return exp_nonpositive(load(x + i) - top); });
}

void softmax(FloatSlice s) {
  const F32 top = s.fold(QuickMax());
  float* const y = s.output(0);
  const F32 scale = 1 / s.fold(Sum(), [=, x = s.input(0)](int64_t i) {
    const F32 e = exp_nonpositive(load(x + i) - top);
    store(y + i, e);
    return e;
  });
  s.each([=](int64_t i) { store(y + i, load(y + i) * scale); });
}

// How many elements equal `top`, less one.
F32 ties(FloatSlice s, F32 top) {
  const float* const x = s.input(0);
  return s.fold(Sum(), [=](int64_t i) { return select(load(x + i) == top, splat<F32>(1), 0); }) - 1;
}

// The largest term stays out of the sum, since its 1 would swamp a log-probability near zero.
F32 sum_of_others(FloatSlice s, F32 top) {
  const float *const x = s.input(0), *const next = x + (s.abreast() ? 0 : s.length());
  return ties(s, top) + s.fold(Sum(), [=](int64_t i) {
    __builtin_prefetch(next + i);  // the search for its top has no arithmetic to hide a wait behind
    const F32 z = load(x + i) - top;
    return select(z == 0, 0, exp_nonpositive(z));
  });
}

void log_softmax(FloatSlice s) {
  const float* const x = s.input(0);
  const F32 top = s.fold(QuickMax()), log_sum = log1p(sum_of_others(s, top));
  s.each([=, y = s.output(0)](int64_t i) { store(y + i, (load(x + i) - top) - log_sum); });
}

// It merges its own partial results too.
F32 log_sum_exp(FloatSlice s) {
  const F32 top = s.fold(Max());
  return select(abs(top) < kInfinity, top + log(sum_of_exponentials(s, top)), top);
}

template <class S>
void softmax_grad(S s) {
  const auto *p = s.input(0), *g = s.input(1);
  const F32 dot = s.fold(Sum(), [=](int64_t i) { return load(p + i) * load(g + i); });
  s.each([=, y = s.output(0)](int64_t i) { store(y + i, load(p + i) * (load(g + i) - dot)); });
}

template <class S>
void log_softmax_grad(S s) {
  const F32 sum = s.fold(Sum());
  s.each([=, g = s.input(0), x = s.input(1), y = s.output(0)](int64_t i) {
    store(y + i, mul_add(exp(load(x + i)), -sum, load(g + i)));
  });
}

// A checked call: inputs of one shape and dtype, and the axes in an attribute.
struct Along {
  Along(Plan& p, const char* attribute, DType result = kNoDType) : inputs(p.inputs()) {
    const DType dtype = same_dtype(inputs, kFloats);
    const Shape shape = same_shape(inputs);
    const Span<int64_t> listed = p.ints(attribute);
    axes = listed.size ? axes_of(listed, shape.rank) : axes_of({-1}, shape.rank);
    y = p.output(0, shape, result ? result : dtype);
  }

  template <DTypes kSet = kFloat32, class F>
  void whole(Plan& p, F functor) const {
    map_slices<kSet>(p, {axes, inputs, {y}, {}}, functor);
  }

  // Gives y = last(x - top, of_rest(rest)), or runs the functor if the slices need no cutting.
  template <class F, class OfRest, class Last>
  void exponential(Plan& p, F functor, OfRest of_rest, Last last) const {
    if (!worth_cutting(y.shape, axes)) return whole(p, functor);
    const auto [top, rest] = add_exponentials(p, axes, inputs[0]);
    map_views<kFloat32>(p, {rest}, {rest}, of_rest);
    map_views<kFloat32>(p, {inputs[0], top, rest}, {y},
                        [=](F32 x, F32 largest, F32 other) { return last(x - largest, other); });
  }

  std::vector<View> inputs;
  Axes axes;
  View y;
};

void plan_softmax(Plan& p) {
  if (p.flag("half_to_float")) require_dtype(p.input(0), kFloat16);
  const Along call(p, "axes", p.flag("half_to_float") ? kFloat32 : kNoDType);
  call.exponential(
      p, [](auto s) { softmax(s); }, [](F32 rest) { return 1 / (1 + rest); },
      [](F32 z, F32 scale) { return exp_nonpositive(z) * scale; });
}

void plan_log_softmax(Plan& p) {
  Along(p, "axes").exponential(
      p, [](auto s) { log_softmax(s); }, [](F32 rest) { return log1p(rest); },
      [](F32 z, F32 log_sum) { return z - log_sum; });
}

}  // namespace

Exponentials add_exponentials(Plan& plan, Axes axes, const View& x) {
  const Pieces pieces(plan, x.shape, axes, 2, kFloat32);
  const auto measure = [](FloatSlice s) {
    // A piece of nothing but -inf must add 0 to its slice, not NaN.
    const F32 top = max(s.fold(QuickMax()), std::numeric_limits<float>::lowest());
    s.set_total(0, top);
    s.set_total(1, sum_of_others(s, top));
  };
  pieces.measure(plan, {x}, slice_loop<kFloat32>(x.dtype, measure));
  if (pieces.count() == 1) return {pieces.total(0), pieces.total(1)};
  const Shape shape = reduced_shape(x.shape, axes, true);
  const Exponentials merged{plan.scratch(shape, kFloat32), plan.scratch(shape, kFloat32)};
  const auto merge = [](FloatSlice s) {
    const F32 top = s.fold(QuickMax());
    s.set_total(0, top);
    s.set_total(1, ties(s, top) + s.fold(Sum(), [=](int64_t i) {
      const F32 z = load(s.input(0) + i) - top, rest = load(s.input(1) + i);
      return select(z == 0, rest, (1 + rest) * exp_nonpositive(z));
    }));
  };
  map_slices<kFloat32>(
      plan, {axes, {pieces.total(0), pieces.total(1)}, {}, {merged.top, merged.rest}}, merge);
  return merged;
}

OPC_KERNELS(ops) {
  static constexpr int64_t kLast[] = {-1};
  const Default last = Default::ints(kLast, 1);
  const char* const axes = "The axes that make up a slice. An empty list means the last axis.";

  ops.add("softmax_v2",
          "Turns each slice into probabilities in proportion to exp(x).\n\n"
          "A slice that holds NaN or +inf, or nothing but -inf, becomes all NaN.")
      .input("x", "The logits: float16, bfloat16 or float32.")
      .output("y", "The probabilities, with the shape of x, and its dtype unless half_to_float.")
      .attr("axes", last, axes)
      .attr("half_to_float", false, "Gives float32. x must then be float16.")
      .plan(plan_softmax);

  ops.add("log_softmax_v2",
          "Takes the logarithm of the softmax of each slice.\n\n"
          "A slice that holds NaN or +inf, or nothing but -inf, becomes all NaN.")
      .input("logits", "The logits: float16, bfloat16 or float32.")
      .output("logsoftmax", "The log-probabilities, with the shape and dtype of logits.")
      .attr("axes", last, axes)
      .plan(plan_log_softmax);

  ops.add("softmax_grad", "Carries a gradient back through softmax_v2.")
      .input("softmax", "The forward output: float16, bfloat16 or float32.")
      .input("grad_softmax", "Its gradient, with the shape and dtype of softmax.")
      .output("grad_x", "The gradient of the forward input, with the shape and dtype of softmax.")
      .attr("axes", last, axes)
      .plan([](Plan& p) { Along(p, "axes").whole<kFloats>(p, [](auto s) { softmax_grad(s); }); });

  ops.add("log_softmax_grad", "Carries a gradient back through log_softmax_v2.")
      .input("grad", "The gradient of the forward output: float16, bfloat16 or float32.")
      .input("x", "The forward output, with the shape and dtype of grad.")
      .output("y", "The gradient of the forward input, with the shape and dtype of grad.")
      .attr("axis", last, axes)
      .plan(
          [](Plan& p) { Along(p, "axis").whole<kFloats>(p, [](auto s) { log_softmax_grad(s); }); });

  add_over_axes(ops, "reduce_log_sum_exp",
                "Takes the logarithm of the sum of exponentials along the given axes.\n\n"
                "Nothing overflows on the way. No elements give -inf.",
                "The values: float16, bfloat16 or float32.", "The results, with the dtype of x.",
                EmptyAxes::kAttributeOff)
      .plan([](Plan& p) {
        const OverAxes call(p, kFloats);
        const auto functor = [](FloatSlice s) { return log_sum_exp(s); };
        reduce<kFloat32>(p, call.axes, {call.x}, call.y, functor, functor);
      });
}

}  // namespace opc::OPC_ISA
