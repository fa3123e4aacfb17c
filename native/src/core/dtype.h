// Element types. Each is one bit, so that `kFloats | kInt32` is a set of them.
#pragma once

#include <cstdint>
#include <string>

#include "opconform.h"

namespace opc {

enum DType : uint32_t {
  kNoDType = 0,
  kBool = 1 << 0,
  kInt8 = 1 << 1,
  kUInt8 = 1 << 2,
  kInt16 = 1 << 3,
  kUInt16 = 1 << 4,
  kInt32 = 1 << 5,
  kUInt32 = 1 << 6,
  kInt64 = 1 << 7,
  kUInt64 = 1 << 8,
  kFloat8E4M3 = 1 << 9,
  kFloat8E5M2 = 1 << 10,
  kFloat16 = 1 << 11,
  kBFloat16 = 1 << 12,
  kFloat32 = 1 << 13,
  kFloat64 = 1 << 14,
  kFloat8E4M3Fnuz = 1 << 15,
  kFloat8E5M2Fnuz = 1 << 16,
  kFloat8E8M0 = 1 << 17,
  kFloat4E2M1 = 1 << 18,
  kInt4 = 1 << 19,
  kUInt4 = 1 << 20,
};

using DTypes = uint32_t;
constexpr int kDTypeCount = 21;
constexpr DTypes kFloats = kFloat16 | kBFloat16 | kFloat32;
constexpr DTypes kFloat8s = kFloat8E4M3 | kFloat8E5M2;
constexpr DTypes kSigned = kInt8 | kInt16 | kInt32 | kInt64;
constexpr DTypes kUnsigned = kUInt8 | kUInt16 | kUInt32 | kUInt64;
constexpr DTypes kIntegers = kSigned | kUnsigned;
constexpr DTypes kInt4s = kInt4 | kUInt4;
constexpr DTypes kPacked = kInt4s | kFloat4E2M1;  // two to a byte, and always dense
// Only an operator that says Op::coded() ever sees these; see coded.h.
constexpr DTypes kCoded = kFloat8E4M3Fnuz | kFloat8E5M2Fnuz | kFloat8E8M0 | kPacked;
constexpr DTypes kAnyDType = (1u << kDTypeCount) - 1 - kCoded;

// In bytes. For kPacked, that of the byte which holds two.
constexpr int64_t size_of(DType dtype) {
  if (dtype & (kFloat32 | kInt32 | kUInt32)) return 4;
  if (dtype & (kFloat16 | kBFloat16 | kInt16 | kUInt16)) return 2;
  return dtype & (kFloat64 | kInt64 | kUInt64) ? 8 : 1;
}

// Kernels compute in five types only, which keeps the build short. Each holds every value of the
// dtypes that it serves; narrowing an integer result wraps it, and a bool is "not zero".
constexpr DTypes compute_types(DTypes set) {
  DTypes result = set & (kFloat64 | kUInt64);
  if (set & (kFloats | kFloat8s)) result |= kFloat32;
  if (set & (kBool | kInt8 | kUInt8 | kInt16 | kUInt16 | kInt32)) result |= kInt32;
  if (set & (kUInt32 | kInt64)) result |= kInt64;
  return result;
}
constexpr DType compute_type(DType dtype) { return DType(compute_types(dtype)); }

// The C++ types that stand for the dtypes which the language lacks or restricts.
// clang-format off
struct Bool8 { uint8_t bits; };
struct Float8E4M3 { uint8_t bits; };
struct Float8E5M2 { uint8_t bits; };
struct Float16 { uint16_t bits; };
struct BFloat16 { uint16_t bits; };
// clang-format on

template <class T>
inline constexpr DType kDTypeOf = kNoDType;
template <DType D>
struct StorageOf;
#define OPC_STORAGE(dtype, type)                 \
  template <>                                    \
  inline constexpr DType kDTypeOf<type> = dtype; \
  template <>                                    \
  struct StorageOf<dtype> {                      \
    using Type = type;                           \
  }
OPC_STORAGE(kBool, Bool8);
OPC_STORAGE(kInt8, int8_t);
OPC_STORAGE(kUInt8, uint8_t);
OPC_STORAGE(kInt16, int16_t);
OPC_STORAGE(kUInt16, uint16_t);
OPC_STORAGE(kInt32, int32_t);
OPC_STORAGE(kUInt32, uint32_t);
OPC_STORAGE(kInt64, int64_t);
OPC_STORAGE(kUInt64, uint64_t);
OPC_STORAGE(kFloat8E4M3, Float8E4M3);
OPC_STORAGE(kFloat8E5M2, Float8E5M2);
OPC_STORAGE(kFloat16, Float16);
OPC_STORAGE(kBFloat16, BFloat16);
OPC_STORAGE(kFloat32, float);
OPC_STORAGE(kFloat64, double);
#undef OPC_STORAGE

template <DType D>
using Storage = typename StorageOf<D>::Type;
template <class T>
using Compute = Storage<compute_type(kDTypeOf<T>)>;

// Calls `f(T{})` with the storage type of `dtype`, which must be in kSet. It instantiates `f` once
// for each member of the set, so keep the set small.
template <DTypes kSet, class F>
void dispatch(DType dtype, F&& f) {
  constexpr auto first = DType(kSet & (~kSet + 1));
  if constexpr (kSet != first) {
    if (dtype != first) return dispatch<kSet - first>(dtype, f);
  }
  f(Storage<first>{});
}

DType from_abi(OpcDType dtype);  // kNoDType for one that this library does not know
OpcDType to_abi(DType dtype);
const char* name_of(DType dtype);
std::string names_of(DTypes set);  // such as "float16, bfloat16 or float32"

}  // namespace opc
