// Dense rows of any length, for kernels that walk memory themselves.
#pragma once

#include <utility>

#include "isa/memory.h"

namespace opc::OPC_ISA {

constexpr int64_t kFloatLanes = kLanes<float>;

OPC_INLINE I32 lanes_below(int64_t count) {
  I32 index = {};
#pragma GCC unroll 16
  for (int i = 0; i < kFloatLanes; ++i) index[i] = i;
  return index < int32_t(count);
}

// Adds the lanes that vector kNext holds to those `picked` from the vectors before it.
template <int kStride, int kFirst, int kNext, size_t... I>
OPC_INLINE F32 pick_lanes(F32 picked, const F32* vectors, std::index_sequence<I...> lanes) {
  if constexpr (kNext == kStride) {
    return picked;
  } else {
    constexpr size_t n = kFloatLanes, from[] = {(I * kStride + kFirst)...};
#define OPC_SOURCES (from[I] / n == kNext ? n + from[I] % n : kNext == 1 ? from[I] % n : I)...
#if defined(__clang__)
    picked = __builtin_shufflevector(picked, vectors[kNext], OPC_SOURCES);
#else
    picked = __builtin_shuffle(picked, vectors[kNext], I32{OPC_SOURCES});
#endif
#undef OPC_SOURCES
    return pick_lanes<kStride, kFirst, kNext + 1>(picked, vectors, lanes);
  }
}

// Every kStride-th lane of kStride vectors, from lane kFirst on.
template <int kStride, int kFirst = 0>
OPC_INLINE F32 spaced_lanes(const F32* vectors) {
  return pick_lanes<kStride, kFirst, 1>(vectors[0], vectors,
                                        std::make_index_sequence<kFloatLanes>());
}

// For a row that is shorter than a vector, which is too rare to be worth inlining.
template <class T>
OPC_ONE_COPY F32 load_short(const T* from, int64_t count) {
  return load_first(from, count);
}
template <class T>
OPC_ONE_COPY void store_short(T* to, int64_t count, F32 v) {
  store_first(to, count, v);
}

// Calls `f(at)` for steps that cover a row of at least one. The last may overlap the one before.
template <int64_t kStep = kFloatLanes, class F>
OPC_INLINE void cover(int64_t length, F f) {
  const int64_t last = length - kStep;
  for (int64_t at = 0; at < last; at += kStep) f(at);
  f(last);
}

// Adds up the terms of `runs` rows that lie `pitch` apart. `add(sum, vector, its address)` adds a
// vector's terms, and `neutral` is a value whose term is 0.
template <class T, class Add>
OPC_INLINE float sum_runs(const T* x, int64_t runs, int64_t pitch, int64_t length, Add add,
                          float neutral) {
  constexpr int64_t n = kFloatLanes;
  const I32 seen = lanes_below(n - length % n);  // by the last vector, which overlaps another
  F32 a = {}, b = {}, c = {}, d = {};
  for (; runs > 0; --runs, x += pitch) {
    const auto take = [&](F32& sum, int64_t at) { sum = add(sum, load(x + at), x + at); };
    int64_t at = 0;
    for (; at + 4 * n <= length; at += 4 * n) {
      take(a, at), take(b, at + n), take(c, at + 2 * n), take(d, at + 3 * n);
    }
    if (at + n <= length) take(a, at);
    if (at + 2 * n <= length) take(b, at + n);
    if (at + 3 * n <= length) take(c, at + 2 * n);
    if (length < n) {
      d = add(d, select(lanes_below(length), load_short(x, length), neutral), x);
    } else if (length % n) {
      d = add(d, select(seen, neutral, load(x + length - n)), x + length - n);
    }
  }
  return sum_lanes((a + b) + (c + d));
}

template <class T>
OPC_INLINE float sum_runs(const T* x, int64_t runs, int64_t pitch, int64_t length) {
  return sum_runs(x, runs, pitch, length, [](F32 sum, F32 v, const T*) { return sum + v; }, 0);
}

}  // namespace opc::OPC_ISA
