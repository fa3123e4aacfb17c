// Products of quantised matrices: exact for 8-bit integers, and through float32 for float codes.
#include "core/coded.h"
#include "core/op.h"
#include "isa/sweep.h"
#include "kernels/scaled_matmul/integer_product.h"

namespace opc::OPC_ISA {
namespace {

using namespace scaled_matmul;

// Float codes times their scales. The lines are the rows of A, or the columns of B.
class ScaledFactor final : public Factor {
 public:
  ScaledFactor(const View& codes, const Entries& scales, bool is_b)
      : codes_(codes), scales_(scales), is_b_(is_b) {}

  void read(const Run& run, const Window& w, Rows<float> to) const override {
    codes_.read(run, w, to);
    const int64_t first = is_b_ ? w.col : w.row, lines = is_b_ ? w.cols : w.rows;
    const int64_t start = is_b_ ? w.row : w.col, depth = is_b_ ? w.rows : w.cols;
    for (int64_t line = 0; line < lines; line += kLines) {
      const int64_t count = std::min(kLines, lines - line);
      for (int64_t k = 0, end; k < depth; k = end) {
        float scales[kLines];
        scales_.read(run, first + line, count, start + k, scales);
        end = std::min(depth, scales_.end_of_block(start + k) - start);
        for (; k < end; ++k) {
          for (int64_t i = 0; i < count; ++i)
            (is_b_ ? to[k][line + i] : to[line + i][k]) *= scales[i];
        }
      }
    }
  }

 private:
  static constexpr int64_t kLines = 64;

