// Leaves an entry point with a status, and a text for aclGetRecentErrMsg().
#pragma once

#include "aclnn/aclnn_base.h"

#pragma GCC visibility push(default)
namespace aclcpu {

// An answer that CANN would give too.
[[noreturn]] __attribute__((format(printf, 2, 3))) void fail(int status, const char* format, ...);

// A mistake that CANN may punish late or not at all, so it is also reported.
[[noreturn]] __attribute__((format(printf, 2, 3))) void misuse(int status, const char* format, ...);

}  // namespace aclcpu
#pragma GCC visibility pop
