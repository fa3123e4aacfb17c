// Copies between strided memory and dense buffers. They touch only the elements named.
#pragma once

#include <cstdint>

#include "isa/target.h"

namespace opc::OPC_ISA {

// A matrix in memory. Steps are in bytes and of any sign.
struct Strided {
  char* data;
  int64_t row_step, col_step;
};

// Copies rows x cols elements of `size` bytes (1, 2, 4 or 8), transposing in registers if it helps.
void copy_matrix(Strided from, Strided to, int64_t rows, int64_t cols, int64_t size);

}  // namespace opc::OPC_ISA
