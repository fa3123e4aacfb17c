// The random numbers that the sampling kernels share.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/threads.h"
#include "core/view.h"
#include "isa/target.h"

namespace opc::OPC_ISA {

// The finaliser of SplitMix64.
inline uint64_t mix(uint64_t z) {
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

// Calls `f(i, u)` for i from 0 to count - 1, with u uniform on [0, 1). A draw depends on its index
// alone, so threads cannot change it. The seed is mixed so that the streams of nearby seeds are
// not shifted copies of each other.
template <class F>
void for_each_draw(uint64_t seed, int64_t count, int threads, const F& f) {
  constexpr int64_t kDrawsPerTask = 4096;
  parallel_for(ceil_div(count, kDrawsPerTask), threads, [&](int64_t task, int) {
    const int64_t end = std::min(count, (task + 1) * kDrawsPerTask);
    for (int64_t i = task * kDrawsPerTask; i < end; ++i) {
      f(i, double(mix(mix(seed) + uint64_t(i + 1) * 0x9e3779b97f4a7c15) >> 11) * 0x1p-53);
    }
  });
}

}  // namespace opc::OPC_ISA
