// Loads and stores of floats that lie in pairs, as one vector for each member of a pair.
#pragma once

#include <utility>

#include "isa/memory.h"

namespace opc::OPC_ISA {

struct Pair {
  F32 first, second;
};

namespace detail {

// Lane i takes lane `source(i)` of the two vectors laid end to end.
template <size_t (*source)(size_t), size_t... I>
OPC_INLINE F32 shuffled(Pair v, std::index_sequence<I...>) {
#if defined(__clang__)
  return __builtin_shufflevector(v.first, v.second, source(I)...);
#else
  return __builtin_shuffle(v.first, v.second, U32{source(I)...});
#endif
}
template <size_t kStart>
constexpr size_t every_other(size_t i) {
  return kStart + 2 * i;
}
template <size_t kStart>
constexpr size_t in_turns(size_t i) {
  return kStart + i / 2 + i % 2 * kLanes<float>;
}
constexpr std::make_index_sequence<kLanes<float>> kEachLane;

}  // namespace detail

// Two vectors' worth of elements, as the even ones and the odd ones.
template <class T>
OPC_INLINE Pair load_apart(const T* from) {
  using namespace detail;
  const Pair v = {load(from), load(from + kLanes<float>)};
  return {shuffled<every_other<0>>(v, kEachLane), shuffled<every_other<1>>(v, kEachLane)};
}
OPC_INLINE Pair load_apart(const BFloat16* from) { return {load_even(from), load_odd(from)}; }

template <class T>
OPC_INLINE void store_together(T* to, Pair v) {
  using namespace detail;
  store(to, shuffled<in_turns<0>>(v, kEachLane));
  store(to + kLanes<float>, shuffled<in_turns<kLanes<float> / 2>>(v, kEachLane));
}
OPC_INLINE void store_together(BFloat16* to, Pair v) { store_even_odd(to, v.first, v.second); }

}  // namespace opc::OPC_ISA
