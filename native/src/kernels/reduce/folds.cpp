#include "kernels/reduce/over_axes.h"
#include "kernels/reduce/shared.h"

namespace opc::OPC_ISA {
namespace {

constexpr DTypes kNumbers = kFloats | kInt8 | kUInt8 | kInt32 | kInt64;

template <class Op>
void fold(Plan& p, const OverAxes& call) {
  const Fold<Op> functor;
  const SliceLoop first = slice_loop<kNumbers>(call.y.dtype, functor);
  add_reduction(p, call.axes, {call.x}, call.y, first,
                slice_loop<kNumbers>(first.total_dtype, functor));
}

template <class Op>
void plan_extreme(Plan& p) {
  const OverAxes call(p, kNumbers);
  require_elements(call.x, call.axes);
  fold<Op>(p, call);
}

// Looks for an element whose truth is kSought. Pieces answer in the same terms, as 0 or 1.
template <bool kSought, DTypes kAllowed>
void plan_search(Plan& p) {
  const OverAxes call(p, kAllowed, kBool, false);
  const auto search = [](auto s) {
    const auto found = s.fold(Sum(), [x = s.input(0)](int64_t at) {
      const auto v = load(x + at);
      return indicator<std::decay_t<decltype(v)>>(kSought ? v != 0 : v == 0);
    });
    return indicator<std::decay_t<decltype(found)>>(kSought ? found != 0 : found == 0);
  };
  const SliceLoop loop = slice_loop<kFloat32 | kInt32>(call.x.dtype, search);
  add_reduction(p, call.axes, {call.x}, call.y, loop, loop);
}

}  // namespace

void add_sum(Plan& plan, Axes axes, const View& x, const View& y) {
  const Fold<Sum> functor;
  add_reduction(plan, axes, {x}, y, slice_loop<kNumbers>(x.dtype, functor),
                slice_loop<kNumbers>(kFloat32, functor));
}

void add_mean(Plan& plan, Axes axes, const View& x, const View& y) {
  reduce_terms(plan, axes, {x}, y, slice_length(x.shape, axes),
               [](auto s) { return [x = s.input(0)](int64_t i) { return load(x + i); }; });
}

OPC_KERNELS(ops) {
  const char* const numbers =
      "The values: float16, bfloat16, float32, int8, uint8, int32 or int64.";

  add_over_axes(ops, "reduce_sum",
                "Adds up the elements along the given axes.\n\n"
                "Floats are accumulated in float32, and integers wrap. No elements give 0.",
                "The values: float16, bfloat16, float32, int32, int64 or bool.",
                "The sums, with the dtype of x, or int64 for bool.")
      .plan([](Plan& p) {
        const DType result = p.input(0).dtype == kBool ? kInt64 : kNoDType;
        fold<Sum>(p, {p, kFloats | kInt32 | kInt64 | kBool, result});
      });

  add_over_axes(ops, "reduce_mean",
                "Averages the elements along the given axes.\n\n"
                "The sum does not overflow on the way. No elements give NaN.",
                "The values: float16, bfloat16 or float32.", "The means, with the dtype of x.")
      .plan([](Plan& p) {
        const OverAxes call(p, kFloats);
        add_mean(p, call.axes, call.x, call.y);
      });

  add_over_axes(ops, "reduce_prod",
                "Multiplies the elements along the given axes.\n\n"
                "Integers wrap, and bools are combined with AND. No elements give 1.",
                "The values: float16, bfloat16, float32, int8, uint8, int32, int64 or bool.",
                "The products, with the dtype of x.")
      .plan([](Plan& p) { fold<Product>(p, {p, kNumbers | kBool}); });

  add_over_axes(ops, "reduce_max",
                "Takes the largest element along the given axes.\n\nA NaN among them gives NaN.",
                numbers, "The largest elements, with the dtype of x.")
      .plan(plan_extreme<Max>);

  add_over_axes(ops, "reduce_min",
                "Takes the smallest element along the given axes.\n\nA NaN among them gives NaN.",
                numbers, "The smallest elements, with the dtype of x.")
      .plan(plan_extreme<Min>);

  add_over_axes(ops, "reduce_all",
                "Tells whether every element along the given axes is nonzero.\n\n"
                "NaN is nonzero. No elements give true. An empty list of axes reduces everything.",
                "The values: float16, bfloat16, float32 or bool.", "The answers, as bool.",
                EmptyAxes::kReduceAll)
      .plan(plan_search<false, kFloats | kBool>);

  add_over_axes(ops, "reduce_any",
                "Tells whether some element along the given axes is nonzero.\n\n"
                "NaN is nonzero. No elements give false. An empty list of axes reduces everything.",
                "The values: float32 or bool.", "The answers, as bool.", EmptyAxes::kReduceAll)
      .plan(plan_search<true, kFloat32 | kBool>);
}

}  // namespace opc::OPC_ISA
