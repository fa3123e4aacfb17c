// The signature that CANN's reduce_* operators share: (x, axes; keep_dims, noop_with_empty_axes).
#pragma once

#include "isa/slices.h"

namespace opc::OPC_ISA {

enum class EmptyAxes { kReduceAll, kAttributeOff, kAttributeOn };

inline Op& add_over_axes(Registry& ops, const char* name, const char* summary, const char* x,
                         const char* y, EmptyAxes empty = EmptyAxes::kAttributeOn) {
  Op& op = ops.add(name, summary)
               .input("x", x)
               .input("axes",
                      "The axes to reduce, without repeats: int32 or int64. Negative ones count "
                      "from the end.",
                      OPC_TENSOR_CONST)
               .output("y", y)
               .attr("keep_dims", false, "Keeps the reduced axes, with length 1.");
  if (empty == EmptyAxes::kReduceAll) return op;
  return op.attr("noop_with_empty_axes", empty == EmptyAxes::kAttributeOn,
                 "An empty list of axes reduces nothing if true, and everything if false.");
}

// A checked call. y is viewed with its reduced axes kept.
struct OverAxes {
  OverAxes(Plan& p, DTypes allowed, DType result = kNoDType, bool has_noop = true) : x(p.input(0)) {
    require_dtype(x, allowed);
    const std::vector<int64_t> listed = p.const_ints(1);
    axes = axes_of(listed, x.rank());
    if (listed.empty() && !(has_noop && p.flag("noop_with_empty_axes"))) axes = all_axes(x.rank());
    const bool keep = p.flag("keep_dims");
    y = p.output(0, reduced_shape(x.shape, axes, keep), result ? result : x.dtype);
    if (!keep) y = with_reduced_axes(y, axes);
  }

  View x, y;
  Axes axes;
};

}  // namespace opc::OPC_ISA
