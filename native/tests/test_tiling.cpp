#include "core/tiling.h"
#include "support.h"

namespace opc::test {
namespace {

View view(Shape shape, Dims strides = {}) {
  View result{"view", {}, kFloat32, shape, {}};
  result.set_dense_strides();
  std::copy(strides.begin(), strides.end(), result.strides);
  return result;
}

}  // namespace

TEST(operands_of_one_layout_merge_into_one_row) {
  const View dense = view({4, 1, 50, 600});
  for (const View& both : {dense, dense.permute({3, 1, 0, 2}), dense.flip(0).flip(3)}) {
    const Tiling tiling({both}, {both});
    CHECK(tiling.sizes[0] == 120000 && tiling.sizes[1] == 1 && tiling.stage_bytes == 0);
    CHECK(tiling.operands[0].place.offset == 0 && tiling.tiles == ceil_div(120000, tiling.cols));
  }
}

TEST(a_transposed_operand_is_blocked_along_its_dense_axis) {
  const Shape shape = {3000, 5, 4000};
  const Tiling tiling({view(shape, {1, 3000, 15000}), view(shape)}, {view(shape)});
  CHECK(tiling.sizes[0] == 4000 && tiling.sizes[1] == 3000 && tiling.sizes[2] == 5);
  CHECK(tiling.operands[0].staged && !tiling.operands[1].staged && !tiling.operands[2].staged);
  CHECK(tiling.rows >= 16 && tiling.cols >= 16 && tiling.stage_bytes <= 256 * 1024);
}

TEST(a_broadcast_along_long_rows_needs_no_staging) {
  const Tiling tiling({view({100, 1}), view({200})}, {view({100, 200})});
  CHECK(tiling.stage_bytes == 0 && !tiling.packed && tiling.operands[0].strides[0] == 0);
}

TEST(short_rows_are_packed) {
  const Tiling tiling({view({3}), view({})}, {view({5000, 3})});
  CHECK(tiling.packed && tiling.cols == 3 && tiling.rows > 100);
  CHECK(tiling.operands[0].staged && !tiling.operands[1].staged && !tiling.operands[2].staged);
}

TEST(tiles_are_counted_in_64_bits) {
  CHECK(Tiling({view({0, 3})}, {view({0, 3})}).tiles == 0);
  CHECK(Tiling({view({})}, {view({})}).tiles == 1);
  const Tiling huge({view({1 << 30, 1 << 20})}, {view({1 << 30, 1 << 20})});
  CHECK(huge.tiles > UINT32_MAX && huge.tiles * huge.cols == int64_t{1} << 50);
}

}  // namespace opc::test
