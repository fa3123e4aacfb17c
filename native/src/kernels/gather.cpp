#include <algorithm>
#include <cstring>

#include "core/op.h"
#include "core/threads.h"
#include "isa/sweep.h"

namespace opc::OPC_ISA {
namespace {

constexpr int64_t kTaskBytes = 65536;

// Dense x is (tables, length) slices, indices is (batches, picks) and y is (tables, picks) slices.
struct Gather {
  int64_t tables_per_batch, length, picks, slice_bytes;
  int64_t wrap;  // added to an index out of range, which helps only a negative one
};

// Writes the slices of y from `at` to `end`. kBytes is the size of one, or 0 for any size.
template <class Index, int kBytes>
void gather(const Gather& g, const char* x, const char* indices, char* y, int64_t at, int64_t end) {
  const int64_t bytes = kBytes ? kBytes : g.slice_bytes;
  const uint64_t length = g.length, wrap = g.wrap;
  int64_t table = at / g.picks, pick = at % g.picks;
  int64_t batch = table / g.tables_per_batch, in_batch = table % g.tables_per_batch;
  for (; at < end; ++table, pick = 0) {
    const Index* picked = reinterpret_cast<const Index*>(indices) + batch * g.picks;
    const char* slices = x + table * length * bytes;
    const int64_t count = std::min(end - at, g.picks - pick);
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      uint64_t index = picked[pick + i];
      if (__builtin_expect(index < length, 1) || (index += wrap) < length) {
        std::memcpy(y + (at + i) * bytes, slices + index * bytes, bytes);
      } else {
        std::memset(y + (at + i) * bytes, 0, bytes);
      }
    }
    at += count;
    if (++in_batch == g.tables_per_batch) ++batch, in_batch = 0;
  }
}

template <class Index>
auto gather_of(int64_t bytes) {
  if (bytes == 1) return gather<Index, 1>;
  if (bytes == 2) return gather<Index, 2>;
  if (bytes == 4) return gather<Index, 4>;
  return bytes == 8 ? gather<Index, 8> : gather<Index, 0>;
}

int64_t count_of(const Shape& shape, int first, int end) {
  int64_t count = 1;
  for (int axis = first; axis < end; ++axis) count *= shape[axis];
  return count;
}

int shared_axes(const Plan& p, const View& x, const View& indices, int axis) {
  const int64_t given = p.i64("batch_dims"), shared = given < 0 ? given + indices.rank() : given;
  if (shared < 0 || shared > std::min(axis, indices.rank())) {
    refuse("batch_dims is %lld, but may exceed neither the axis, %d, nor the rank of indices, %d",
           static_cast<long long>(given), axis, indices.rank());
  }
  if (!std::equal(x.shape.dims, x.shape.dims + shared, indices.shape.dims)) {
    refuse("x has shape %s and indices has shape %s: their batch axes differ",
           x.shape.text().c_str(), indices.shape.text().c_str());
  }
  return int(shared);
}

void add_gather(Plan& p, View x, View indices, int axis, int shared, bool wraps) {
  require_dtype(indices, kInt32 | kInt64);
  Shape shape;
  for (int i = 0; i < axis; ++i) shape.push_back(x.shape[i]);
  for (int i = shared; i < indices.rank(); ++i) shape.push_back(indices.shape[i]);
  for (int i = axis + 1; i < x.rank(); ++i) shape.push_back(x.shape[i]);
  const View y = p.output(0, shape, x.dtype);
  if (y.count() == 0) return;

  x = dense_input(p, x, x.dtype);
  indices = dense_input(p, indices, indices.dtype);
  const View dense = y.is_dense() ? y : p.scratch(shape, y.dtype);
  const Gather g = {count_of(x.shape, shared, axis), x.shape[axis],
                    count_of(indices.shape, shared, indices.rank()),
                    count_of(x.shape, axis + 1, x.rank()) * size_of(x.dtype),
                    wraps ? x.shape[axis] : 0};
  const auto body = indices.dtype == kInt32 ? gather_of<int32_t>(g.slice_bytes)
                                            : gather_of<int64_t>(g.slice_bytes);
  const int64_t slices = count_of(x.shape, 0, axis) * g.picks;
  const int64_t per_task = ceil_div(kTaskBytes, g.slice_bytes);
  p.step([=, threads = p.threads()](const Run& run) {
    parallel_for(ceil_div(slices, per_task), threads, [&](int64_t task, int) {
      body(g, run.data(x), run.data(indices), run.data(dense), task * per_task,
           std::min(slices, (task + 1) * per_task));
    });
  });
  if (!y.is_dense()) copy(p, dense, y);
}

void plan_gather(Plan& p) {
  const View x = p.input(0), indices = p.input(1);
  const std::vector<int64_t> axes = p.const_ints(2);
  if (axes.size() != 1) refuse("axis must hold one value, but holds %d", int(axes.size()));
  const int axis = normalize_axis(axes[0], x.rank());
  add_gather(p, x, indices, axis, shared_axes(p, x, indices, axis),
             p.flag("negative_index_support"));
}

void plan_embedding(Plan& p) {
  const View table = p.input(0), ids = p.input(1);
  require_dtype(table, kFloats | kFloat64 | kInt8);
  if (table.rank() != 2 || ids.rank() < 1) refuse("table must have rank 2, and ids 1 or more");
  add_gather(p, table, ids, 0, 0, false);
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("gather_v2",
          "Takes the slices of x that indices names along an axis.\n\n"
          "An index out of range gives zeros.")
      .input("x", "The tensor to take slices of, of any dtype.")
      .input("indices", "Positions along the axis: int32 or int64.")
      .input("axis", "The axis of x that is indexed: one int32 or int64.", OPC_TENSOR_CONST)
      .output("y", "Of shape x.shape[:axis] + indices.shape[batch_dims:] + x.shape[axis + 1:].")
      .attr("batch_dims", 0,
            "How many leading axes x and indices share. If negative, indices' rank is added.")
      .attr("negative_index_support", false, "Negative indices count from the end.")
      .plan(plan_gather);

  ops.add("embedding", "Takes the row of a table for each id.\n\nAn id out of range gives zeros.")
      .input("table", "A matrix: float16, bfloat16, float32, float64 or int8.")
      .input("ids", "The numbers of rows: int32 or int64.")
      .output("y", "The rows, with the shape of ids and one more axis.")
      .plan(plan_embedding);
}

}  // namespace opc::OPC_ISA
