// pad and tile, which copy x into the output and then grow it there, axis by axis.
#include <algorithm>

#include "kernels/movement/moving.h"

namespace opc::OPC_ISA {
namespace {

// Fills `y` along an axis past its first `filled` elements, which repeat every `period`. Each copy
// takes as many whole periods as there are, so the steps grow with the logarithm of the length.
void repeat_on(Plan& p, const View& y, int axis, int64_t filled, int64_t period) {
  if (period == 1) {
    return copy(p, y.slice(axis, filled - 1, 1), y.slice(axis, filled, y.shape[axis] - filled));
  }
  while (filled < y.shape[axis]) {
    const int64_t reach = filled / period * period;
    const int64_t length = std::min(reach, y.shape[axis] - filled);
    copy(p, y.slice(axis, filled - reach, length), y.slice(axis, filled, length));
    filled += length;
  }
}

// The like for any mode of pad. `fill` is the constant.
void pad_end(Plan& p, const View& y, int axis, int64_t filled, const View& fill) {
  const int64_t missing = y.shape[axis] - filled;
  if (missing == 0) return;
  if (p.is("mode", "constant")) return copy(p, fill, y.slice(axis, filled, missing));
  if (p.is("mode", "edge") || filled == 1) return repeat_on(p, y, axis, filled, 1);
  if (p.is("mode", "wrap")) return repeat_on(p, y, axis, filled, filled);
  const int64_t mirrored = std::min(missing, filled - 1);
  copy(p, y.slice(axis, filled - 1 - mirrored, mirrored).flip(axis),
       y.slice(axis, filled, mirrored));
  repeat_on(p, y, axis, filled + mirrored, 2 * (filled - 1));
}

void plan_pad(Plan& p) {
  View x = moved_input(p);
  if (p.has(2)) same_dtype({x, p.input(2)}, kMoved);
  const std::vector<int64_t> amounts = p.const_ints(1);
  const int rank = x.rank();
  if (int(amounts.size()) != 2 * rank) refuse("paddings must hold %d values", 2 * rank);
  const bool paired = p.flag("paddings_contiguous"), constant = p.is("mode", "constant");
  Shape shape;
  int64_t starts[kMaxRank] = {};  // of what is kept of x, in y
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t before = amounts[paired ? 2 * axis : axis];
    const int64_t after = amounts[paired ? 2 * axis + 1 : rank + axis];
    shape.push_back(checked_size(WideSize(x.shape[axis]) + before + after));
    const WideSize kept =
        WideSize(x.shape[axis]) + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
    if (kept > 0) {
      starts[axis] = std::max<int64_t>(before, 0);
      x = x.slice(axis, starts[axis] - before, int64_t(kept));
    } else if (constant || std::max(before, after) <= 0) {
      x = x.slice(axis, 0, 0);
    } else {
      refuse("paddings leaves axis %d no element to repeat", axis);
    }
  }
  const View fill = p.has(2) ? p.input(2).first() : zero_of(p, x.dtype);
  const View y = p.output(0, shape, x.dtype);
  if (y.count() == 0) return;
  if (x.count() == 0) return copy(p, fill, y);

  // The part of y that is whole from the axis `from` on, and holds just x along the others.
  const auto whole_from = [&](int from) {
    View part = y;
    for (int axis = 0; axis < from; ++axis) part = part.slice(axis, starts[axis], x.shape[axis]);
    return part;
  };
  copy(p, x, whole_from(rank));
  for (int axis = rank - 1; axis >= 0; --axis) {
    const View part = whole_from(axis);
    const int64_t start = starts[axis], kept = x.shape[axis];
    pad_end(p, part.slice(axis, start, shape[axis] - start), axis, kept, fill);
    pad_end(p, part.slice(axis, 0, start + kept).flip(axis), axis, kept, fill);
  }
}

void plan_tile(Plan& p) {
  View x = moved_input(p);
  const std::vector<int64_t> counts = p.const_ints(1);
  while (x.rank() < int(counts.size())) x = x.insert_axis(0);
  const int rank = x.rank(), unlisted = rank - int(counts.size());
  Shape shape = x.shape;
  for (int axis = unlisted; axis < rank; ++axis) {
    shape[axis] = checked_size(WideSize(checked_size(counts[axis - unlisted])) * shape[axis]);
  }
  const View y = p.output(0, shape, x.dtype);
  if (y.count() == 0) return;
  View part = y;
  part.shape = x.shape;
  copy(p, x, part);
  for (int axis = rank - 1; axis >= 0; --axis) {
    part.shape[axis] = shape[axis];
    repeat_on(p, part, axis, x.shape[axis], x.shape[axis]);
  }
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("pad",
          "Adds elements at the ends of each axis of x.\n\n"
          "A negative amount crops, and the modes repeat only what is kept.")
      .input("x", kMovedInput)
      .input("paddings", "The amounts before and after each axis: int32 or int64.",
             OPC_TENSOR_CONST)
      .input("constant_values", "The constant, in the dtype of x; 0 by default.",
             OPC_TENSOR_OPTIONAL)
      .output("y", "The padded copy.")
      .attr("mode", "constant", "What fills the new places.", "constant,reflect,edge,wrap")
      .attr("paddings_contiguous", true,
            "paddings has a pair for each axis. If false, all the amounts before come first.")
      .plan(plan_pad);

  ops.add("tile", "Lays copies of x side by side.")
      .input("x", kMovedInput)
      .input("multiples", "How many along each axis: int32 or int64.", OPC_TENSOR_CONST)
      .output("y", "The copies.")
      .plan(plan_tile);
}

}  // namespace opc::OPC_ISA
