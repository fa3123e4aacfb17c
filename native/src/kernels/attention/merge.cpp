// Joins the results of attention over several parts of the keys.
#include <cmath>

#include "isa/math.h"
#include "isa/slices.h"

namespace opc::OPC_ISA {
namespace {

void plan_merge(Plan& p) {
  const View o = p.input(0), lse = p.input(1);
  require_dtype(o, kFloats);
  require_dtype(lse, kFloat32);
  if (o.rank() != 4) refuse("o has rank %d, but must have rank 4", o.rank());
  require_shape(lse, {o.shape[0], o.shape[1], o.shape[2]});
  const float base = p.f32("base");
  if (!(base > 1 && base < kInfinity)) refuse("base (%g) must be above 1 and finite", base);
  const float nats = base == float(M_E) ? 1 : std::log(base);
  const View merged = p.output(0, {o.shape[1], o.shape[2], o.shape[3]}, o.dtype);
  if (merged.count() == 0 && !p.wants(1)) return;
  const View merged_lse = p.output(1, {o.shape[1], o.shape[2]}, kFloat32);
  const View weights = p.scratch(lse.shape, kFloat32);
  constexpr Axes kParts = 1;
  map_slices<kFloat32>(
      p, {kParts, {lse}, {weights}, {merged_lse.insert_axis(0)}}, [=](FloatSlice s) {
        const F32 largest = s.fold(Max());
        const auto empty = largest == -kInfinity;
        const F32 top = select(empty, 0, largest);
        s.each([=, from = s.input(0), to = s.output(0)](int64_t at) {
          store(to + at, exp_nonpositive((load(from + at) - top) * nats));
        });
        float* const each = s.output(0);
        const F32 total = s.fold(Sum(), [=](int64_t at) { return load(each + at); });
        s.each([=](int64_t at) { store(each + at, select(empty, 0, load(each + at) / total)); });
        return top + log(total) / nats;
      });
  const auto piece = [](FloatSlice s) {
    return s.fold(Sum(), [o = s.input(0), weight = s.input(1)](int64_t at) {
      return load(o + at) * load(weight + at);
    });
  };
  reduce<kFloat32>(p, kParts, {o, weights.insert_axis(3)}, merged.insert_axis(0), piece,
                   Fold<Sum>());
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("merge_attention_states",
          "Merges attention over disjoint sets of keys into attention over them all.\n\n"
          "A part with an lse of -inf has no weight. If none has any, the result is zeros.")
      .input("o", "The output for each part, [N, T, H, Dv]: float16, bfloat16 or float32.")
      .input("lse", "Its log-sum-exp, [N, T, H], in float32.")
      .output("merged", "[T, H, Dv], with the dtype of o.")
      .output("merged_lse", "[T, H], in float32.", OPC_TENSOR_OPTIONAL)
      .attr("base", M_E, "That of the logarithm in lse.")
      .plan(plan_merge);
}

}  // namespace opc::OPC_ISA
