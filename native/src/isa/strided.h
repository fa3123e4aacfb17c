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

// Asks for memory that will soon be needed. It never faults, so the range need not exist.
OPC_INLINE void prefetch(const char* start, int64_t bytes) {
#pragma GCC unroll 4
  for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(start + at);
}

#if defined(__SSE2__)
constexpr bool kCanStream = true;
#else
constexpr bool kCanStream = false;
#endif

// A memcpy that bypasses the caches where the CPU can, which saves reading the target first. Call
// finish_streaming() before any other thread may look at the target.
void stream(char* to, const char* from, int64_t bytes);
void finish_streaming();

}  // namespace opc::OPC_ISA
