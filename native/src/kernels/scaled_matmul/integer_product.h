// The product of 8-bit codes. The depth is cut into runs in which no scale or zero point changes.
// Each run is multiplied as it is, and the zero points are then taken out with its lines' sums:
//   sum((a - za) * (b - zb)) = sum(a * b) - zb * sum(a) - za * (sum(b) - depth * zb)
// Sums wrap, so a result that int32 holds is exact even if a term of this is not.
#pragma once

#include "core/threads.h"
#include "isa/integer_multiply.h"
#include "kernels/scaled_matmul/entries.h"

namespace opc::OPC_ISA::scaled_matmul {

class IntegerProduct {
 public:
  IntegerProduct(Plan& p, const Operands& x)
      : x_(x),
        a_(x.a),
        b_(x.b),
        multiplier_(x.a.dtype),
        by_columns_(x.a.shape[0] <= kFewRows && x.b.strides[0] == 1),
        depth_(x.a.shape[1]),
        words_(std::min(IntegerMultiplier::kMostWords,
                        ceil_div(depth_, multiplier_.codes_per_word()))),
        tiles_(x.y.view().shape, depth_ / multiplier_.codes_per_word(), true),
        threads_(tiles_.threads(p)),
        pitch_(pitch_of(tiles_.most_cols())),
        size_(kRows * pitch_of(words_) +
              (words_ + kLines + tiles_.most_rows() * (x.has_blocks() ? 2 : 1)) * pitch_) {
    p.reserve_temporary(threads_ * size_ * int64_t{sizeof(int32_t)});
  }

  void operator()(const Run& run) const {
    parallel_for(tiles_.count(), threads_, [&](int64_t tile, int worker) {
      run_tile(run, tiles_[tile], reinterpret_cast<int32_t*>(run.temporary()) + worker * size_);
    });
  }

 private:
  static constexpr int64_t kRows = IntegerMultiplier::kMostRows, kFewRows = 8, kLines = 4;

  // What a run of the depth has for each column of a tile.
  struct Columns {
    int32_t *zeros, *sums;  // the sums are of codes less their zero points
    float *scales, *spare;
  };

  void run_tile(const Run& run, const Window& tile, int32_t* memory) const {
    const Rows<int32_t> a = {memory, pitch_of(words_)}, b = {a[kRows], pitch_};
    const Rows<int32_t> lines = b.from(words_, 0), sums = lines.from(kLines, 0);
    const Columns columns = {lines[0], lines[1], floats(lines)[2], floats(lines)[3]};
    const Rows<float> totals = floats(sums.from(x_.has_blocks() ? tile.rows : 0, 0));
    int64_t k = 0, block = 0;  // where this run starts, and its block of scales
    do {                       // at least once, for the zeros or the bias of an empty sum
      const int64_t block_end =
          std::min({depth_, x_.scale_a.end_of_block(k), x_.scale_b.end_of_block(k)});
      const int64_t end = std::min({block_end, k + words_ * multiplier_.codes_per_word(),
                                    x_.zero_a.end_of_block(k), x_.zero_b.end_of_block(k)});
      const Window of_b = {0, k, tile.col, end - k, tile.cols};
      if (end > k && !by_columns_) {
        multiplier_.pack_b(b_.at(run, of_b), of_b.rows, of_b.cols, b, columns.sums);
        centre(run, of_b, columns);
      }
      for (int64_t row = 0; row < tile.rows; row += kRows) {
        const Window part = {0, tile.row + row, tile.col, std::min(kRows, tile.rows - row),
                             tile.cols};
        const Rows<int32_t> own = sums.from(row, 0);
        if (end > k) {
          add_run(run, part, of_b, a, b, columns, k > block, own);
        } else {
          std::fill_n(own.data, part.rows * pitch_, 0);
        }
        if (end == block_end)
          end_block(run, part, block, end == depth_, columns, own, totals.from(row, 0));
      }
      if (end == block_end) block = end;
      k = end;
    } while (k < depth_);
  }

  static Rows<float> floats(Rows<int32_t> rows) {
    return {reinterpret_cast<float*>(rows.data), rows.pitch};
  }

