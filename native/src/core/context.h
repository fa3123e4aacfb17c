// What version 2 of the C ABI adds to a call, held against what this library can do.
#pragma once

#include "core/op.h"

namespace opc {

// Fails unless the call means the same without its context, which may be NULL: it is on the CPU,
// its lists have one length, and no tensor is blocked.
void check_context(const OpcOpInfo& info, const OpcCall& call, const OpcContext* context);

// Fails if the call has a dtype of kCoded, and `op` does not take those.
void check_coded(const Op& op, const OpcCall& call);

}  // namespace opc
