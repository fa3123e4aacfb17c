#include "core/error.h"

#include <cstdarg>
#include <cstdio>

namespace opc {
namespace {

std::string formatted(const char* format, va_list arguments) {
  char text[768];
  std::vsnprintf(text, sizeof text, format, arguments);
  return text;
}

}  // namespace

void fail(OpcStatus status, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Error error{status, formatted(format, arguments)};
  va_end(arguments);
  throw error;
}

void refuse(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Error error{OPC_ERR_INVALID, formatted(format, arguments)};
  va_end(arguments);
  throw error;
}

}  // namespace opc
