// Tells a valid call in dtypes that its contract leaves optional, and that have no kernel here,
// from an invalid one.
#pragma once

#include "core/op.h"

namespace opc {

// For a call that `op` has refused: fails with OPC_ERR_NO_KERNEL if its contract takes it.
void fail_if_only_the_kernel_lacks(const Op& op, const OpcCall& call);

}  // namespace opc
