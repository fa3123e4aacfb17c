// Scaled products: the tiled product goes to the workspace in float32, and one sweep finishes it.
#include "isa/elementwise.h"
#include "isa/product.h"

namespace opc::OPC_ISA {
namespace {

void require_factors(const View& a, const View& b, int rank) {
  const bool fit = a.rank() == rank && b.rank() == rank && a.shape[rank - 1] == b.shape[rank - 2] &&
                   (rank == 2 || a.shape[0] == b.shape[0]);
  if (!fit) {
    refuse("%s has shape %s and %s has shape %s, which are no factors of rank %d", a.name,
           a.shape.text().c_str(), b.name, b.shape.text().c_str(), rank);
  }
}

// Sets output 0 to alpha * (a @ b) + beta * the input in the slot `added`.
void plan_scaled_product(Plan& p, const View& a, const View& b, DType dtype, int added) {
  const int last = a.rank() - 1;
  Shape shape = a.shape;
  shape[last] = b.shape[last];
  const View y = p.output(0, shape, dtype);
  View addend = y;  // a placeholder that is not read
  if (p.has(added)) {
    require_dtype(p.input(added), dtype);
    addend = p.input(added).broadcast_to(shape);
  }
  if (y.count() == 0) return;
  const View sums = p.scratch(shape, kFloat32);
  add_product(p, factor_of(a), factor_of(b), a.shape[last], nullptr, sums);
  const float alpha = p.f32("alpha"), beta = p.f32("beta");
  if (!p.has(added) || beta == 0) {
    return map_views<kFloats>(p, {sums}, {y}, [=](F32 sum) { return alpha * sum; });
  }
  map_views<kFloats>(p, {sums, addend}, {y},
                     [=](F32 sum, F32 c) { return alpha * sum + beta * c; });
}

// A stack of matrices as one, with the stack's axis merged into the rows or into the columns.
View joined(Plan& p, const View& stack, bool side_by_side) {
  const int64_t count = stack.shape[0], rows = stack.shape[1], cols = stack.shape[2];
  View whole =
      p.scratch(side_by_side ? Shape{rows, count * cols} : Shape{count * rows, cols}, kFloat32);
  View parts = whole;
  parts.shape = stack.shape;
  parts.strides[0] = side_by_side ? cols : rows * cols;
  parts.strides[1] = side_by_side ? count * cols : cols;
  parts.strides[2] = 1;
  map_views<kFloats>(p, {stack}, {parts}, [](F32 x) { return x; });
  return whole;
}

Op& with_factors(Op& op) {
  return op.attr("beta", 1.0, "The factor of addend. With 0, addend is not read.")
      .attr("alpha", 1.0, "The factor of the product.");
}

Op& add_batched(Registry& ops, const char* name, const char* summary, const char* y) {
  return with_factors(ops.add(name, summary)
                          .input("addend", "It broadcasts to y, and has the dtype of batch1.")
                          .input("batch1", "Of shape (B, M, K): float16, bfloat16 or float32.")
                          .input("batch2", "Of shape (B, K, N), in the dtype of batch1.")
                          .output("y", y));
}

}  // namespace

OPC_KERNELS(ops) {
  with_factors(ops.add("blas_gemm", "Computes alpha * (A @ B) + beta * addend.")
                   .input("mat1", "A, of shape (M, K), or its transpose: a float of 16 or 32 bits.")
                   .input("mat2", "B, of shape (K, N), or its transpose, in the dtype of mat1.")
                   .input("addend", "It broadcasts to y, and has that dtype.", OPC_TENSOR_OPTIONAL)
                   .output("y", "Of shape (M, N)."))
      .attr("transpose_mat1", false, "A is the transpose of mat1.")
      .attr("transpose_mat2", false, "B is the transpose of mat2.")
      .plan([](Plan& p) {
        const auto turned = [&](int slot, const char* flag) {
          return swap_last_axes(p.input(slot), p.input(slot).rank() == 2 && p.flag(flag));
        };
        const View a = turned(0, "transpose_mat1"), b = turned(1, "transpose_mat2");
        require_factors(a, b, 2);
        plan_scaled_product(p, a, b, same_dtype({a, b}, kFloats), 2);
      });

  add_batched(ops, "baddbmm", "Computes alpha * (batch1 @ batch2) + beta * addend.",
              "Of shape (B, M, N).")
      .plan([](Plan& p) {
        const View a = p.input(1), b = p.input(2);
        require_factors(a, b, 3);
        plan_scaled_product(p, a, b, same_dtype({a, b}, kFloats), 0);
      });

  add_batched(ops, "addbmm", "Computes alpha * the sum of batch1 @ batch2, + beta * addend.",
              "Of shape (M, N).")
      .plan([](Plan& p) {
        const View a = p.input(1), b = p.input(2);
        require_factors(a, b, 3);
        const DType dtype = same_dtype({a, b}, kFloats);
        const View wide = joined(p, a, true), tall = joined(p, b, false);
        plan_scaled_product(p, wide, tall, dtype, 0);
      });
}

}  // namespace opc::OPC_ISA
