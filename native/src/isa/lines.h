// For kernels that are bound by memory and work along the last axis: its lines, and their
// threading.
#pragma once

#include <algorithm>

#include "core/threads.h"
#include "isa/sweep.h"

namespace opc::OPC_ISA {

// Where the lines of a view lie. They must be dense, and are counted in row-major order.
class Lines {
 public:
  explicit Lines(const View& view) : place_(view.place), size_(size_of(view.dtype)) {
    for (int axis = view.rank() - 2; axis >= 0; --axis) {
      const int64_t length = view.shape[axis], step = view.strides[axis] * size_;
      if (length == 1) continue;
      if (rank_ && step == steps_[rank_ - 1] * lengths_[rank_ - 1]) {
        lengths_[rank_ - 1] *= length;
      } else {
        lengths_[rank_] = length, steps_[rank_++] = step;
      }
    }
  }

  template <class T = char>
  T* at(const Run& run, int64_t line, int64_t col = 0) const {
    int64_t offset = col * size_;
    int axis = 0;
    for (; axis < rank_ - 1; line /= lengths_[axis++])
      offset += line % lengths_[axis] * steps_[axis];
    return reinterpret_cast<T*>(run.data(place_) + offset + line * steps_[axis]);
  }
  int64_t step() const { return steps_[0]; }  // in bytes, from most lines to the next

 private:
  Place place_;
  int64_t size_;
  int rank_ = 0;
  int64_t lengths_[kMaxRank] = {}, steps_[kMaxRank] = {};  // the innermost first
};

inline bool has_dense_lines(const View& view) { return view.strides[view.rank() - 1] == 1; }

// The view itself if its lines are dense, else a copy in the workspace.
inline View with_dense_lines(Plan& p, const View& view) {
  return has_dense_lines(view) ? view : dense_input(p, view, view.dtype);
}

// An output, or its stand-in in the workspace if a kernel cannot write it where it lies.
class Staged {
 public:
  Staged(Plan& p, const View& output, bool usable)
      : output_(output), view_(usable ? output : p.scratch(output.shape, output.dtype)) {}

  const View& view() const { return view_; }
  // Call it after adding the steps that write the view.
  void finish(Plan& p) const {
    if (view_.place.kind != output_.place.kind || view_.place.offset != output_.place.offset) {
      copy(p, view_, output_);
    }
  }

 private:
  View output_, view_;
};

// Lines of one length, each cut into pieces of `width` columns. A column has `depth` elements.
struct Pieces {
  static constexpr int64_t kTaskSize = 1 << 16;  // in elements

  int64_t lines, length, width, depth = 1;

  int64_t across() const { return ceil_div(length, width); }
};

struct Piece {
  int64_t line, col, count;
  float* buffer;  // of the thread, aligned to 64 bytes
};

// Adds a step that calls `f(run, piece)` for each piece, on all threads. There must be at least
// one.
template <class F>
void add_pieces(Plan& p, const Pieces& cut, int64_t buffer_floats, F f) {
  const int64_t across = cut.across(), count = cut.lines * across;
  const int64_t per_task = ceil_div(Pieces::kTaskSize, std::min(cut.width, cut.length) * cut.depth);
  const int64_t tasks = ceil_div(count, per_task), bytes = round_up(buffer_floats * 4, 64);
  const int threads = int(std::min<int64_t>(p.threads(), tasks));
  p.reserve_temporary(threads * bytes);
  p.step([=](const Run& run) {
    parallel_for(tasks, threads, [&](int64_t task, int worker) {
      const int64_t first = task * per_task;
      Piece piece = {first / across, first % across * cut.width, 0,
                     reinterpret_cast<float*>(run.temporary() + worker * bytes)};
      for (int64_t left = std::min(per_task, count - first); left > 0; --left) {
        piece.count = std::min(cut.width, cut.length - piece.col);
        f(run, piece);
        piece.col += piece.count;
        if (piece.col == cut.length) piece.col = 0, ++piece.line;
      }
    });
  });
}

}  // namespace opc::OPC_ISA
