// Operators that keep some elements in their places, and replace the others.
#include <algorithm>

#include "isa/elementwise.h"
#include "kernels/movement/moving.h"

namespace opc::OPC_ISA {
namespace {

void fill_masked(Plan& p, const View& x, const View& mask, const View& value, const View& y) {
  const auto f = [](auto kept, auto marks, auto fill) { return select(marks != 0, fill, kept); };
  map_views<compute_types(kWidelyMoved)>(p, {x, mask, value}, {y}, f);
}

// The mask has one bool for each diagonal, and each row sees it moved on by one.
template <bool kLower>
void plan_triangle(Plan& p) {
  const View x = moved_input(p, 0, kWidelyMoved);
  if (x.rank() < 2) refuse("x must have rank 2 or more");
  const View y = p.output(0, x.shape, x.dtype);
  if (y.count() == 0) return;
  const int64_t rows = x.shape[x.rank() - 2], columns = x.shape[x.rank() - 1];
  const int64_t diagonals = rows + columns - 1;
  const int64_t below =
      int64_t(std::clamp<WideSize>(WideSize(p.i64("diagonal")) + rows - 1 + kLower, 0, diagonals));
  const View marks = p.scratch({diagonals}, kBool);
  p.step([=](const Run& r) {
    __builtin_memset(r.data(marks), !kLower, below);
    __builtin_memset(r.data(marks) + below, kLower, diagonals - below);
  });
  View mask = marks.slice(0, rows - 1, columns).insert_axis(0);
  mask.shape[0] = rows;
  mask.strides[0] = -1;
  fill_masked(p, x, mask, zero_of(p, x.dtype), y);
}

Op& triangle(Registry& ops, const char* name, const char* summary) {
  return ops.add(name, summary)
      .input("x", kWidelyMovedInput)
      .output("y", "x, with +0 outside the triangle.")
      .attr("diagonal", 0, "How far above the main diagonal the last one kept lies.");
}

}  // namespace

OPC_KERNELS(ops) {
  triangle(ops, "tril", "Keeps the lower triangle of each matrix.").plan(plan_triangle<true>);
  triangle(ops, "triu", "Keeps the upper triangle of each matrix.").plan(plan_triangle<false>);

  ops.add("masked_fill", "Replaces the elements of x that mask marks with one value.")
      .input("x", kMovedInput)
      .input("mask", "Where x is replaced: bool. The two broadcast as in numpy.")
      .input("value", "What replaces it, in the dtype of x. Only its first element is read.")
      .output("y", "The result, with the broadcast shape and the dtype of x.")
      .elementwise()
      .plan([](Plan& p) {
        const View x = p.input(0), mask = p.input(1), value = p.input(2).first();
        require_dtype(mask, kBool);
        const DType dtype = same_dtype({x, value}, kMoved);
        fill_masked(p, x, mask, value, p.output(0, broadcast_shape({x, mask}), dtype));
      });
}

}  // namespace opc::OPC_ISA
