// Attention for a tile with too few rows to fill a vector, as in decoding. The lanes run along
// the width of a head, and then along the keys. All rows meet a key while it is in the L1 cache.
#pragma once

#include <cstring>

#include "kernels/attention/operands.h"

namespace opc::OPC_ISA::attention {

// The sums of neighbouring lanes: those of a, and then those of b.
template <size_t... I>
OPC_INLINE F32 add_neighbours(F32 a, F32 b, std::index_sequence<I...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, 2 * I...) + __builtin_shufflevector(a, b, 2 * I + 1 ...);
#else
  return __builtin_shuffle(a, b, I32{2 * I...}) + __builtin_shuffle(a, b, I32{2 * I + 1 ...});
#endif
}

OPC_INLINE F32 add_neighbours(F32 a, F32 b) {
  return add_neighbours(a, b, std::make_index_sequence<kLanes<float>>());
}

class FewQueries {
 public:
  static constexpr int64_t kMostRows = kLanes<float> - 1;

  explicit FewQueries(const Operands& x) : x_(x) {}

  int64_t floats() const { return (kMostRows + kKeys) * pitch() + 2 * kMostRows * kKeys; }

  void run(const Run& run, const Tile& tile, const State& state, float* memory) const {
    const int64_t rows = tile.rows(), width = x_.width, value_width = x_.value_width;
    const Rows<float> q = {memory, pitch()}, buffer = q.from(kMostRows, 0);
    const Rows<float> scores = {buffer[kKeys], kKeys}, masks = scores.from(kMostRows, 0);

    clear_spare_lanes(q, rows, width);
    std::memset(state.sums.data, 0, rows * state.sums.pitch * sizeof(float));
    for (int64_t i = 0; i < tile.heads; ++i) {
      x_.q.read(run, {tile.head + i, tile.position, 0, tile.positions, width},
                q.from(i * tile.positions, 0));
    }
    for (int64_t key = tile.first_key; key < tile.end_key; key += kKeys) {
      const int64_t keys = std::min(kKeys, tile.end_key - key);
      const Window values = {tile.key_head, key, 0, keys, value_width};
      const auto k = block_of(run, x_.k, {tile.key_head, key, 0, keys, width}, buffer, true);
      const Strided all_k = x_.k.at(run, {tile.key_head, key, 0, keys, width}),
                    all_v = x_.v.at(run, values);
      for (int64_t j = 0; j < keys; j += kLanes<float>) {
        prefetch_rows(all_v, j, value_width);
        prefetch_rows(all_k, j + kKeysAhead, width);
        for (int64_t row = 0; row < rows; ++row) {
          store(scores[row] + j, products<kLanes<float>>(q[row], k, j, keys - 1));
        }
      }
      if (x_.mask) clear_spare_lanes(masks, rows, keys);
      for (int64_t i = 0; x_.mask && i < tile.heads; ++i) {
        x_.mask->read(run, {tile.head + i, tile.position, key, tile.positions, keys},
                      masks.from(i * tile.positions, 0));
      }
      const float scale = x_.adjust(scores, masks, rows, keys);
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t offset = tile.position + row % tile.positions - key;
        weigh(state, row, scores[row], keys, scale, clamped(offset + x_.earliest),
              clamped(std::min(keys - 1, offset + x_.latest)));
      }
      if (value_width == 0) continue;
      const auto v = block_of(run, x_.v, values, buffer, true);
      multiply({scores.data, kKeys, 1, v, state.sums, state.sums, rows, value_width, keys});
    }
  }

 private:
  static constexpr int64_t kKeys = 64, kKeysAhead = 16;

  int64_t pitch() const { return pitch_of(std::max(x_.width, x_.value_width)); }

  // Decoding is bound by memory, and reads it in an order that the CPU does not foresee.
  static void prefetch_rows(Strided m, int64_t first, int64_t cols) {
    if (m.col_step <= 0 || m.col_step > int64_t{sizeof(float)}) return;
    for (int i = 0; i < kLanes<float>; ++i)
      prefetch(m.data + (first + i) * m.row_step, cols * m.col_step);
  }

  // The products of a query with kCount keys, each spread over kLanes / kCount neighbouring lanes.
  // The last key stands in for those past it.
  template <int kCount>
  OPC_INLINE F32 products(const float* q, Rows<const float> k, int64_t first, int64_t last) const {
    if constexpr (kCount > 4) {
      const F32 earlier = products<kCount / 2>(q, k, first, last);
      return add_neighbours(earlier, products<kCount / 2>(q, k, first + kCount / 2, last));
    } else {
      const float* keys[4];
      F32 sums[4];
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) keys[i] = k[std::min(first + i, last)], sums[i] = F32{};
      for (int64_t at = 0; at < x_.width; at += kLanes<float>) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) sums[i] = mul_add(load(q + at), load(keys[i] + at), sums[i]);
      }
      return add_neighbours(add_neighbours(sums[0], sums[1]), add_neighbours(sums[2], sums[3]));
    }
  }

  // Turns one row's scores into weights, of which those from `first` to `last` are seen, and
  // brings what was summed before to the new top.
  void weigh(const State& state, int64_t row, float* scores, int64_t keys, float scale, float first,
             float last) const {
    const F32 before = splat<F32>(state.top[row]);
    F32 tops = before, totals = {}, key = lane_numbers();
    for (int64_t j = 0; j < keys; j += kLanes<float>, key += float(kLanes<float>)) {
      F32 s = select(key >= first, load(scores + j) * scale, -kInfinity);
      s = select(key <= last, s, -kInfinity);
      store(scores + j, s);
      tops = max(s, tops);  // which ignores NaN: the total carries that
    }
    const float top = fold_lanes(tops, [](auto a, auto b) { return a > b ? a : b; });
    const F32 level = level_of(splat<F32>(top));
    for (int64_t j = 0; j < keys; j += kLanes<float>) {
      const F32 weights = exp_nonpositive(load(scores + j) - level);
      store(scores + j, weights);
      totals += weights;
    }
    if (top != state.top[row]) {
      const F32 decay = exp_nonpositive(before - level);
      float* const sums = state.sums[row];
      for (int64_t i = 0; i < x_.value_width; i += kLanes<float>)
        store(sums + i, load(sums + i) * decay);
      state.total[row] *= decay[0];
      state.top[row] = top;
    }
    state.total[row] += sum_lanes(totals);
  }

  Operands x_;
};

}  // namespace opc::OPC_ISA::attention
