// The dtypes of aclnn, and single values of them.
#pragma once

#include "acl/acl_base.h"
#include "opconform.h"

namespace aclcpu {

// A dtype that the C ABI cannot describe has no lanes, so that the kernels refuse it.
OpcDType to_opc(aclDataType dtype);

inline bool is_float(OpcDType dtype) { return dtype.code == OPC_FLOAT || dtype.code == OPC_BFLOAT; }

// long double holds every 64-bit integer on x86-64 and on aarch64 Linux.
long double read_number(const void* bytes, OpcDType dtype);

// Rounds to the nearest float, or toward zero and into the range of an integer type.
void write_number(long double value, OpcDType dtype, void* bytes);

}  // namespace aclcpu
