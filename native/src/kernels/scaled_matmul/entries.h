// The scales and zero points of a quantised product, and what is done with them.
#pragma once

#include <optional>

#include "isa/product.h"
#include "kernels/quantisation/blocks.h"

namespace opc::OPC_ISA::scaled_matmul {

// A scale or a zero point, with an entry for each block of its factor. The factor is seen as lines
// that run along the depth: the rows of A, or the columns of B.
class Entries {
 public:
  // For an absent input, which has one value everywhere.
  explicit Entries(float absent) : absent_(absent) {}

  // `axis` is the one of `factor` that counts its lines, along which a view of rank 1 runs.
  Entries(View view, const View& factor, int axis, int64_t block_size) {
    const View given = view;
    if (view.rank() > 2) refuse("%s has rank %d, but the most is 2", view.name, view.rank());
    if (view.rank() == 0) view = view.insert_axis(0);
    view = view.rank() == 1 ? view.insert_axis(1) : swap_last_axes(view, axis == 1);
    lines_ = block_length(given, view.shape[0], factor, axis, block_size);
    depth_ = block_length(given, view.shape[1], factor, 1 - axis, block_size);
    view_ = view;
  }

  bool present() const { return view_.has_value(); }
  int64_t blocks() const { return view_ ? view_->shape[1] : 1; }  // along the depth
  int64_t end_of_block(int64_t k) const { return (k / depth_ + 1) * depth_; }

  // Those of some lines at the depth k, and then zeros to the end of a vector.
  template <class T>
  void read(const Run& run, int64_t first, int64_t count, int64_t k, T* to) const {
    std::fill(to + count, to + round_up(count, kLanes<T>), 0);
    if (!view_) {
      std::fill_n(to, count, T(absent_));
      return;
    }
    dispatch<kFloat32 | kInt8 | kUInt8>(view_->dtype, [&](auto element) {
      const int64_t* strides = view_->strides;
      const auto* entries = run.data<decltype(element)>(*view_) + k / depth_ * strides[1];
      int64_t entry = first / lines_, left = lines_ - first % lines_;
      for (int64_t i = 0; i < count; ++i) {
        to[i] = T(entries[entry * strides[0]]);
        if (--left == 0) ++entry, left = lines_;
      }
    });
  }

 private:
  std::optional<View> view_;
  float absent_ = 0;
  int64_t lines_ = kEndless, depth_ = kEndless;  // of a block
};

// All of a call. The bias is a matrix of one row.
struct Operands {
  View a, b;
  Entries scale_a, scale_b, zero_a, zero_b;
  std::optional<Matrices> bias;
  Matrices y;

  bool has_blocks() const { return scale_a.blocks() != 1 || scale_b.blocks() != 1; }
  bool has_integer_bias() const { return bias && bias->view().dtype == kInt32; }

  // Adds a float bias to scaled sums, and writes them. `line` has room for one of their rows.
  void finish(const Run& run, const Window& window, Rows<float> sums, float* line) const {
    const bool adds = bias && !has_integer_bias(), rounds = y.view().dtype == kInt32;
    if (adds) {
      clear_spare_lanes({line, 0}, 1, window.cols);
      bias->read(run, {0, 0, window.col, 1, window.cols}, {line, 0});
    }
    for (int64_t row = 0; row < window.rows && (adds || rounds); ++row) {
      for (int64_t col = 0; col < window.cols; col += kLanes<float>) {
        const F32 sum = load(sums[row] + col);
        store(sums[row] + col, adds ? sum + load(line + col) : rint(sum));
      }
    }
    y.write(run, window, sums);
  }
};

}  // namespace opc::OPC_ISA::scaled_matmul
