// What attention's two inner loops share: the operands, the rules for scores, and the state of
// an online softmax.
#pragma once

#include <optional>

#include "isa/math.h"
#include "isa/multiply.h"

namespace opc::OPC_ISA::attention {

constexpr int64_t kTileRows = 64;

// Some positions of some query heads that share a key head, and the keys that they are to meet.
// Its rows count the positions of each head in turn. Heads are counted through the whole batch.
struct Tile {
  int64_t key_head, head, heads, position, positions, first_key, end_key;

  int64_t rows() const { return heads * positions; }
};

// For each row of a tile: the greatest score so far, and the sums of exp(score - top) and of that
// weight times the values. The rows of `sums` have room for whole vectors.
struct State {
  State(float* memory, int64_t value_width)
      : top(memory),
        total(memory + kTileRows),
        sums{memory + 2 * kTileRows, pitch_of(value_width)} {}
  static int64_t floats(int64_t rows, int64_t value_width) {
    return 2 * kTileRows + rows * pitch_of(value_width);
  }

  float *top, *total;
  Rows<float> sums;
};

// What to subtract from scores. Until a row has seen a key, its top would make NaN of them.
OPC_INLINE F32 level_of(F32 top) { return select(top == -kInfinity, 0, top); }

OPC_INLINE F32 lane_numbers() {
  F32 numbers = {};
  for (int i = 0; i < kLanes<float>; ++i) numbers[i] = float(i);
  return numbers;
}

// For comparing with the number of a row or a key in a block.
inline float clamped(int64_t index) { return float(std::clamp<int64_t>(index, -1, 1 << 20)); }

struct Operands {
  Matrices q, k, v;
  std::optional<Matrices> mask;  // with the shape of the scores
  int64_t width, value_width;
  float scale, softcap;
  int64_t earliest, latest;  // position i sees the keys from i + earliest to i + latest

  // Turns a block of products into scores, in either layout. Returns what is left to multiply by.
  float adjust(Rows<float> scores, Rows<const float> masks, int64_t rows, int64_t cols) const {
    if (!mask && softcap == 0) return scale;
    const bool is_bool = mask && mask->view().dtype == kBool;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t col = 0; col < cols; col += kLanes<float>) {
        F32 s = load(scores[row] + col) * scale;
        if (softcap > 0) s = softcap * tanh(s / softcap);
        if (mask) {
          const F32 m = load(masks[row] + col);
          s = is_bool ? select(m != 0, s, -kInfinity) : s + m;
        }
        store(scores[row] + col, s);
      }
    }
    return 1;
  }
};

// A window of keys or values as float32. With `vectors`, its rows may be read in whole vectors,
// whose spare lanes hold zeros.
inline Rows<const float> block_of(const Run& run, const Matrices& matrices, const Window& window,
                                  Rows<float> buffer, bool vectors) {
  if (!vectors || window.cols % kLanes<float> == 0) {
    if (const Rows<float> rows = matrices.in_place(run, window); rows.data) return rows;
  }
  if (vectors) clear_spare_lanes(buffer, window.rows, window.cols);
  matrices.read(run, window, buffer);
  return buffer;
}

}  // namespace opc::OPC_ISA::attention
