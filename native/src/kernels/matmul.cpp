// Matrix products. A task owns one tile of y. It copies blocks of A and B into dense float32
// buffers, which takes care of strides and dtypes, and multiplies those in registers. Every sum
// runs over k in one order, whatever the tile or the thread count.
#include <algorithm>
#include <cstring>
#include <utility>

#include "core/threads.h"
#include "isa/slices.h"
#include "isa/strided.h"

namespace opc::OPC_ISA {
namespace {

// 6 rows of 2 vectors, B's 2 vectors and a broadcast element of A fit in 16 registers.
constexpr int kRows = 6, kVectors = 2, kCols = kVectors * kLanes<float>;
// A block of A stays in the L2 cache, and kCols columns of B's block in the L1 cache.
constexpr int64_t kTileRows = 192, kTileCols = 256, kDepth = 256;
// Below this many products, waking other threads costs more than it saves.
constexpr double kParallelProducts = 1 << 18;
constexpr int64_t kShortestDot = 64;

// In floats. An odd number of cache lines spreads the rows over all the sets of the cache.
constexpr int64_t pitch_of(int64_t cols) { return (ceil_div(cols, 16) | 1) * 16; }
constexpr int64_t kPitchA = pitch_of(kDepth);

// c += a * b, for kHeight rows and kCols columns. b and c have one pitch.
template <int kHeight>
void multiply(const float* a, const float* b, float* c, int64_t pitch, int64_t depth) {
  F32 sums[kHeight][kVectors] = {};
#pragma GCC unroll 2
  for (int64_t k = 0; k < depth; ++k, b += pitch) {
    const F32 left = load(b), right = load(b + kLanes<float>);
#pragma GCC unroll 6
    for (int i = 0; i < kHeight; ++i) {
      sums[i][0] = mul_add(a[i * kPitchA + k], left, sums[i][0]);
      sums[i][1] = mul_add(a[i * kPitchA + k], right, sums[i][1]);
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < kHeight; ++i, c += pitch) {
    store(c, load(c) + sums[i][0]);
    store(c + kLanes<float>, load(c + kLanes<float>) + sums[i][1]);
  }
}

constexpr decltype(&multiply<1>) kMultiply[kRows] = {multiply<1>, multiply<2>, multiply<3>,
                                                     multiply<4>, multiply<5>, multiply<6>};

// Keeps 11 fraction bits, with ties away from zero. It rounds whole vectors, into the padding.
void round_to_hf32(float* block, int64_t pitch, int64_t rows, int64_t cols) {
  for (; rows > 0; --rows, block += pitch) {
    for (int64_t col = 0; col < cols; col += kLanes<float>) {
      const F32 v = load(block + col);
      store(block + col, select(v != v, v, (F32)((bits(v) + 0x800) & ~0xfff)));
    }
  }
}

View swap_last_axes(View view, bool swap = true) {
  const int last = view.rank() - 1;
  if (!swap) return view;
  std::swap(view.shape[last - 1], view.shape[last]);
  std::swap(view.strides[last - 1], view.strides[last]);
  return view;
}

// A stack of matrices, whose blocks are read and written as float32.
class Matrices {
 public:
  explicit Matrices(const View& view)
      : view_(view),
        size_(size_of(view.dtype)),
        widen_(converter(view.dtype, kFloat32)),
        narrow_(converter(kFloat32, view.dtype)) {}

  Strided at(const Run& run, int64_t matrix, int64_t row, int64_t col) const {
    const int last = view_.rank() - 1;
    int64_t offset = row * view_.strides[last - 1] + col * view_.strides[last];
    for (int axis = last - 2; axis >= 0; matrix /= view_.shape[axis--]) {
      offset += matrix % view_.shape[axis] * view_.strides[axis];
    }
    return {run.data(view_) + offset * size_, view_.strides[last - 1] * size_,
            view_.strides[last] * size_};
  }

  // `stage` has room for the block in its own dtype, at the same pitch.
  void read(Strided from, Strided to, int64_t rows, int64_t cols, char* stage) const {
    if (view_.dtype == kFloat32) return copy_matrix(from, to, rows, cols, size_);
    if (from.col_step != size_) {
      const Strided staged = {stage, to.row_step / 2, size_};
      copy_matrix(std::exchange(from, staged), staged, rows, cols, size_);
    }
    for (int64_t row = 0; row < rows; ++row) {
      widen_(from.data + row * from.row_step, to.data + row * to.row_step, cols);
    }
  }

  void write(Strided from, Strided to, int64_t rows, int64_t cols, char* stage) const {
    if (view_.dtype == kFloat32) return copy_matrix(from, to, rows, cols, size_);
    const Strided dense = to.col_step == size_ ? to : Strided{stage, from.row_step / 2, size_};
    for (int64_t row = 0; row < rows; ++row) {
      narrow_(from.data + row * from.row_step, dense.data + row * dense.row_step, cols);
    }
    if (dense.data == stage) copy_matrix(dense, to, rows, cols, size_);
  }

 private:
  View view_;
  int64_t size_;
  Converter widen_, narrow_;
};

// The step. All four views have y's batch axes, and bias has y's whole shape.
class Product {
 public:
  Product(Plan& p, const View& a, const View& b, const View& bias, const View& y, bool hf32)
      : a_(a), b_(b), bias_(bias), y_(y), has_bias_(p.has(2)), hf32_(hf32) {
    const int last = y.rank() - 1;
    m_ = y.shape[last - 1], n_ = y.shape[last], k_ = a.shape[last];
    // Equal tiles keep the threads equally busy.
    rows_ = round_up(ceil_div(m_, ceil_div(m_, kTileRows)), kRows);
    cols_ = round_up(ceil_div(n_, ceil_div(n_, kTileCols)), kCols);
    pitch_ = pitch_of(cols_);
    tiles_ = y.count() / (m_ * n_) * ceil_div(m_, rows_) * ceil_div(n_, cols_);
    const bool large = double(y.count()) * double(k_ + 1) >= kParallelProducts;
    threads_ = large ? int(std::min<int64_t>(p.threads(), tiles_)) : 1;
    const int64_t a_floats = rows_ * kPitchA, b_floats = std::min(k_, kDepth) * pitch_;
    b_offset_ = a_floats;
    c_offset_ = b_offset_ + b_floats;
    stage_offset_ = c_offset_ + rows_ * pitch_;
    floats_ = stage_offset_ + round_up(std::max({a_floats, b_floats, rows_ * pitch_}) / 2, 16);
    p.reserve_temporary(threads_ * floats_ * int64_t{sizeof(float)});
  }

  void operator()(const Run& run) const {
    parallel_for(tiles_, threads_, [&](int64_t tile, int worker) {
      run_tile(run, tile, reinterpret_cast<float*>(run.temporary()) + worker * floats_);
    });
  }

 private:
  static Strided buffer(float* data, int64_t pitch) {
    return {reinterpret_cast<char*>(data), pitch * int64_t{sizeof(float)}, sizeof(float)};
  }

  void run_tile(const Run& run, int64_t tile, float* memory) const {
    const int64_t across = ceil_div(n_, cols_), down = ceil_div(m_, rows_);
    const int64_t matrix = tile / (across * down);
    const int64_t row = tile / across % down * rows_, col = tile % across * cols_;
    const int64_t rows = std::min(rows_, m_ - row), cols = std::min(cols_, n_ - col);
    float *const a = memory, *const b = memory + b_offset_, *const c = memory + c_offset_;
    char* const stage = reinterpret_cast<char*>(memory + stage_offset_);

    // Spare columns are never stored, but stale subnormals in them would slow the arithmetic.
    if (cols % kCols) std::memset(b, 0, (c - b) * sizeof(float));
    std::memset(c, 0, rows * pitch_ * sizeof(float));
    if (has_bias_)
      bias_.read(bias_.at(run, matrix, row, col), buffer(c, pitch_), rows, cols, stage);
    for (int64_t k = 0; k < k_; k += kDepth) {
      const int64_t depth = std::min(kDepth, k_ - k);
      b_.read(b_.at(run, matrix, k, col), buffer(b, pitch_), depth, cols, stage);
      a_.read(a_.at(run, matrix, row, k), buffer(a, kPitchA), rows, depth, stage);
      if (hf32_) round_to_hf32(a, kPitchA, rows, depth), round_to_hf32(b, pitch_, depth, cols);
      for (int64_t j = 0; j < cols; j += kCols) {
        for (int64_t i = 0; i < rows; i += kRows) {
          const auto kernel = kMultiply[std::min<int64_t>(kRows, rows - i) - 1];
          kernel(a + i * kPitchA, b + j, c + i * pitch_ + j, pitch_, depth);
        }
      }
    }
    y_.write(buffer(c, pitch_), y_.at(run, matrix, row, col), rows, cols, stage);
  }

  Matrices a_, b_, bias_, y_;
  bool has_bias_, hf32_;
  int threads_;
  int64_t m_, n_, k_, rows_, cols_, pitch_, tiles_;
  int64_t b_offset_, c_offset_, stage_offset_, floats_;  // of one thread's memory, in floats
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
  if (n < kCols / 4 && m > n) {  // too few columns for the vectors: compute the transpose
    return p.step(Product(p, swap_last_axes(b), swap_last_axes(a), swap_last_axes(bias),
                          swap_last_axes(y), hf32));
  }
  p.step(Product(p, a, b, bias, y, hf32));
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
