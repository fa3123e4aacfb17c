#include "isa/matrices.h"

#include <algorithm>
#include <utility>

#include "isa/memory.h"

namespace opc::OPC_ISA {
namespace {

// Elements that are strided and of another dtype pass through a buffer of this shape.
constexpr int64_t kStagedRows = 32, kStagedCols = 128, kStagedPitch = kStagedCols * 8;
// Rows of a block are too short for the CPU to see what comes next.
constexpr int64_t kRowsAhead = 4;

Strided shifted(Strided m, int64_t row, int64_t col) {
  return {m.data + row * m.row_step + col * m.col_step, m.row_step, m.col_step};
}

void convert_rows(Converter convert, Strided from, Strided to, int64_t rows, int64_t cols) {
  if (from.row_step == cols * from.col_step && to.row_step == cols * to.col_step) {
    return convert(from.data, to.data, rows * cols);
  }
  for (int64_t row = 0; row < rows; ++row) {
    convert(from.data + row * from.row_step, to.data + row * to.row_step, cols);
  }
}

// Calls `f(row, col, rows, cols, buffer)` for pieces of a window that fit the buffer.
template <class F>
void each_staged(const Window& w, int64_t size, F f) {
  alignas(64) char bytes[kStagedRows * kStagedPitch];
  for (int64_t row = 0; row < w.rows; row += kStagedRows) {
    for (int64_t col = 0; col < w.cols; col += kStagedCols) {
      f(row, col, std::min(kStagedRows, w.rows - row), std::min(kStagedCols, w.cols - col),
        Strided{bytes, kStagedCols * size, size});
    }
  }
}

// For rows of at least one vector. The last vector overlaps the one before it.
template <class T>
void read_rows(Strided from, Rows<float> to, int64_t rows, int64_t cols) {
  const int64_t last = cols - kLanes<float>, ahead = kRowsAhead * from.row_step;
  for (int64_t row = 0; row < rows; ++row, from.data += from.row_step) {
    const T* source = reinterpret_cast<const T*>(from.data);
    float* target = to[row];
    prefetch(from.data + ahead, cols * sizeof(T));
    for (int64_t col = 0; col < last; col += kLanes<float>) store(target + col, load(source + col));
    store(target + last, load(source + last));
  }
}

}  // namespace

View swap_last_axes(View view, bool swap) {
  const int last = view.rank() - 1;
  if (!swap) return view;
  std::swap(view.shape[last - 1], view.shape[last]);
  std::swap(view.strides[last - 1], view.strides[last]);
  return view;
}

Matrices::Matrices(const View& view)
    : view_(view),
      size_(size_of(view.dtype)),
      widen_(converter(view.dtype, kFloat32)),
      narrow_(converter(kFloat32, view.dtype)) {}

Strided Matrices::at(const Run& run, const Window& w) const {
  const int last = view_.rank() - 1;
  int64_t offset = w.row * view_.strides[last - 1] + w.col * view_.strides[last];
  int64_t matrix = w.matrix;
  for (int axis = last - 2; axis >= 0; matrix /= view_.shape[axis--]) {
    offset += matrix % view_.shape[axis] * view_.strides[axis];
  }
  return {run.data(view_) + offset * size_, view_.strides[last - 1] * size_,
          view_.strides[last] * size_};
}

Rows<float> Matrices::in_place(const Run& run, const Window& w) const {
  const int last = view_.rank() - 1;
  if (view_.dtype != kFloat32 || view_.strides[last] != 1) return {};
  return {reinterpret_cast<float*>(at(run, w).data), view_.strides[last - 1]};
}

void Matrices::read(const Run& run, const Window& w, Rows<float> to) const {
  const Strided from = at(run, w);
  if (from.col_step == size_ && w.cols >= kLanes<float> && view_.dtype & kFloats) {
    return dispatch<kFloats>(
        view_.dtype, [&](auto element) { read_rows<decltype(element)>(from, to, w.rows, w.cols); });
  }
  if (view_.dtype == kFloat32) return copy_matrix(from, to.strided(), w.rows, w.cols, size_);
  if (from.col_step == size_) return convert_rows(widen_, from, to.strided(), w.rows, w.cols);
  each_staged(w, size_, [&](int64_t row, int64_t col, int64_t rows, int64_t cols, Strided buffer) {
    copy_matrix(shifted(from, row, col), buffer, rows, cols, size_);
    convert_rows(widen_, buffer, to.from(row, col).strided(), rows, cols);
  });
}

void Matrices::write(const Run& run, const Window& w, Rows<const float> from) const {
  const Strided to = at(run, w);
  if (view_.dtype == kFloat32) return copy_matrix(from.strided(), to, w.rows, w.cols, size_);
  if (to.col_step == size_) return convert_rows(narrow_, from.strided(), to, w.rows, w.cols);
  each_staged(w, size_, [&](int64_t row, int64_t col, int64_t rows, int64_t cols, Strided buffer) {
    convert_rows(narrow_, from.from(row, col).strided(), buffer, rows, cols);
    copy_matrix(buffer, shifted(to, row, col), rows, cols, size_);
  });
}

void clear_spare_lanes(Rows<float> buffer, int64_t rows, int64_t cols) {
  if (cols % kLanes<float> == 0) return;
  for (int64_t row = 0; row < rows; ++row) store(buffer[row] + cols - cols % kLanes<float>, F32{});
}

}  // namespace opc::OPC_ISA
