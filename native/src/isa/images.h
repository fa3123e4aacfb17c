// Batches of images, with the samples on axis 0 and the channels on axis 1. Kernels that walk
// memory themselves know two dense layouts: planes of one channel, and pixels of all channels.
#pragma once

#include <algorithm>
#include <vector>

#include "core/threads.h"
#include "isa/sweep.h"

namespace opc::OPC_ISA {

constexpr int64_t kShareSize = 16384;  // elements: enough to pay for waking a thread

// Calls `f(first, end, worker)` on ranges of `count` items, each of which has `size` elements.
template <class F>
void share_out(int64_t count, int64_t size, int threads, const F& f) {
  if (count == 0) return;
  const int64_t each = ceil_div(count, ceil_div(count, ceil_div(kShareSize, size)));
  parallel_for(ceil_div(count, each), threads, [&](int64_t task, int worker) {
    f(task * each, std::min(count, (task + 1) * each), worker);
  });
}

// The view with axis `from` moved to the place `to`.
inline View move_axis(const View& view, int from, int to) {
  std::vector<int64_t> order;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (axis != from) order.push_back(axis);
  }
  order.insert(order.begin() + to, from);
  return view.permute(order);
}

// Gives `body(x, y)` dense views of this dtype, with the channels moved to the last axis if
// `channels_last`. An operand that is not so already goes through the workspace.
template <class Body>
void with_dense_images(Plan& plan, View x, View y, DType dtype, bool channels_last, Body body) {
  if (channels_last) x = move_axis(x, 1, x.rank() - 1), y = move_axis(y, 1, y.rank() - 1);
  const bool direct = y.is_dense() && y.dtype == dtype;
  const View result = direct ? y : plan.scratch(y.shape, dtype);
  body(dense_input(plan, x, dtype), result);
  if (!direct) copy(plan, result, y);
}

}  // namespace opc::OPC_ISA
