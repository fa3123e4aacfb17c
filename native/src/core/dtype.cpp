#include "core/dtype.h"

namespace opc {
namespace {

struct Entry {
  const char* name;
  uint8_t code;
};

// In the order of the bits of DType.
constexpr Entry kEntries[kDTypeCount] = {
    {"bool", OPC_BOOL},
    {"int8", OPC_INT},
    {"uint8", OPC_UINT},
    {"int16", OPC_INT},
    {"uint16", OPC_UINT},
    {"int32", OPC_INT},
    {"uint32", OPC_UINT},
    {"int64", OPC_INT},
    {"uint64", OPC_UINT},
    {"float8_e4m3fn", OPC_FLOAT8_E4M3FN},
    {"float8_e5m2", OPC_FLOAT8_E5M2},
    {"float16", OPC_FLOAT},
    {"bfloat16", OPC_BFLOAT},
    {"float32", OPC_FLOAT},
    {"float64", OPC_FLOAT},
    {"float8_e4m3fnuz", OPC_FLOAT8_E4M3FNUZ},
    {"float8_e5m2fnuz", OPC_FLOAT8_E5M2FNUZ},
    {"float8_e8m0", OPC_FLOAT8_E8M0},
    {"float4_e2m1", OPC_FLOAT4_E2M1},
    {"int4", OPC_INT},
    {"uint4", OPC_UINT},
};

constexpr uint8_t bits_of(DType dtype) { return dtype & kPacked ? 4 : size_of(dtype) * 8; }

}  // namespace

DType from_abi(OpcDType dtype) {
  for (int i = 0; i < kDTypeCount && dtype.lanes == 1; ++i) {
    const auto candidate = DType(1u << i);
    if (kEntries[i].code == dtype.code && bits_of(candidate) == dtype.bits) return candidate;
  }
  return kNoDType;
}

OpcDType to_abi(DType dtype) { return {kEntries[__builtin_ctz(dtype)].code, bits_of(dtype), 1}; }

const char* name_of(DType dtype) { return dtype ? kEntries[__builtin_ctz(dtype)].name : "unknown"; }

std::string names_of(DTypes set) {
  std::string text;
  for (; set; set &= set - 1) {
    if (!text.empty()) text += set & (set - 1) ? ", " : " or ";
    text += kEntries[__builtin_ctz(set)].name;
  }
  return text;
}

}  // namespace opc
