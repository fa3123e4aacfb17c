// Attention for a tile with enough rows to fill a vector. Each lane takes a query, so the scores
// and the sums are transposed. Then the softmax never adds across lanes, and keys and values are
// both the factor that a product reads where it lies.
#pragma once

#include <cstring>

#include "kernels/attention/operands.h"

namespace opc::OPC_ISA::attention {

class ManyQueries {
 public:
  explicit ManyQueries(const Operands& x) : x_(x), q_(swap_last_axes(x.q.view())) {
    if (x.mask) mask_.emplace(swap_last_axes(x.mask->view()));
  }

  int64_t floats() const {
    return (x_.width + x_.value_width + 2 * kKeys) * kPitch + kKeys * block_pitch();
  }

  void run(const Run& run, const Tile& tile, const State& state, float* memory) const {
    const int64_t rows = tile.rows(), width = x_.width, value_width = x_.value_width;
    const Rows<float> q = {memory, kPitch}, sums = q.from(width, 0);
    const Rows<float> scores = sums.from(value_width, 0), masks = scores.from(kKeys, 0);
    const Rows<float> buffer = {masks[kKeys], block_pitch()};
    alignas(64) float positions[kTileRows] = {};

    clear_spare_lanes(q, width, rows);
    if (mask_) clear_spare_lanes(masks, kKeys, rows);
    std::memset(sums.data, 0, value_width * kPitch * sizeof(float));
    for (int64_t i = 0; i < tile.heads; ++i) {
      const int64_t row = i * tile.positions;
      q_.read(run, {tile.head + i, 0, tile.position, width, tile.positions}, q.from(0, row));
      for (int64_t j = 0; j < tile.positions; ++j) positions[row + j] = float(j);
    }
    for (int64_t key = tile.first_key; key < tile.end_key; key += kKeys) {
      const int64_t keys = std::min(kKeys, tile.end_key - key);
      const auto k = block_of(run, x_.k, {tile.key_head, key, 0, keys, width}, buffer, false);
      multiply({k.data, k.pitch, 1, q, {}, scores, keys, rows, width});
      for (int64_t i = 0; mask_ && i < tile.heads; ++i) {
        mask_->read(run, {tile.head + i, key, tile.position, keys, tile.positions},
                    masks.from(0, i * tile.positions));
      }
      const float scale = x_.adjust(scores, masks, keys, rows);
      for (int64_t row = 0; row < rows; row += kLanes<float>) {
        const F32 top = finish_scores(tile, key, keys, scores.from(0, row), scale,
                                      load(positions + row), load(state.top + row));
        weigh(state, row, top, scores.from(0, row), keys, sums.from(0, row));
      }
      if (value_width == 0) continue;
      const auto v = block_of(run, x_.v, {tile.key_head, key, 0, keys, value_width}, buffer, false);
      multiply({v.data, 1, v.pitch, scores, sums, sums, value_width, rows, keys});
    }
    const Strided to = state.sums.strided();
    copy_matrix(sums.strided(), {to.data, to.col_step, to.row_step}, value_width, rows,
                sizeof(float));
  }

 private:
  static constexpr int64_t kKeys = 96, kPitch = pitch_of(kTileRows);

  int64_t block_pitch() const { return pitch_of(std::max(x_.width, x_.value_width)); }

  // Scales the scores of one vector of rows, hides those outside the window, and raises `top`.
  F32 finish_scores(const Tile& tile, int64_t key, int64_t keys, Rows<float> scores, float scale,
                    F32 positions, F32 top) const {
    // The first key is seen by the tile's positions from `first` to `last`.
    const int64_t first = key - tile.position - x_.latest, last = key - tile.position - x_.earliest;
    const bool all_seen = first + keys <= 1 && last >= tile.positions - 1;
    for (int64_t j = 0; j < keys; ++j) {
      F32 s = load(scores[j]) * scale;
      if (!all_seen) {
        s = select(positions >= clamped(first + j), s, -kInfinity);
        s = select(positions <= clamped(last + j), s, -kInfinity);
      }
      store(scores[j], s);
      top = max(s, top);  // which ignores NaN: the total carries that
    }
    return top;
  }

  // Turns those scores into weights, and brings what was summed before to the new top.
  void weigh(const State& state, int64_t row, F32 top, Rows<float> scores, int64_t keys,
             Rows<float> sums) const {
    const F32 before = load(state.top + row), level = level_of(top);
    F32 total = {};
    for (int64_t j = 0; j < keys; ++j) {
      const F32 weight = exp_nonpositive(load(scores[j]) - level);
      store(scores[j], weight);
      total += weight;
    }
    const F32 decay = exp_nonpositive(before - level);
    store(state.top + row, top);
    store(state.total + row, mul_add(load(state.total + row), decay, total));
    if (!any(top != before)) return;
    for (int64_t i = x_.value_width - 1; i >= 0; --i) store(sums[i], load(sums[i]) * decay);
  }

  Operands x_;
  Matrices q_;  // transposed, as is the mask
  std::optional<Matrices> mask_;
};

}  // namespace opc::OPC_ISA::attention