  // Reads the zero points of a window of B, and takes them out of the sums of its columns.
  void centre(const Run& run, const Window& w, const Columns& columns) const {
    x_.zero_b.read(run, w.col, w.cols, w.row, columns.zeros);
    for (int64_t col = 0; col < w.cols; col += kLanes<int32_t>) {
      const I32 zeros = load(columns.zeros + col) + multiplier_.b_offset();
      store(columns.zeros + col, zeros);
      store(columns.sums + col, load(columns.sums + col) - int32_t(w.rows) * zeros);
    }
  }

  void add_run(const Run& run, const Window& part, const Window& of_b, Rows<int32_t> a,
               Rows<int32_t> b, const Columns& columns, bool continues, Rows<int32_t> sums) const {
    const int64_t k = of_b.row, depth = of_b.rows;
    int32_t row_sums[kRows], zeros[kRows];
    multiplier_.pack_a(a_.at(run, {0, part.row, k, part.rows, depth}), part.rows, depth, a,
                       row_sums);
    const Multiplication<int32_t> m = {a.data,
                                       a.pitch,
                                       1,
                                       b,
                                       continues ? sums : Rows<int32_t>{},
                                       sums,
                                       part.rows,
                                       part.cols,
                                       ceil_div(depth, multiplier_.codes_per_word())};
    if (by_columns_) {
      multiplier_.multiply_by_columns(m, b_.at(run, of_b), depth, columns.sums);
      centre(run, of_b, columns);
    } else {
      multiplier_.multiply(m);
    }
    x_.zero_a.read(run, part.row, part.rows, k, zeros);
    for (int64_t row = 0; row < part.rows; ++row) {
      const int32_t zero = zeros[row] + multiplier_.a_offset(), row_sum = row_sums[row];
      for (int64_t col = 0; col < part.cols; col += kLanes<int32_t>) {
        const I32 excess = load(columns.zeros + col) * row_sum + zero * load(columns.sums + col);
        store(sums[row] + col, load(sums[row] + col) - excess);
      }
    }
  }

  // Scales the sums of the block that starts at the depth k. After the last, writes the results.
  void end_block(const Run& run, const Window& part, int64_t k, bool last, const Columns& columns,
                 Rows<int32_t> sums, Rows<float> totals) const {
    if (x_.has_integer_bias()) add_integer_bias(run, part, sums, columns.spare);
    if (x_.y.view().dtype == kInt32 && !x_.scale_a.present() && !x_.scale_b.present()) {
      return copy_matrix(sums.strided(), x_.y.at(run, part), part.rows, part.cols, sizeof(int32_t));
    }
    float scales[kRows];
    if (depth_ == 0 && x_.has_blocks()) {  // there is no block, and so no scale
      std::fill_n(totals.data, part.rows * pitch_, 0.0f);
      return x_.finish(run, part, totals, columns.spare);
    }
    x_.scale_a.read(run, part.row, part.rows, k, scales);
    x_.scale_b.read(run, part.col, part.cols, k, columns.scales);
    for (int64_t row = 0; row < part.rows; ++row) {
      for (int64_t col = 0; col < part.cols; col += kLanes<float>) {
        const F32 scaled =
            convert_lanes<float>(load(sums[row] + col)) * scales[row] * load(columns.scales + col);
        store(totals[row] + col, k ? load(totals[row] + col) + scaled : scaled);
      }
    }
    if (last) x_.finish(run, part, totals, columns.spare);
  }

  void add_integer_bias(const Run& run, const Window& part, Rows<int32_t> sums, void* line) const {
    const Rows<int32_t> bias = {static_cast<int32_t*>(line), 0};
    copy_matrix(x_.bias->at(run, {0, 0, part.col, 1, part.cols}), bias.strided(), 1, part.cols,
                sizeof(int32_t));
    for (int64_t row = 0; row < part.rows; ++row) {
      for (int64_t col = 0; col < part.cols; col += kLanes<int32_t>) {
        store(sums[row] + col, load(sums[row] + col) + load(bias.data + col));
      }
    }
  }

  Operands x_;
  Matrices a_, b_;
  IntegerMultiplier multiplier_;
  bool by_columns_;
  int64_t depth_, words_;
  Tiles tiles_;
  int threads_;
  int64_t pitch_, size_;  // the size is of one thread's memory, in words
};

}  // namespace opc::OPC_ISA::scaled_matmul
