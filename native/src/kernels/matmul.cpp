// Matrix products, on the tiled product of isa/product.h.
#include "isa/product.h"
#include "isa/slices.h"

namespace opc::OPC_ISA {
namespace {

constexpr int64_t kShortestDot = 64;

// Keeps 11 fraction bits, with ties away from zero.
class Hf32Factor final : public Factor {
 public:
  explicit Hf32Factor(const View& view) : matrices_(view) {}

  void read(const Run& run, const Window& window, Rows<float> to) const override {
    matrices_.read(run, window, to);
    for (int64_t row = 0; row < window.rows; ++row) {
      for (int64_t col = 0; col < window.cols; col += kLanes<float>) {
        const F32 v = load(to[row] + col);
        store(to[row] + col, select(v != v, v, (F32)((bits(v) + 0x800) & ~0xfff)));
      }
    }
  }

 private:
  Matrices matrices_;
};

Shape with_matrix(Shape batch, int64_t rows, int64_t cols) {
  batch.push_back(rows);
  batch.push_back(cols);
  return batch;
}

// A matrix times a vector uses each element once, so copying blocks would double its cost. If both
// are dense along k, it is a reduction along the rows instead.
bool plan_dot_products(Plan& p, const View& matrix, const View& column, const View& y) {
  const View row = swap_last_axes(column);
  const int last = y.rank() - 1;
  const bool dense = matrix.strides[last] == 1 && row.strides[last] == 1;
  if (y.shape[last] != 1 || !dense || matrix.shape[last] < kShortestDot) return false;
  const auto dot = [](auto s) {
    return s.fold(Sum(), [a = s.input(0), b = s.input(1)](int64_t at) {
      return load(a + at) * load(b + at);
    });
  };
  reduce<kFloats>(p, 1u << last, {matrix, row}, y, dot, Fold<Sum>());
  return true;
}

void plan_product(Plan& p, bool flip1, bool flip2, int max_rank, bool hf32) {
  const View x1 = p.input(0), x2 = p.input(1);
  const DType dtype = same_dtype({x1, x2}, kFloats);
  View stacks[] = {x1, x2};
  for (View& stack : stacks) {
    if (stack.rank() < 2 || stack.rank() > max_rank) {
      refuse("%s has rank %d, but must have rank 2%s", stack.name, stack.rank(),
             max_rank > 2 ? " or more" : "");
    }
    stack.shape.rank -= 2;
  }
  View a = swap_last_axes(x1, flip1), b = swap_last_axes(x2, flip2);
  const int64_t m = a.shape[a.rank() - 2], k = a.shape[a.rank() - 1], n = b.shape[b.rank() - 1];
  if (b.shape[b.rank() - 2] != k) {
    refuse("A has shape %s and B has shape %s, but A must have as many columns as B has rows",
           a.shape.text().c_str(), b.shape.text().c_str());
  }
  const Shape batch = broadcast_shape({stacks, 2}), shape = with_matrix(batch, m, n);
  a = a.broadcast_to(with_matrix(batch, m, k));
  b = b.broadcast_to(with_matrix(batch, k, n));
  if (p.has(3)) require_dtype(p.input(3), kInt8);
  const View y = p.output(0, shape, p.given_dtype(0) == kFloat32 ? kFloat32 : dtype);
  View bias = y;  // a placeholder that is not read
  if (p.has(2)) {
    bias = p.input(2);
    require_dtype(bias, dtype | kFloat32);
    if (bias.rank() == 0 || bias.shape[bias.rank() - 1] != n) {
      refuse("bias has shape %s, but must end in %lld", bias.shape.text().c_str(),
             static_cast<long long>(n));
    }
    bias = bias.broadcast_to(with_matrix(batch, 1, n)).broadcast_to(shape);
  }
  if (y.count() == 0) return;
  hf32 &= dtype == kFloat32;
  if (!p.has(2) && !hf32) {
    if (plan_dot_products(p, a, b, y)) return;
    if (plan_dot_products(p, swap_last_axes(b), swap_last_axes(a), swap_last_axes(y))) return;
  }
  const bool narrow = n < kLanes<float> / 2 && m > n;  // the transpose fills the vectors better
  if (narrow) std::swap(a, b);
  const auto factor = [&](const View& view) -> std::unique_ptr<Factor> {
    if (hf32) return std::make_unique<Hf32Factor>(swap_last_axes(view, narrow));
    return factor_of(swap_last_axes(view, narrow));
  };
  bias = swap_last_axes(bias, narrow);
  add_product(p, factor(a), factor(b), k, p.has(2) ? &bias : nullptr, swap_last_axes(y, narrow));
}

Op& describe(Op& op, const char* flip1, const char* flip2) {
  return op.input("x1", "A, of shape (M, K), or its transpose: float16, bfloat16 or float32.")
      .input("x2", "B, of shape (K, N), or its transpose, in the dtype of x1.")
      .input("bias", "Added to every row: N values, in the dtype of x1 or in float32.",
             OPC_TENSOR_OPTIONAL)
      .input("offset_w", "Quantisation offsets in int8, which are not read.", OPC_TENSOR_OPTIONAL)
      .output("y", "The product, of shape (M, N), in the dtype of x1. It may be given as float32.")
      .attr(flip1, false, "A is x1 with its last two axes swapped.")
      .attr(flip2, false, "B is x2 with its last two axes swapped.")
      .attr("offset_x", 0, "A quantisation offset, which has no effect.");
}

}  // namespace

OPC_KERNELS(ops) {
  describe(ops.add("mat_mul_v3", "Multiplies two matrices and adds a bias, summing in float32."),
           "transpose_x1", "transpose_x2")
      .attr("opImplMode", 1,
            "64 first rounds float32 x1 and x2 to 11 fraction bits. Other modes change nothing.")
      .plan([](Plan& p) {
        plan_product(p, p.flag("transpose_x1"), p.flag("transpose_x2"), 2,
                     p.i64("opImplMode") == 64);
      });

  describe(ops.add("batch_mat_mul_v3",
                   "Multiplies two stacks of matrices and adds a bias, summing in float32.\n\n"
                   "The last two axes hold the matrices, and the others broadcast."),
           "adj_x1", "adj_x2")
      .attr("enable_hf32", false, "Has no effect: the inputs keep their precision.")
      .plan([](Plan& p) { plan_product(p, p.flag("adj_x1"), p.flag("adj_x2"), kMaxRank, false); });
}

}  // namespace opc::OPC_ISA
