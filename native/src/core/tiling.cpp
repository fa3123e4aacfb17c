#include "core/tiling.h"

#include <algorithm>
#include <cstdlib>

#include "core/error.h"

namespace opc {
namespace {

// Elements in a task: enough to hide handing it out, few enough that 2^16 elements use 4 threads.
constexpr int64_t kTaskElements = 16384;
// Elements in a staged tile, so that the buffers stay in the L1 cache.
constexpr int64_t kStagedElements = 2048;
// Below this length, a call per row costs more than packing the rows together.
constexpr int64_t kShortRow = 48;
// A transposed tile, in bytes along each side. Both sides are long runs in memory for some
// operand, and the buffer stays in the L2 cache. Main memory wants a squarer tile, and a small
// matrix one that leaves work for several threads.
constexpr int64_t kLargeTile[] = {1024, 768}, kCachedTile[] = {2048, 256};
constexpr int64_t kLargeMatrix = 1 << 20;

}  // namespace

Tiling::Tiling(Span<View> inputs, Span<View> outputs)
    : input_count(inputs.size), operand_count(inputs.size + outputs.size) {
  if (operand_count > kMaxOperands) fail(OPC_ERR_INTERNAL, "a pass has too many operands");
  const Shape shape = same_shape(outputs);
  for (int i = 0; i < operand_count; ++i) {
    const View view = i < input_count ? inputs[i].broadcast_to(shape) : outputs[i - input_count];
    operands[i].place = view.place;
    operands[i].dtype = view.dtype;
    rank = 0;
    for (int axis = shape.rank - 1; axis >= 0; --axis) {
      if (shape[axis] == 1) continue;
      sizes[rank] = shape[axis];
      operands[i].strides[rank++] = view.strides[axis] * size_of(view.dtype);
    }
  }
  if (shape.count() == 0) return;
  order_dimensions();
  merge_dimensions();
  choose_tiles();
  place_buffers();
}

void Tiling::swap_dimensions(int a, int b) {
  std::swap(sizes[a], sizes[b]);
  for (int i = 0; i < operand_count; ++i) std::swap(operands[i].strides[a], operands[i].strides[b]);
}

// Follows the first output through memory, forwards, since scattered writes cost the most.
void Tiling::order_dimensions() {
  const int64_t* leader = operands[input_count].strides;
  for (int d = 0; d < rank; ++d) {
    if (leader[d] < 0) {
      for (int i = 0; i < operand_count; ++i) {
        operands[i].place.offset += operands[i].strides[d] * (sizes[d] - 1);
        operands[i].strides[d] *= -1;
      }
    }
    for (int k = d; k > 0 && leader[k] < leader[k - 1]; --k) swap_dimensions(k, k - 1);
  }
}

void Tiling::merge_dimensions() {
  int kept = 0;
  for (int d = 0; d < rank; ++d) {
    const auto continues = [&](const Operand& operand) {
      return operand.strides[d] == operand.strides[kept - 1] * sizes[kept - 1];
    };
    if (kept > 0 && std::all_of(operands, operands + operand_count, continues)) {
      sizes[kept - 1] *= sizes[d];
    } else {
      swap_dimensions(kept++, d);
    }
  }
  // There are always two dimensions, so that a tile has rows and columns.
  for (rank = kept; rank < 2; ++rank) {
    sizes[rank] = 1;
    for (int i = 0; i < operand_count; ++i) {
      operands[i].strides[rank] = rank == 0 ? size_of(operands[i].dtype) : 0;
    }
  }
}

// The dimension along which some operand is denser than along the innermost one, or 0.
int Tiling::transposed_dimension() const {
  for (int i = 0; i < operand_count; ++i) {
    const int64_t* strides = operands[i].strides;
    int densest = 0;
    for (int d = 1; d < rank; ++d) {
      if (strides[d] != 0 && std::abs(strides[d]) < std::abs(strides[densest])) densest = d;
    }
    if (densest) return densest;
  }
  return 0;
}

void Tiling::choose_tiles() {
  const int transposed = transposed_dimension();
  if (transposed) swap_dimensions(1, transposed);
  packed = sizes[0] < kShortRow && sizes[1] > 1;
  int64_t staged_size = 0;
  for (int i = 0; i < operand_count; ++i) {
    Operand& operand = operands[i];
    const int64_t size = size_of(operand.dtype), step = operand.strides[0];
    operand.staged =
        (step != size && step != 0) || (packed && operand.strides[1] != step * sizes[0]);
    if (operand.staged) staged_size += size;
  }
  if (transposed && !packed) {
    const int64_t size = size_of(operands[input_count].dtype);
    const auto [col_bytes, row_bytes] =
        sizes[0] * sizes[1] < kLargeMatrix ? kCachedTile : kLargeTile;
    rows = std::min(sizes[1], row_bytes / std::max<int64_t>(size, 2));
    cols = std::min(sizes[0], col_bytes / std::max<int64_t>(staged_size, 4));
  } else {
    const int64_t elements = staged_size ? kStagedElements : kTaskElements;
    cols = std::min(sizes[0], elements);
    rows = std::min(sizes[1], elements / cols);
  }
  tiles = ceil_div(sizes[0], cols) * ceil_div(sizes[1], rows);
  for (int d = 2; d < rank; ++d) tiles *= sizes[d];
  tiles_per_task = ceil_div(kTaskElements, cols * rows);
}

void Tiling::place_buffers() {
  for (int i = 0; i < operand_count; ++i) {
    Operand& operand = operands[i];
    if (!operand.staged) continue;
    operand.stage_pitch = cols * size_of(operand.dtype);
    // An odd number of cache lines spreads the rows over all the sets of the cache.
    if (!packed && rows > 1) operand.stage_pitch = (ceil_div(operand.stage_pitch, 64) | 1) * 64;
    operand.stage_offset = stage_bytes;
    stage_bytes += round_up(operand.stage_pitch * rows, 64);
  }
}

}  // namespace opc
