// The innermost loop of every product: a few rows by a few vectors of sums, held in registers.
#pragma once

#include <algorithm>
#include <utility>

#include "isa/matrices.h"
#include "isa/memory.h"

namespace opc::OPC_ISA {

// The sums, one row of B and an element of A fit in the 16 registers, or in AVX-512's 32.
constexpr int kPanelRows = 6, kPanelVectors = kVectorBytes == 64 ? 4 : 2;
constexpr int kPanelCols = kPanelVectors * kLanes<float>;

// to = from + A * B. A is read an element at a time, so any layout serves. The rows of the others
// are read and written in whole vectors. `from` may be `to`, or null for zeros.
template <class T>
struct Multiplication {
  const T* a;
  int64_t a_row_step, a_col_step;
  Rows<const T> b, from;
  Rows<T> to;
  int64_t rows, cols, depth;
};

// Each sum runs over the depth in order, and is then added to `from`.
void multiply(const Multiplication<float>& m);

namespace detail {

template <class Step, class T, int kHeight, int kWidth>
void multiply_panel(const Multiplication<T>& m, int64_t row, int64_t col) {
  using V = Vec<T>;
  const int64_t row_step = m.a_row_step, col_step = m.a_col_step, pitch = m.b.pitch;
  const T *a = m.a + row * row_step, *b = m.b.data + col;
  V sums[kHeight][kWidth];
#pragma GCC unroll 24
  for (int i = 0; i < kHeight * kWidth; ++i) sums[i / kWidth][i % kWidth] = V{};
  for (int64_t k = m.depth; k > 0; --k, a += col_step, b += pitch) {
    V line[kWidth];
#pragma GCC unroll 4
    for (int j = 0; j < kWidth; ++j) line[j] = load(b + j * kLanes<T>);
#pragma GCC unroll 6
    for (int i = 0; i < kHeight; ++i) {
      const V element = splat<V>(load_bytes<T>(a + i * row_step));
#pragma GCC unroll 4
      for (int j = 0; j < kWidth; ++j) sums[i][j] = Step::add(sums[i][j], element, line[j]);
    }
  }
  if (m.from.data) {
    const Rows<const T> from = m.from.from(row, col);
#pragma GCC unroll 24
    for (int i = 0; i < kHeight * kWidth; ++i) {
      sums[i / kWidth][i % kWidth] += load(from[i / kWidth] + i % kWidth * kLanes<T>);
    }
  }
  const Rows<T> to = m.to.from(row, col);
#pragma GCC unroll 24
  for (int i = 0; i < kHeight * kWidth; ++i) {
    store(to[i / kWidth] + i % kWidth * kLanes<T>, sums[i / kWidth][i % kWidth]);
  }
}

template <class Step, class T, int... I>
void multiply_panels(const Multiplication<T>& m, std::integer_sequence<int, I...>) {
  using Panel = void (*)(const Multiplication<T>&, int64_t, int64_t);
  static constexpr Panel kPanels[] = {
      multiply_panel<Step, T, I / kPanelVectors + 1, I % kPanelVectors + 1>...};
  const int64_t vectors = ceil_div(m.cols, kLanes<T>);
  for (int64_t row = 0; row < m.rows; row += kPanelRows) {
    const Panel* of_height =
        kPanels + (std::min<int64_t>(kPanelRows, m.rows - row) - 1) * kPanelVectors;
    for (int64_t done = 0; done < vectors;) {
      // A panel of one vector has too few sums to keep the CPU busy.
      const int64_t left = vectors - done;
      const int64_t width =
          left == 5 && kPanelVectors == 4 ? 3 : std::min<int64_t>(kPanelVectors, left);
      of_height[width - 1](m, row, done * kLanes<T>);
      done += width;
    }
  }
}

}  // namespace detail

// The same with `Step::add(sums, a, b)` in place of a multiply-add, on lanes of 4 bytes.
template <class Step, class T>
void multiply_with(const Multiplication<T>& m) {
  detail::multiply_panels<Step>(m, std::make_integer_sequence<int, kPanelRows * kPanelVectors>());
}

}  // namespace opc::OPC_ISA
