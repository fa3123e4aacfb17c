// Stacks of matrices of any layout and dtype, whose blocks are read and written as dense float32.
#pragma once

#include "isa/convert.h"
#include "isa/strided.h"

namespace opc::OPC_ISA {

// A part of one matrix of a stack. Matrices are counted in row-major order.
struct Window {
  int64_t matrix, row, col, rows, cols;
};

// Rows that are dense and lie `pitch` elements apart.
template <class T>
struct Rows {
  T* data = nullptr;
  int64_t pitch = 0;

  T* operator[](int64_t row) const { return data + row * pitch; }
  Rows from(int64_t row, int64_t col) const { return {data + row * pitch + col, pitch}; }
  operator Rows<const T>() const { return {data, pitch}; }
  Strided strided() const {
    return {(char*)data, pitch * int64_t{sizeof(T)}, sizeof(T)};  // Strided has no const form
  }
};

// For elements of 4 bytes. An odd number of cache lines spreads rows over all the cache's sets.
constexpr int64_t pitch_of(int64_t cols) { return (ceil_div(cols, 16) | 1) * 16; }

View swap_last_axes(View view, bool swap = true);

// The last two axes of the view hold the matrices.
class Matrices {
 public:
  explicit Matrices(const View& view);

  const View& view() const { return view_; }
  Strided at(const Run& run, const Window& window) const;
  // The window where it lies if it is float32 with dense rows, else null.
  Rows<float> in_place(const Run& run, const Window& window) const;

  // Both touch only the window's elements, on either side.
  void read(const Run& run, const Window& window, Rows<float> to) const;
  void write(const Run& run, const Window& window, Rows<const float> from) const;

 private:
  View view_;
  int64_t size_;
  Converter widen_, narrow_;
};

// Zeroes the vector that holds the last columns of each row, if they do not fill it. Spare lanes
// are never stored, but stale subnormals in them would slow the arithmetic.
void clear_spare_lanes(Rows<float> buffer, int64_t rows, int64_t cols);

}  // namespace opc::OPC_ISA
