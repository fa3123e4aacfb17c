// Decides how an elementwise pass walks its operands: the order of the dimensions, the size of a
// tile, and which operands go through a staging buffer. It depends on layouts alone, never on the
// thread count or the instruction set.
#pragma once

#include "core/view.h"

namespace opc {

constexpr int kMaxOperands = 12;

struct Tiling {
  struct Operand {
    Place place;
    DType dtype = kNoDType;
    int64_t strides[kMaxRank] = {};  // in bytes
    // A staged operand is copied between the tensor and a dense buffer, a tile at a time. Any
    // other is dense along a row, or is an input that repeats one value along it.
    bool staged = false;
    int64_t stage_offset = 0;
    int64_t stage_pitch = 0;  // bytes from one row of the buffer to the next
  };

  // Inputs are broadcast to the shape of the outputs.
  Tiling(Span<View> inputs, Span<View> outputs);

  int input_count, operand_count;
  Operand operands[kMaxOperands];  // the inputs, then the outputs

  // Merged dimensions, innermost first. A tile spans `cols` of the first and `rows` of the second.
  int rank = 0;
  int64_t sizes[kMaxRank] = {};
  int64_t cols = 0, rows = 0;
  bool packed = false;  // rows are too short for vectors, so a whole tile is treated as one row
  int64_t tiles = 0, tiles_per_task = 1;
  int64_t stage_bytes = 0;  // for each thread

 private:
  void order_dimensions();
  void merge_dimensions();
  void swap_dimensions(int a, int b);
  int transposed_dimension() const;
  void choose_tiles();
  void place_buffers();
};

}  // namespace opc
