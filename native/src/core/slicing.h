// Sees a tensor as a matrix: one row for each slice, and one column for each position in a slice.
// Reductions and normalisations choose the axes that a slice spans.
#pragma once

#include "core/view.h"

namespace opc {

using Axes = uint32_t;  // bit i stands for axis i

constexpr Axes all_axes(int rank) { return (1u << rank) - 1; }
constexpr Axes axes_from(int first, int rank) { return all_axes(rank) & ~all_axes(first); }

// Refuses an axis that is out of range or repeated. A scalar takes 0 and -1, which name no axis.
Axes axes_of(Span<int64_t> list, int rank);

// The shape without these axes, or with length 1 along them if `keep` is set.
Shape reduced_shape(const Shape& shape, Axes axes, bool keep);
// Puts dimensions of 1 back where `reduced_shape` dropped them.
View with_reduced_axes(View view, Axes axes);
// The number of elements in a slice.
int64_t slice_length(const Shape& shape, Axes axes);
// Refuses empty slices, unless there are no slices either.
void require_elements(const View& view, Axes axes);

constexpr int kMaxSliceOperands = 7;

// Some axes of several views, as one flat index. The axes are put in the first view's memory order,
// innermost first, and merged wherever all views allow.
struct Nest {
  Nest() = default;  // a single position
  // The first view gives the lengths. Another may have length 1 instead, and then repeats.
  Nest(Span<View> views, Axes axes);

  int64_t offset(int view, int64_t index) const {  // in bytes
    int64_t bytes = 0;
    for (int d = 0; d < rank - 1; index /= sizes[d++]) bytes += index % sizes[d] * steps[view][d];
    return bytes + index * steps[view][rank - 1];
  }
  // How many positions from `index` on lie one innermost step apart.
  int64_t run(int64_t index) const { return sizes[0] - (rank > 1 ? index % sizes[0] : index); }

  int rank = 1;
  int64_t count = 1;
  int64_t sizes[kMaxRank] = {1};
  int64_t steps[kMaxSliceOperands][kMaxRank] = {};  // in bytes
};

// How far apart a step puts two elements. One that repeats an element counts as the farthest.
constexpr uint64_t distance(int64_t step) { return uint64_t(step < 0 ? -step : step) - 1; }

}  // namespace opc
