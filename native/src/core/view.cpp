#include "core/view.h"

#include <algorithm>

#include "core/error.h"

namespace opc {

Shape::Shape(std::initializer_list<int64_t> list) {
  for (int64_t size : list) push_back(size);
}

void Shape::push_back(int64_t size) {
  if (rank == kMaxRank) refuse("the result would have a rank above %d", kMaxRank);
  dims[rank++] = size;
}

int64_t Shape::count() const {
  // Leaves room to multiply by an element size and to round up without overflow.
  constexpr int64_t kLimit = int64_t{1} << 58;
  int64_t product = 1;
  bool empty = false;
  for (int axis = 0; axis < rank; ++axis) {
    empty |= dims[axis] == 0;
    if (__builtin_mul_overflow(product, std::max<int64_t>(dims[axis], 1), &product) ||
        product > kLimit) {
      refuse("the shape %s is too large: the limit is 2^58 elements", text().c_str());
    }
  }
  return empty ? 0 : product;
}

bool Shape::operator==(const Shape& other) const {
  return std::equal(dims, dims + rank, other.dims, other.dims + other.rank);
}

std::string Shape::text() const {
  std::string result = "(";
  for (int axis = 0; axis < rank; ++axis) result += (axis ? ", " : "") + std::to_string(dims[axis]);
  return result + (rank == 1 ? ",)" : ")");
}

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    refuse("axis %lld is out of range for rank %d", static_cast<long long>(axis), rank);
  }
  return int(axis < 0 ? axis + rank : axis);
}

void View::set_dense_strides() {
  int64_t stride = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
}

bool View::is_dense() const {
  int64_t stride = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != stride) return count() == 0;
    stride *= shape[axis];
  }
  return true;
}

View View::broadcast_to(const Shape& target) const {
  View result = *this;
  result.shape = target;
  bool fits = rank() <= target.rank;
  for (int axis = 0; fits && axis < target.rank; ++axis) {
    const int own = axis - (target.rank - rank());
    const bool repeats = own < 0 || shape[own] == 1;
    fits = repeats || shape[own] == target[axis];
    result.strides[axis] = repeats ? 0 : strides[own];
  }
  if (!fits) {
    refuse("%s has shape %s, which does not broadcast to %s", name, shape.text().c_str(),
           target.text().c_str());
  }
  return result;
}

View View::slice(int axis, int64_t start, int64_t length) const {
  View result = *this;
  result.place.offset += start * strides[axis] * size_of(dtype);
  result.shape[axis] = length;
  return result;
}

View View::flip(int axis) const {
  View result = slice(axis, std::max<int64_t>(shape[axis] - 1, 0), shape[axis]);
  result.strides[axis] = -strides[axis];
  return result;
}

View View::permute(Span<int64_t> axes) const {
  if (axes.size != rank()) refuse("%s has rank %d, but %d axes are given", name, rank(), axes.size);
  View result = *this;
  bool used[kMaxRank] = {};
  for (int axis = 0; axis < rank(); ++axis) {
    const int source = normalize_axis(axes[axis], rank());
    if (used[source]) refuse("axis %d is given twice", source);
    used[source] = true;
    result.shape[axis] = shape[source];
    result.strides[axis] = strides[source];
  }
  return result;
}

View View::insert_axis(int axis) const {
  View result = *this;
  result.shape.push_back(1);
  result.strides[rank()] = 0;
  std::rotate(result.shape.dims + axis, result.shape.dims + rank(), result.shape.dims + rank() + 1);
  std::rotate(result.strides + axis, result.strides + rank(), result.strides + rank() + 1);
  return result;
}

View View::first() const {
  if (count() == 0) refuse("%s is empty, but its first element is needed", name);
  View result = *this;
  result.shape = Shape();
  return result;
}

View View::reshape(const Shape& target) const {
  if (!is_dense() || target.count() != count()) {
    fail(OPC_ERR_INTERNAL, "%s cannot be viewed with shape %s", name, target.text().c_str());
  }
  View result = *this;
  result.shape = target;
  result.set_dense_strides();
  return result;
}

void require_dtype(const View& view, DTypes allowed) {
  if (view.dtype & allowed) return;
  refuse("%s is %s, but must be %s", view.name, name_of(view.dtype), names_of(allowed).c_str());
}

void require_shape(const View& view, const Shape& shape) {
  if (view.shape == shape) return;
  refuse("%s has shape %s, but must have shape %s", view.name, view.shape.text().c_str(),
         shape.text().c_str());
}

DType same_dtype(Span<View> views, DTypes allowed) {
  for (const View& view : views) {
    require_dtype(view, allowed);
    if (view.dtype == views[0].dtype) continue;
    refuse("%s is %s and %s is %s, but they must have one dtype", views[0].name,
           name_of(views[0].dtype), view.name, name_of(view.dtype));
  }
  return views[0].dtype;
}

Shape same_shape(Span<View> views) {
  for (const View& view : views) {
    if (view.shape == views[0].shape) continue;
    refuse("%s has shape %s and %s has shape %s, but they must have one shape", views[0].name,
           views[0].shape.text().c_str(), view.name, view.shape.text().c_str());
  }
  return views[0].shape;
}

Shape broadcast_shape(Span<View> views) {
  Shape result;
  for (const View& view : views) result.rank = std::max(result.rank, view.rank());
  std::fill(result.dims, result.dims + result.rank, 1);
  for (const View& view : views) {
    for (int axis = 0; axis < view.rank(); ++axis) {
      int64_t& size = result[result.rank - view.rank() + axis];
      if (size == 1) size = view.shape[axis];
    }
  }
  for (const View& view : views) view.broadcast_to(result);
  return result;
}

}  // namespace opc
