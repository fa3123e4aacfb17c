#include "tensor.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace {

template <class T>
T read(const void* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <class T>
void write(char* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

// ldexp and ilogb would take most of the library's time.
double power_of_two(int64_t n) {
  const int64_t code = (n + 1023) << 52;
  return read<double>(&code);
}

int exponent_of(double x) { return int(read<uint64_t>(&x) >> 52 & 0x7FF) - 1023; }

int fraction_bits(Type type) { return type == F16 ? 10 : 7; }

uint16_t encode(double x, Type type, Rounding rounding) {
  const int bits = fraction_bits(type), lowest = 2 - (1 << (14 - bits));
  const int sign = std::signbit(x) << 15, infinity = 0x7FFF >> bits << bits;
  if (!std::isfinite(x)) return sign | infinity | std::isnan(x) << (bits - 1);
  const int exponent = std::clamp(exponent_of(x), lowest, 128);
  const int digits = int(rounding(std::min(std::fabs(x) * power_of_two(bits - exponent), 4096.0)));
  return sign | std::min(((exponent - lowest) << bits) + digits, infinity);
}

double decode(uint16_t code, Type type) {
  const int bits = fraction_bits(type), lowest = 2 - (1 << (14 - bits));
  const int field = (code & 0x7FFF) >> bits, fraction = code & ((1 << bits) - 1);
  double size = fraction ? NAN : INFINITY;
  if (field != 0x7FFF >> bits) {
    size =
        (fraction + (field ? 1 << bits : 0)) * power_of_two(lowest + std::max(field - 1, 0) - bits);
  }
  return code >> 15 ? -size : size;
}

}  // namespace

bool among(Type type, std::initializer_list<Type> types) {
  return std::count(types.begin(), types.end(), type);
}

int64_t count(const Shape& shape) {
  int64_t product = 1;
  for (int64_t length : shape) product *= length;
  return product;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (int k = int(shape.size()) - 1; k > 0; --k) strides[k - 1] = strides[k] * shape[k];
  return strides;
}

bool View::dense() const {
  const Shape wanted = dense_strides(shape);
  for (int k = 0; k < rank(); ++k) {
    if (shape[k] > 1 && strides[k] != wanted[k]) return false;
  }
  return true;
}

bool View::compact() const {
  std::vector<int> order(rank());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int a, int b) { return strides[a] > strides[b]; });
  return permuted(order).dense();
}

bool View::forward() const {
  for (int k = 0; k < rank(); ++k) {
    if (shape[k] > 1 && strides[k] <= 0) return false;
  }
  return true;
}

View View::as_dense() const {
  View view = *this;
  view.strides = dense_strides(shape);
  return view;
}

View View::broadcast(const Shape& to) const {
  View view = *this;
  view.shape = to;
  view.strides.assign(to.size(), 0);
  for (int k = 0; k < rank(); ++k) {
    if (shape[k] != 1) view.strides[to.size() - rank() + k] = strides[k];
  }
  return view;
}

View View::permuted(const std::vector<int>& order) const {
  View view = *this;
  for (int k = 0; k < rank(); ++k) {
    view.shape[k] = shape[order[k]];
    view.strides[k] = strides[order[k]];
  }
  return view;
}

Offsets View::offsets() const {
  Offsets found(size());
  Shape index(rank());
  int64_t at = 0;
  for (int64_t& offset : found) {
    offset = at;
    for (int k = rank() - 1; k >= 0; --k) {
      at += strides[k];
      if (++index[k] < shape[k]) break;
      at -= strides[k] * shape[k];
      index[k] = 0;
    }
  }
  return found;
}

double narrowed(double x, Type type) {
  return is_half(type) ? decode(encode(x, type, to_even), type) : type == F32 ? float(x) : x;
}

Floats load(const View& view, const Offsets& offsets) {
  Floats values(offsets.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const char* at = view.first + offsets[i] * view.width();
    values[i] = view.type == F32   ? read<float>(at)
                : view.type == F64 ? read<double>(at)
                                   : decode(read<uint16_t>(at), view.type);
  }
  return values;
}

Integers load_integers(const View& view) {
  Integers values = view.offsets();
  for (int64_t& value : values) {
    const char* at = view.first + value * view.width();
    value = view.type == I32 ? read<int32_t>(at) : read<int64_t>(at);
  }
  return values;
}

void store(const View& view, const Floats& values, Rounding rounding) {
  const Offsets offsets = view.offsets();
  for (size_t i = 0; i < offsets.size(); ++i) {
    char* at = view.first + offsets[i] * view.width();
    if (is_half(view.type)) write(at, encode(values[i], view.type, rounding));
    if (view.type == F32) write(at, float(values[i]));
    if (view.type == F64) write(at, values[i]);
  }
}

void store_integers(const View& view, const Integers& values) {
  const Offsets offsets = view.offsets();
  for (size_t i = 0; i < offsets.size(); ++i) {
    char* at = view.first + offsets[i] * view.width();
    view.type == I32 ? write(at, int32_t(values[i])) : write(at, values[i]);
  }
}
