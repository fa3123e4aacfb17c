// The work of quantize and dequantize, whose scales are inputs.
#pragma once

#include <optional>

#include "kernels/quantisation/coder.h"

namespace opc::OPC_ISA::quantisation {

// A scale and a zero point at the rank of the tensor that they cover, which is at least 1.
struct Cover {
  View scale;
  std::optional<View> zero;
  Shape blocks;  // their lengths
};

// An axis of a call. The steps are in elements, and that of the scale leads to the next block.
struct BlockedAxis {
  int64_t length, block, from_step, to_step, scale_step;

  // Takes in the next axis out, if the two are as good as one.
  bool absorb(const BlockedAxis& outer) {
    if (outer.length == 1) return true;
    if (outer.from_step != from_step * length || outer.to_step != to_step * length) return false;
    if (block >= length) {
      block = outer.block >= outer.length ? kEndless : outer.block * length;
    } else if (outer.block != 1 || length % block) {
      return false;
    }
    length *= outer.length;
    return true;
  }
};

// The lines of both views are dense. `scale` and `zero` are dense float32.
inline void add_lines(Plan& p, const Coder& coder, const View& from, const Cover& cover,
                      const View& to) {
  BlockedAxis axes[kMaxRank] = {};  // the innermost first
  int rank = 0;
  for (int i = to.rank() - 1; i >= 0; --i) {
    const BlockedAxis axis = {to.shape[i], cover.blocks[i], from.strides[i], to.strides[i],
                              cover.scale.strides[i]};
    if (rank == 0 || !axes[rank - 1].absorb(axis)) axes[rank++] = axis;
  }
  const Pieces cut = {to.count() / axes[0].length, axes[0].length, Pieces::kTaskSize};
  add_pieces(p, cut, 0, [=](const Run& run, const Piece& piece) {
    int64_t source = piece.col, target = piece.col, entry = 0, line = piece.line;
    for (int i = 1; i < rank; line /= axes[i++].length) {
      const int64_t at = line % axes[i].length;
      source += at * axes[i].from_step, target += at * axes[i].to_step;
      entry += at / axes[i].block * axes[i].scale_step;
    }
    const Scales scales = {run.data<float>(cover.scale) + entry,
                           cover.zero ? run.data<float>(*cover.zero) + entry : nullptr,
                           axes[0].block, piece.col};
    coder.run(run.data(from) + source * size_of(from.dtype),
              run.data(to) + target * size_of(to.dtype), piece.count, scales, kAheadBytes);
  });
}

// For views of any layout that are not empty. It works in the memory order of `to`.
inline void add_coding(Plan& p, const Coder& coder, const View& from, const Cover& given,
                       const View& to) {
  const auto distance = [&](int64_t axis) {
    return to.shape[int(axis)] == 1 ? kEndless : std::abs(to.strides[axis]);
  };
  int64_t order[kMaxRank];
  for (int axis = 0; axis < to.rank(); ++axis) {
    int at = axis;
    for (; at > 0 && distance(order[at - 1]) < distance(axis); --at) order[at] = order[at - 1];
    order[at] = axis;
  }
  const Span<int64_t> axes(order, to.rank());
  const auto floats = [&](const View& view) {
    View result =
        dense_input(p, (view.dtype & kCoded ? decoded(p, view) : view).permute(axes), kFloat32);
    result.set_dense_strides();  // also on the axes of length 1
    return result;
  };
  Cover cover = {floats(given.scale), {}, {}};
  if (given.zero) cover.zero = floats(*given.zero);
  for (int64_t axis : axes) cover.blocks.push_back(given.blocks[int(axis)]);
  const Staged target(p, to.permute(axes), has_dense_lines(to.permute(axes)));
  add_lines(p, coder, with_dense_lines(p, from.permute(axes)), cover, target.view());
  target.finish(p);
}

// float32 does not hold every int32 zero point, so its high bits are added in one pass, and its
// low byte in another.
inline void add_wide_offset(Plan& p, const View& x, const Cover& cover, const View& y) {
  const View zero = dense_input(p, *cover.zero, kInt32);
  const auto floats = [&] { return p.scratch(zero.shape, kFloat32); };
  const View high = floats(), low = floats(), ones = floats();
  p.step([=, count = zero.count()](const Run& run) {
    for (int64_t i = 0; i < count; ++i) {
      const int32_t z = run.data<int32_t>(zero)[i];
      run.data<float>(high)[i] = float(z & ~0xff), run.data<float>(low)[i] = float(z & 0xff);
      run.data<float>(ones)[i] = 1;
    }
  });
  const View sums = p.scratch(x.shape, kFloat32);
  const Coder unclipped = Coder::encoding(x.dtype, kFloat32, kInt32, false);
  add_coding(p, unclipped, x, {cover.scale, high, cover.blocks}, sums);
  add_coding(p, Coder::encoding(kFloat32, y.dtype, kInt32), sums, {ones, low, cover.blocks}, y);
}

}  // namespace opc::OPC_ISA::quantisation
