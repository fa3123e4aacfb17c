// The patches of a convolution's input, as a factor of a product that is never built whole.
#pragma once

#include <vector>

#include "isa/product.h"

namespace opc::OPC_ISA {

// How a window moves along one axis.
struct Sliding {
  int64_t taps, stride, dilation, before, outputs;
};

// A float32 copy of an input (N, C, H, W) in the workspace, with its padding written out. An axis
// may be split by the remainder of the stride, so that under any one tap, neighbouring outputs read
// neighbouring elements. Then an element of a patch lies at the sum of two offsets.
class PaddedInput {
 public:
  // So many vectors may be read from any element on.
  static constexpr int kSpareVectors = 4;

  // Adds the step that makes the copy.
  PaddedInput(Plan& p, const View& x, const Sliding& down, const Sliding& across, int64_t groups,
              bool channels_last);

  // Counts the groups of all images in turn.
  const float* group(const Run& run, int64_t index) const;
  int64_t row_pitch() const { return row_step_; }
  int64_t pixel_offset(int64_t pixel) const {
    return pixel / width_ * row_step_ + pixel % width_ * col_step_;
  }
  // In the order (channel, row, column), or (row, column, channel) if channels are last.
  const std::vector<int64_t>& patch_offsets() const { return patch_offsets_; }
  // For a window of one tap, the copy itself as (N, C, outputs down, outputs across).
  View single_tap() const;

 private:
  View view_;                                     // (N, C, phase down, phase across, row, column)
  int64_t groups_, width_, row_step_, col_step_;  // the steps are between outputs
  std::vector<int64_t> patch_offsets_;
};

// A matrix for each group of each image. A patch is a row if channels are last, and else a column.
std::unique_ptr<Factor> patches_of(PaddedInput input, bool channels_last);

}  // namespace opc::OPC_ISA
