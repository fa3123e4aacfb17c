#include "core/slicing.h"

#include <algorithm>

#include "core/error.h"

namespace opc {

Axes axes_of(Span<int64_t> list, int rank) {
  Axes axes = 0;
  for (int64_t given : list) {
    const int axis = rank == 0 && (given == 0 || given == -1) ? 0 : normalize_axis(given, rank);
    if (axes >> axis & 1) refuse("axis %d is given twice", axis);
    axes |= 1u << axis;
  }
  return axes & all_axes(rank);
}

Shape reduced_shape(const Shape& shape, Axes axes, bool keep) {
  Shape result;
  for (int axis = 0; axis < shape.rank; ++axis) {
    const bool reduced = axes >> axis & 1;
    if (keep || !reduced) result.push_back(reduced ? 1 : shape[axis]);
  }
  return result;
}

View with_reduced_axes(View view, Axes axes) {
  for (int axis = 0; axis < kMaxRank; ++axis) {
    if (axes >> axis & 1) view = view.insert_axis(axis);
  }
  return view;
}

int64_t slice_length(const Shape& shape, Axes axes) {
  return reduced_shape(shape, ~axes, false).count();
}

void require_elements(const View& view, Axes axes) {
  if (slice_length(view.shape, axes) > 0 || slice_length(view.shape, ~axes) == 0) return;
  refuse("%s has shape %s, so there are no elements to reduce", view.name,
         view.shape.text().c_str());
}

Nest::Nest(Span<View> views, Axes axes) : rank(0), count(slice_length(views[0].shape, axes)) {
  const View& first = views[0];
  // Sorted by insertion, since std::stable_sort allocates, which shows in a small call.
  int order[kMaxRank], used = 0;
  for (int axis = first.rank() - 1; axis >= 0; --axis) {
    if (!(axes >> axis & 1) || first.shape[axis] <= 1) continue;
    int at = used++;
    for (; at > 0 && distance(first.strides[axis]) < distance(first.strides[order[at - 1]]); --at) {
      order[at] = order[at - 1];
    }
    order[at] = axis;
  }
  for (int axis : Span<int>(order, used)) {
    bool merges = rank > 0;
    for (int i = 0; i < views.size; ++i) {
      const View& view = views[i];
      steps[i][rank] = view.shape[axis] == 1 ? 0 : view.strides[axis] * size_of(view.dtype);
      merges = merges && steps[i][rank] == steps[i][rank - 1] * sizes[rank - 1];
    }
    if (merges) {
      sizes[rank - 1] *= first.shape[axis];
    } else {
      sizes[rank++] = first.shape[axis];
    }
  }
  rank = std::max(rank, 1);
}

}  // namespace opc
