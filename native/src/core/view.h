// Shapes and strided views. A view holds no pointer, because data arrives only when a plan runs.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

#include "core/dtype.h"

namespace opc {

constexpr int kMaxRank = OPC_MAX_RANK;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// A borrowed array. One made from a braced list lasts until the end of the statement.
template <class T>
struct Span {
  const T* data = nullptr;
  int size = 0;

  Span() = default;
  Span(const T* first, int count) : data(first), size(count) {}
  Span(std::initializer_list<T> list) : Span(list.begin(), int(list.size())) {}
  template <class Container, class = decltype(Container().data())>
  Span(const Container& container) : Span(container.data(), int(container.size())) {}

  const T& operator[](int i) const { return data[i]; }
  const T* begin() const { return data; }
  const T* end() const { return data + size; }
};

struct Shape {
  int rank = 0;
  int64_t dims[kMaxRank] = {};

  Shape() = default;
  Shape(std::initializer_list<int64_t> list);

  int64_t operator[](int axis) const { return dims[axis]; }
  int64_t& operator[](int axis) { return dims[axis]; }
  void push_back(int64_t size);  // refuses a rank above kMaxRank
  int64_t count() const;         // refuses a shape too large to address
  bool operator==(const Shape& other) const;
  bool operator!=(const Shape& other) const { return !(*this == other); }
  std::string text() const;  // such as "(2, 3)"
};

// Turns an axis that may count from the end into 0 to rank - 1, or refuses it.
int normalize_axis(int64_t axis, int rank);

// Where a view's first element lies.
struct Place {
  enum Kind { kInput, kOutput, kWorkspace } kind = kInput;
  int slot = 0;
  int64_t offset = 0;  // in bytes
};

struct View {
  const char* name = "";
  Place place;
  DType dtype = kNoDType;
  Shape shape;
  int64_t strides[kMaxRank] = {};  // in elements

  int rank() const { return shape.rank; }
  int64_t count() const { return shape.count(); }
  bool is_dense() const;  // row-major without gaps

  View broadcast_to(const Shape& target) const;  // by numpy's rule, or refuses
  View slice(int axis, int64_t start, int64_t length) const;
  View flip(int axis) const;
  View permute(Span<int64_t> axes) const;   // axis i of the result is axes[i] of this view
  View insert_axis(int axis) const;         // of length 1
  View first() const;                       // the first element as rank 0; refuses an empty view
  View reshape(const Shape& target) const;  // of a dense view

  void set_dense_strides();
};

// Argument checks. Each refuses with a message that names the tensor.
void require_dtype(const View& view, DTypes allowed);
void require_shape(const View& view, const Shape& shape);
DType same_dtype(Span<View> views, DTypes allowed);
Shape same_shape(Span<View> views);
Shape broadcast_shape(Span<View> views);

}  // namespace opc
