// Refusals and failures. They travel as exceptions and become status codes at the C ABI.
#pragma once

#include <string>

#include "opconform.h"

namespace opc {

struct Error {
  OpcStatus status;
  std::string message;
};

// Both take printf formats.
[[noreturn]] void fail(OpcStatus status, const char* format, ...)
    __attribute__((format(printf, 2, 3)));
// Fails with OPC_ERR_INVALID: the operator's contract does not allow this call.
[[noreturn]] void refuse(const char* format, ...) __attribute__((format(printf, 1, 2)));

}  // namespace opc
