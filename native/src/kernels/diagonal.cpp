#include <algorithm>

#include "isa/elementwise.h"

namespace opc::OPC_ISA {
namespace {

void plan_diagonal(Plan& p) {
  const View data = p.input(0);
  if (data.rank() < 2) refuse("data must have rank 2 or more");
  const int rows = normalize_axis(p.i64("axis1"), data.rank());
  const int columns = normalize_axis(p.i64("axis2"), data.rank());
  if (rows == columns) refuse("axis1 and axis2 must be different axes");
  const int64_t offset = std::clamp(p.i64("offset"), -data.shape[rows], data.shape[columns]);
  const int64_t row = std::max<int64_t>(-offset, 0), column = std::max<int64_t>(offset, 0);
  const int64_t length = std::min(data.shape[rows] - row, data.shape[columns] - column);

  View diagonal = data.slice(rows, row, length).slice(columns, column, length);
  diagonal.shape = Shape();
  const auto append = [&](int64_t size, int64_t stride) {
    diagonal.strides[diagonal.rank()] = stride;
    diagonal.shape.push_back(size);
  };
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (axis != rows && axis != columns) append(data.shape[axis], data.strides[axis]);
  }
  // An axis of length 1 may have any stride, so the sum is taken only where it is a real step.
  append(length, length > 1 && data.count() ? data.strides[rows] + data.strides[columns] : 0);
  copy(p, diagonal, p.output(0, diagonal.shape, data.dtype));
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("_np_diagonal", "Copies a diagonal of each matrix that two axes span, as numpy does.")
      .contract("diagonal")
      .input("data", "A tensor of rank 2 or more, of any dtype.")
      .output("y", "The other axes of data, then one along the diagonal.")
      .attr("offset", 0, "How far above the main diagonal; negative for below.")
      .attr("axis1", 0, "The axis of the rows.")
      .attr("axis2", 1, "The axis of the columns.")
      .plan(plan_diagonal);
}

}  // namespace opc::OPC_ISA
