// The library that does the arithmetic, reached through the opconform C ABI alone.
#pragma once

#include <map>
#include <string>

#include "opconform.h"

namespace aclcpu {

struct Kernels {
  decltype(&opc_op_info) op_info;
  decltype(&opc_plan) plan;
  decltype(&opc_run) run;
  decltype(&opc_release) release;
  decltype(&opc_last_error) last_error;
  std::map<std::string, int32_t> by_contract;
  std::string info;
  bool bundled;
};

// Loads the file that OPCONFORM_ACLNN_KERNELS names, or else the bundled library. Throws 561112.
const Kernels& kernels();

}  // namespace aclcpu
