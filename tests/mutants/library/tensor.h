// Views of tensors, and moving their elements to and from plain vectors.
#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "opconform.h"

using Shape = std::vector<int64_t>;
using Offsets = std::vector<int64_t>;
using Floats = std::vector<double>;
using Integers = std::vector<int64_t>;

// A dtype is its DLPack code times 256 plus its bits.
enum Type : int {
  I8 = OPC_INT << 8 | 8,
  I32 = OPC_INT << 8 | 32,
  I64 = OPC_INT << 8 | 64,
  U8 = OPC_UINT << 8 | 8,
  F16 = OPC_FLOAT << 8 | 16,
  F32 = OPC_FLOAT << 8 | 32,
  F64 = OPC_FLOAT << 8 | 64,
  BF16 = OPC_BFLOAT << 8 | 16,
  BOOL = OPC_BOOL << 8 | 8,
};

inline Type type_of(OpcDType dtype) { return Type(dtype.code << 8 | dtype.bits); }
inline OpcDType dtype_of(Type type) { return {uint8_t(type >> 8), uint8_t(type), 1}; }
inline bool is_half(Type type) { return type == F16 || type == BF16; }
inline bool is_float(Type type) { return type == F32 || is_half(type); }
inline bool is_integer(Type type) { return type >> 8 == OPC_INT || type >> 8 == OPC_UINT; }
bool among(Type type, std::initializer_list<Type> types);

int64_t count(const Shape& shape);
Shape dense_strides(const Shape& shape);

struct View {
  bool present = false;
  Type type = F32;
  char* storage = nullptr;
  char* first = nullptr;
  Shape shape, strides;

  int rank() const { return int(shape.size()); }
  int64_t size() const { return count(shape); }
  int width() const { return (type & 255) / 8; }
  bool dense() const;    // row-major, without gaps
  bool compact() const;  // dense under some order of the axes
  bool forward() const;  // no axis is expanded or reversed
  View as_dense() const;
  View broadcast(const Shape& to) const;
  View permuted(const std::vector<int>& order) const;
  Offsets offsets() const;  // of every element, in row-major order
};

using Rounding = double (*)(double);
inline double to_even(double x) { return std::nearbyint(x); }
inline double away(double x) { return std::round(x); }
inline double chopped(double x) { return std::trunc(x); }

// x as the nearest value of a float type.
double narrowed(double x, Type type);

Floats load(const View& view, const Offsets& offsets);
inline Floats load(const View& view) { return load(view, view.offsets()); }
Integers load_integers(const View& view);
// `rounding` applies to 16-bit floats.
void store(const View& view, const Floats& values, Rounding rounding = to_even);
void store_integers(const View& view, const Integers& values);