  Matrices codes_;
  Entries scales_;
  bool is_b_;
};

// Scales of blocks go onto the codes, and others onto the sums.
void add_float_product(Plan& p, const Operands& x) {
  const View sums = p.scratch(x.y.view().shape, kFloat32);
  const bool blocks = x.has_blocks();
  const auto factor = [&](const View& codes, const Entries& scales, bool is_b) {
    return blocks ? std::make_unique<ScaledFactor>(codes, scales, is_b) : factor_of(codes);
  };
  add_product(p, factor(x.a, x.scale_a, false), factor(x.b, x.scale_b, true), x.a.shape[1], nullptr,
              sums);
  const Tiles tiles(sums.shape, 0, false);
  p.step([=, from = Matrices(sums), threads = tiles.threads(p)](const Run& run) {
    parallel_for(tiles.count(), threads, [&](int64_t index, int) {
      float line[Tiles::kMostCols], spare[Tiles::kMostCols];
      float rows[Tiles::kMostRows], cols[Tiles::kMostCols];
      const Window tile = tiles[index];
      (blocks ? Entries(1) : x.scale_a).read(run, tile.row, tile.rows, 0, rows);
      (blocks ? Entries(1) : x.scale_b).read(run, tile.col, tile.cols, 0, cols);
      for (int64_t i = 0; i < tile.rows; ++i) {
        const Window row = {0, tile.row + i, tile.col, 1, tile.cols};
        clear_spare_lanes({line, 0}, 1, row.cols);
        from.read(run, row, {line, 0});
        for (int64_t j = 0; j < row.cols; j += kLanes<float>) {
          store(line + j, load(line + j) * rows[i] * load(cols + j));
        }
        x.finish(run, row, {line, 0}, spare);
      }
    });
  });
}

enum Slot { kA, kB, kScaleA, kScaleB, kZeroA, kZeroB, kBias };

constexpr DTypes kFloatCodes = kFloat8s | kFloat8E4M3Fnuz | kFloat4E2M1;

DTypes scales_for(DType codes) {
  if (codes == kFloat4E2M1) return kFloat8E8M0 | kFloat8E4M3;
  return codes == kFloat8E4M3 ? kFloat32 | kFloat8E8M0 : kFloat32;
}

// An input in a dtype that the products can read.
View readable(Plan& p, Slot slot) {
  const View view = p.input(slot);
  View result = view;
  if (view.dtype & kCoded) {
    result = decoded(p, view);
  } else if (slot > kB && view.dtype & kFloat8s) {
    result = dense_input(p, view, kFloat32);
  }
  result.name = view.name;
  return result;
}

void check_dtypes(const Plan& p, DType out) {
  const View a = p.input(kA);
  require_dtype(a, kInt8 | kUInt8 | kFloatCodes);
  const bool floats = a.dtype & kFloatCodes;
  require_dtype(p.input(kB), a.dtype == kFloat8E5M2 ? kFloat8E4M3 : floats ? a.dtype : kInt8);
  const DTypes scales = scales_for(a.dtype);
  if (p.has(kScaleA) && p.has(kScaleB)) same_dtype({p.input(kScaleA), p.input(kScaleB)}, scales);
  const DTypes outs = floats ? kFloats : kFloats | kInt32;
  if (!(out & outs))
    refuse("out_dtype is %s, but must be %s", name_of(out), names_of(outs).c_str());
  if (floats && (p.has(kZeroA) || p.has(kZeroB))) {
    refuse("codes of %s have no zero points", name_of(a.dtype));
  }
  DTypes biases = floats ? out : kInt32 | (out & kFloat32);
  if (a.dtype == kInt8 && out & kFloats) biases |= out | kFloat32;
  const DTypes allowed[] = {0, 0, scales, scales, a.dtype, kInt8, biases};
  for (int slot = kScaleA; slot <= kBias; ++slot) {
    if (p.has(slot)) require_dtype(p.input(slot), allowed[slot]);
  }
}

void plan_scaled_matmul(Plan& p) {
  const DType out = p.dtype("out_dtype");
  check_dtypes(p, out);
  const View a = readable(p, kA), b = readable(p, kB);
  if (a.rank() != 2 || b.rank() != 2 || a.shape[1] != b.shape[0]) {
    refuse("a has shape %s and b has shape %s, but they must be (M, K) and (K, N)",
           a.shape.text().c_str(), b.shape.text().c_str());
  }
  const int64_t block_size = block_size_of(p);
  const auto entries = [&](Slot slot, int axis, float absent) {
    return p.has(slot) ? Entries(readable(p, slot), axis ? b : a, axis, block_size)
                       : Entries(absent);
  };
  std::optional<Matrices> bias;
  if (p.has(kBias)) {
    require_shape(p.input(kBias), {b.shape[1]});
    bias.emplace(p.input(kBias).insert_axis(0));
  }
  const Operands x = {a,
                      b,
                      entries(kScaleA, 0, 1),
                      entries(kScaleB, 1, 1),
                      entries(kZeroA, 0, 0),
                      entries(kZeroB, 1, 0),
                      bias,
                      Matrices(p.output(0, {a.shape[0], b.shape[1]}, out))};
  const int64_t left = x.scale_a.blocks(), right = x.scale_b.blocks();
  if (left != right && left != 1 && right != 1) {
    refuse("scale_a has %lld blocks in a sum, but scale_b has %lld", static_cast<long long>(left),
           static_cast<long long>(right));
  }
  if (x.has_integer_bias() && x.has_blocks()) {
    refuse("an int32 bias has no scale where a sum has several blocks");
  }
  if (x.y.view().count() == 0) return;
  if (!(a.dtype & kIntegers)) return add_float_product(p, x);
  p.step(IntegerProduct(p, x));
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("scaled_matmul",
          "Multiplies two matrices of codes, and applies their scales and a bias.\n\n"
          "Sums of integer codes are exact. A scale or a zero point is a scalar, a matrix with an "
          "entry for each block, or of rank 1 and runs along M or N.")
      .input("a", "Codes, of shape (M, K): int8, uint8, or a float of 8 or 4 bits.")
      .input("b", "Codes, of shape (K, N): int8, or a float beside a float.")
      .input("scale_a", "For the tensor, each row or each block.", OPC_TENSOR_OPTIONAL)
      .input("scale_b", "For the tensor, each column or each block.", OPC_TENSOR_OPTIONAL)
      .input("zero_a", "The code of 0 in a, if its codes are integers.", OPC_TENSOR_OPTIONAL)
      .input("zero_b", "The code of 0 in b, likewise.", OPC_TENSOR_OPTIONAL)
      .input("bias", "N values, added before the scales if they are int32, and else after.",
             OPC_TENSOR_OPTIONAL)
      .output("y", "The product, of shape (M, N).")
      .attr("out_dtype", kFloat32, "Of y. To int32, a scaled sum is rounded.")
      .attr("block_size", 0, "The length of a block. With 0 it follows from the shapes.")
      .coded()
      .plan(plan_scaled_matmul);
}

}  // namespace opc::OPC_ISA
