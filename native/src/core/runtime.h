// Chooses the instruction set and the thread count, once, from the CPU and the environment.
#pragma once

#include <string>

#include "core/op.h"

namespace opc {

struct Runtime {
  Registry ops;
  std::string info;   // such as "avx2, 2 threads"
  std::string error;  // why nothing can be planned; the descriptions are there all the same
};

const Runtime& runtime();

}  // namespace opc
